"""A motion clip: key frames of a character, and its pose at any time between them."""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.humanoid import humanoid
from deepmimic.character.kinematics import Links, Pose
from deepmimic.character.model import Character
from deepmimic.geometry import quaternion as quat

HELD_POSE_SECONDS = 1.0
HORIZONTAL = np.array([1.0, 0.0, 1.0])
_CHUNK = 4096


@dataclasses.dataclass(frozen=True, eq=False)
class Clip:
    """A character's motion as key frames. A single frame is a held pose.

    Lengths are in metres, y is up, and quaternions are in the order x, y, z, w.

    Attributes:
        times: `[frames]` seconds, strictly rising from 0.
        root_positions: `[frames, 3]` places of the root's joint in the world.
        rotations: `[frames, links, 4]` unit quaternions: the root's in the world, and then each
            joint's against its parent.
        loop: Whether the motion repeats, travelling on from where each cycle ends.
        warnings: What had to be assumed when it was read.
        character: Whose motion it is. The default is the humanoid.
    """

    times: np.ndarray
    root_positions: np.ndarray
    rotations: np.ndarray
    loop: bool = False
    warnings: tuple[str, ...] = ()
    character: Character = dataclasses.field(default_factory=humanoid, repr=False)

    # From each key frame to the next. `_spins` are in each link's own frame.
    _velocities: np.ndarray = dataclasses.field(init=False, repr=False)
    _spins: np.ndarray = dataclasses.field(init=False, repr=False)
    _root_spins: np.ndarray = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        after = np.minimum(np.arange(1, len(self) + 1), len(self) - 1)
        spans = np.r_[np.diff(self.times), np.inf][:, None]
        spins = np.empty((len(self), self.character.link_count, 3))
        for part in chunks(len(self)):
            changes = quat.between(self.rotations[part], self.rotations[after[part]])
            spins[part] = quat.to_rotation_vector(changes) / spans[part, None]
        vars(self).update(
            _velocities=(self.root_positions[after] - self.root_positions) / spans,
            _spins=spins,
            _root_spins=quat.rotate(self.rotations[:, 0], spins[:, 0]),
        )

    def __len__(self) -> int:
        return len(self.times)

    @property
    def duration(self) -> float:
        """Seconds from the first frame to the last. A held pose lasts one second."""
        return float(self.times[-1]) or HELD_POSE_SECONDS

    def get_state(self) -> dict[str, Any]:
        """The clip as plain values, from which `from_state` makes it again."""
        state = {
            key: getattr(self, key) for key in ("times", "root_positions", "rotations", "loop")
        }
        if self.character != humanoid():
            state["character"] = self.character.get_state()
        return state

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Clip:
        """Makes a clip again.

        Args:
            state: What `get_state` gave, in this release or an earlier one.

        Returns:
            The clip, with its character.
        """
        values = dict(state)
        if "character" in values:
            values["character"] = Character.from_state(values["character"])
        return cls(**values)

    def resembles(self, other: Clip) -> bool:
        """Whether `other` is the same motion, but for the rounding of a file."""
        return (
            (self.rotations.shape, self.loop) == (other.rotations.shape, other.loop)
            and np.allclose(self.times, other.times, atol=1e-4)
            and np.allclose(self.root_positions, other.root_positions, atol=1e-4)
            and bool(quat.angle_between(self.rotations, other.rotations).max() < 1e-3)
        )

    def replace(self, **changes: Any) -> Clip:
        """A copy in which the attributes named in `changes` have new values."""
        return dataclasses.replace(self, **changes)

    def cycle(self, times: np.ndarray) -> np.ndarray:
        """How many whole loops lie before each of `times`. Always 0 if the clip doesn't loop."""
        # The nudge keeps a step that lands on the seam from falling short by a rounding error.
        return np.floor(times / self.duration + 1e-9) if self.loop else np.zeros_like(times)

    def phase(self, times: np.ndarray) -> np.ndarray:
        """How far through its cycle the clip is at each of `times`, from 0 to 1."""
        return np.minimum(np.maximum(times / self.duration - self.cycle(times), 0.0), 1.0)

    def sample(self, times: np.ndarray) -> Pose:
        """Interpolates the key frames.

        A looping clip travels on from where each cycle ends. Any other holds its last pose.

        Args:
            times: An array of seconds, of any shape `[...]`.

        Returns:
            The poses and their exact velocities: `[..., 3]` root positions and velocities,
            `[..., links, 4]` rotations and `[..., links, 3]` spins.
        """
        pose = self.sample_within(self.phase(times) * self.duration)
        if self.loop:
            travel = (self.root_positions[-1] - self.root_positions[0]) * HORIZONTAL
            pose.root_position[...] += self.cycle(times)[..., None] * travel
        else:
            ended = times > self.duration
            pose.root_velocity[ended] = pose.spins[ended] = 0.0
        return pose

    def rotations_at(self, times: np.ndarray) -> np.ndarray:
        """Just the `[..., links, 4]` rotations that `sample` gives for `times`."""
        return self._rotations(*self._locate(self.phase(times) * self.duration))

    def sample_within(self, times: np.ndarray) -> Pose:
        """Like `sample`, for `times` from 0 to the duration, which gives the last frame."""
        frames, elapsed = self._locate(times)
        velocity = self._velocities.take(frames, 0)
        position = self.root_positions.take(frames, 0) + velocity * elapsed
        spins = self._spins.take(frames, 0)
        spins[..., 0, :] = self._root_spins.take(frames, 0)
        return Pose(position, velocity, self._rotations(frames, elapsed), spins)

    def links(self, frames: slice | np.ndarray = slice(None)) -> Links:
        """Poses key frames in the world.

        Args:
            frames: A slice or an array of indices. The default is all of them.

        Returns:
            Each link's `[frames, links, 3]` centre of mass and `[frames, links, 4]` rotation.
            The velocities are zero.
        """
        rotations = self.rotations[frames]
        still = np.zeros((*rotations.shape[:-1], 3))
        pose = Pose(self.root_positions[frames], still[:, 0], rotations, still)
        return kinematics.forward(self.character, pose)

    def clearances(self) -> np.ndarray:
        """The height of each link's lowest point above the floor, `[frames, links]`."""
        parts = (self.links(part) for part in chunks(len(self)))
        return np.concatenate([kinematics.clearances(self.character, links) for links in parts])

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
