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
#: The ends of a captured cycle that goes straight on differ in heading by up to about this.
_SEAM_NOISE = np.radians(25)
_ROUNDING = 1e-4  # radians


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
        turns: Whether each cycle of a loop carries on from the heading at which the last ended.
            By default it does if the heading changes by over 25 degrees, or by five times as much
            as anything else jumps at the seam. A smaller change is taken for the seam's error.
        turn: Radians to the left by which each cycle turns. It is worked out, and not given.
    """

    times: np.ndarray
    root_positions: np.ndarray
    rotations: np.ndarray
    loop: bool = False
    warnings: tuple[str, ...] = ()
    character: Character = dataclasses.field(default_factory=humanoid, repr=False)
    turns: bool | None = None
    turn: float = dataclasses.field(init=False)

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
            turn=self._find_turn(),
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
        state["turns"] = bool(self.turn)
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
        values = {"turns": False, **state}  # what was saved without the key never turned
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

        A looping clip carries on from the place and the heading at which each cycle ends. Any other
        holds its last pose.

        Args:
            times: An array of seconds, of any shape `[...]`.

        Returns:
            The poses and their exact velocities: `[..., 3]` root positions and velocities,
            `[..., links, 4]` rotations and `[..., links, 3]` spins.
        """
        pose = self.sample_within(self.phase(times) * self.duration)
        if self.turn:
            self._turn_cycles(pose, self.cycle(times))
        elif self.loop:
            pose.root_position[...] += self.cycle(times)[..., None] * self._travel()
        else:
            ended = times > self.duration
            pose.root_velocity[ended] = pose.spins[ended] = 0.0
        return pose

    def rotations_at(self, times: np.ndarray) -> np.ndarray:
        """Just the `[..., links, 4]` rotations that `sample` gives for `times`."""
        rotations = self._rotations(*self._locate(self.phase(times) * self.duration))
        if self.turn:
            turned = quat.about(quat.Y, self.cycle(times) * self.turn)
            rotations[..., 0, :] = quat.multiply(turned, rotations[..., 0, :])
        return rotations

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

    def _find_turn(self) -> float:
        if not self.loop or self.turns is False:
            return 0.0
        first, last = self.rotations[0], self.rotations[-1]
        change = quat.positive(quat.multiply(last[0], quat.conjugate(first[0])))
        angle = 2 * float(np.arctan2(change[1], change[3]))
        carried = np.r_[quat.multiply(quat.about(quat.Y, angle), first[:1]), first[1:]]
        noise = min(5 * quat.angle_between(carried, last).max(), _SEAM_NOISE)
        return angle if self.turns or abs(angle) > max(noise, _ROUNDING) else 0.0

    def _travel(self) -> np.ndarray:
        return (self.root_positions[-1] - self.root_positions[0]) * HORIZONTAL

    def _turn_cycles(self, pose: Pose, cycles: np.ndarray) -> None:
        """Moves poses of the first cycle to later ones, in place."""
        turned = quat.about(quat.Y, cycles * self.turn)
        # The travels of whole cycles are equal chords of a circle, so their sum is one too.
        stretch = np.sin(cycles * self.turn / 2) / np.sin(self.turn / 2)
        chord = quat.rotate(quat.about(quat.Y, (cycles - 1) * self.turn / 2), self._travel())
        start = self.root_positions[0] * HORIZONTAL
        within = quat.rotate(turned, pose.root_position - start)
        pose.root_position[...] = start + stretch[..., None] * chord + within
        pose.root_velocity[...] = quat.rotate(turned, pose.root_velocity)
        pose.rotations[..., 0, :] = quat.multiply(turned, pose.rotations[..., 0, :])
        pose.spins[..., 0, :] = quat.rotate(turned, pose.spins[..., 0, :])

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
