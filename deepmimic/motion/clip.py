"""A motion clip: key frames of the humanoid, and its pose at any time between them."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from deepmimic.motion import kinematics, skeleton
from deepmimic.motion import quaternion as quat
from deepmimic.motion.kinematics import Pose

HELD_POSE_SECONDS = 1.0
_HORIZONTAL = np.array([1.0, 0.0, 1.0])
_CHUNK = 4096


@dataclasses.dataclass(frozen=True, eq=False)
class Clip:
    """Key frames at strictly rising `times`, from 0. A single frame is a held pose."""

    times: np.ndarray  # [frames], seconds
    root_positions: np.ndarray  # [frames, 3], metres
    rotations: np.ndarray  # [frames, 15, 4], unit length; see `Pose`
    loop: bool = False
    warnings: tuple[str, ...] = ()  # what had to be assumed when it was read

    def __len__(self) -> int:
        return len(self.times)

    @property
    def duration(self) -> float:
        return float(self.times[-1]) or HELD_POSE_SECONDS

    def get_state(self) -> dict[str, Any]:
        """Plain values, from which `Clip(**state)` makes it again."""
        return {key: value for key, value in vars(self).items() if key != "warnings"}

    def resembles(self, other: Clip) -> bool:
        """Whether the two are one motion, but for the rounding of a file."""
        return (
            (len(self), self.loop) == (len(other), other.loop)
            and np.allclose(self.times, other.times, atol=1e-4)
            and np.allclose(self.root_positions, other.root_positions, atol=1e-4)
            and bool(quat.angle_between(self.rotations, other.rotations).max() < 1e-3)
        )

    def replace(self, **changes: Any) -> Clip:
        return dataclasses.replace(self, **changes)

    def cycle(self, times: np.ndarray) -> np.ndarray:
        """How many whole loops lie before each time."""
        # The nudge keeps a step that lands on the seam from falling short by a rounding error.
        return np.floor(times / self.duration + 1e-9) if self.loop else np.zeros_like(times)

    def phase(self, times: np.ndarray) -> np.ndarray:
        return np.clip(times / self.duration - self.cycle(times), 0.0, 1.0)

    def sample(self, times: np.ndarray) -> Pose:
        """The interpolated poses, and their exact velocities, at an array of times.

        A looping clip travels on from where each cycle ends. Any other holds its last pose.
        """
        pose = self.sample_within(self.phase(times) * self.duration)
        if self.loop:
            travel = (self.root_positions[-1] - self.root_positions[0]) * _HORIZONTAL
            pose.root_position[...] += self.cycle(times)[..., None] * travel
        else:
            ended = times > self.duration
            pose.root_velocity[ended] = pose.spins[ended] = 0.0
        return pose

    def rotations_at(self, times: np.ndarray) -> np.ndarray:
        return self.sample_within(self.phase(times) * self.duration).rotations

    def sample_within(self, times: np.ndarray) -> Pose:
        """Like `sample`, for times from 0 to the duration, where the end isn't the start."""
        last = len(self) - 1
        before = np.clip(
            np.searchsorted(self.times, times + 1e-9, "right") - 1, 0, max(last - 1, 0)
        )
        after = np.minimum(before + 1, last)
        span = np.maximum(self.times[after] - self.times[before], 1e-12)[..., None]
        elapsed = (times - self.times[before])[..., None]

        start, first = self.root_positions[before], self.rotations[before]
        velocity = (self.root_positions[after] - start) / span
        spins = (
            quat.to_rotation_vector(quat.between(first, self.rotations[after])) / span[..., None]
        )
        rotations = quat.multiply(first, quat.from_rotation_vector(spins * elapsed[..., None]))
        spins[..., 0, :] = quat.rotate(first[..., 0, :], spins[..., 0, :])
        return Pose(start + velocity * elapsed, velocity, rotations, spins)

    def links(self, frames: slice | np.ndarray = slice(None)) -> kinematics.Links:
        """Key frames in world space, at rest."""
        rotations, positions = self.rotations[frames], self.root_positions[frames]
        still = np.zeros((len(rotations), skeleton.LINKS, 3))
        return kinematics.forward(Pose(positions, still[:, 0], rotations, still))

    def clearances(self) -> np.ndarray:
        """The height of each link above the floor in each frame, `[frames, 15]`."""
        return np.concatenate(
            [kinematics.clearances(self.links(part)) for part in chunks(len(self))]
        )


def chunks(frames: int) -> list[slice]:
    """Frames to pose at once, which bounds the memory that a long motion needs."""
    return [slice(start, start + _CHUNK) for start in range(0, frames, _CHUNK)]
