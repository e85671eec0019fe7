"""A motion clip: key frames of the humanoid, and its pose at any time between them."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from deepmimic.geometry import quaternion as quat
from deepmimic.motion import kinematics, skeleton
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

    # From each key frame to the next. `_spins` are in each link's own frame.
    _velocities: np.ndarray = dataclasses.field(init=False, repr=False)
    _spins: np.ndarray = dataclasses.field(init=False, repr=False)
    _root_spins: np.ndarray = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        after = np.minimum(np.arange(1, len(self) + 1), len(self) - 1)
        spans = np.r_[np.diff(self.times), np.inf][:, None]
        spins = np.empty((len(self), skeleton.LINKS, 3))
        for part in chunks(len(self)):
            turns = quat.between(self.rotations[part], self.rotations[after[part]])
            spins[part] = quat.to_rotation_vector(turns) / spans[part, None]
        vars(self).update(
            _velocities=(self.root_positions[after] - self.root_positions) / spans,
            _spins=spins,
            _root_spins=quat.rotate(self.rotations[:, 0], spins[:, 0]),
        )

    def __len__(self) -> int:
        return len(self.times)

    @property
    def duration(self) -> float:
        return float(self.times[-1]) or HELD_POSE_SECONDS

    def get_state(self) -> dict[str, Any]:
        """Plain values, from which `Clip(**state)` makes it again."""
        return {key: getattr(self, key) for key in ("times", "root_positions", "rotations", "loop")}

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
        return np.minimum(np.maximum(times / self.duration - self.cycle(times), 0.0), 1.0)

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
        """Just the rotations of `sample`."""
        return self._rotations(*self._locate(self.phase(times) * self.duration))

    def sample_within(self, times: np.ndarray) -> Pose:
        """Like `sample`, for times from 0 to the duration, where the end isn't the start."""
        frames, elapsed = self._locate(times)
        velocity, spins = self._velocities.take(frames, 0), self._spins.take(frames, 0)
        rotations = self._rotations(frames, elapsed)
        spins[..., 0, :] = self._root_spins.take(frames, 0)
        return Pose(
            self.root_positions.take(frames, 0) + velocity * elapsed, velocity, rotations, spins
        )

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

    def _locate(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The key frame before each time, and the seconds since it."""
        frames = np.searchsorted(self.times[1:-1], times + 1e-9, "right")
        return frames, (times - self.times[frames])[..., None]

    def _rotations(self, frames: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
        turned = quat.from_rotation_vector(self._spins.take(frames, 0) * elapsed[..., None])
        return quat.multiply(self.rotations.take(frames, 0), turned)


def chunks(frames: int) -> list[slice]:
    """Frames to pose at once, which bounds the memory that a long motion needs."""
    return [slice(start, start + _CHUNK) for start in range(0, frames, _CHUNK)]
