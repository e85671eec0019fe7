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
from deepmimic.motion.key_frames import HELD_POSE_SECONDS, KeyFrames, Moments, Track, chunks

_ONLY = np.array(0)  # the clip's index among its own key frames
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

    def __post_init__(self) -> None:
        vars(self)["turn"] = self._find_turn()

    def __len__(self) -> int:
        return len(self.times)

    @property
    def duration(self) -> float:
        """Seconds from the first frame to the last. A held pose lasts one second."""
        return float(self.times[-1]) or HELD_POSE_SECONDS

    @property
    def track(self) -> Track:
        """Its numbers alone."""
        return Track(self.times, self.root_positions, self.rotations, self.loop, self.turn)

    def get_state(self) -> dict[str, Any]:
        """The clip as plain values, from which `from_state` makes it again."""
        names = "times", "root_positions", "rotations", "loop"
        state = {name: getattr(self, name) for name in names}
        return {**state, "turns": bool(self.turn), "character": self.character.get_state()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Clip:
        """The clip, with its character, whose `get_state` gave this `state`."""
        return cls(**{**state, "character": Character.from_state(state["character"])})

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
        return self._key_frames().cycle(Moments(_ONLY, times))

    def phase(self, times: np.ndarray) -> np.ndarray:
        """How far through its cycle the clip is at each of `times`, from 0 to 1."""
        return self._key_frames().phase(Moments(_ONLY, times))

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
        return self._key_frames().sample(Moments(_ONLY, times))

    def rotations_at(self, times: np.ndarray) -> np.ndarray:
        """Just the `[..., links, 4]` rotations that `sample` gives for `times`."""
        return self._key_frames().rotations_at(Moments(_ONLY, times))

    def sample_within(self, times: np.ndarray) -> Pose:
        """Like `sample`, for `times` from 0 to the duration, which gives the last frame."""
        return self._key_frames().sample_within(Moments(_ONLY, times))

    def links(self, frames: slice | np.ndarray = slice(None)) -> Links:
        """Poses key frames in the world.

        Args:
            frames: A slice or an array of indices. The default is all of them.

        Returns:
            Each link's `[frames, links, 3]` centre of mass and `[frames, links, 4]` rotation.
            The velocities are zero.
        """
        character = self.character
        world = kinematics.world_rotations(character, self.rotations[frames])
        joints = kinematics.joints_from(character, self.root_positions[frames], world)
        still = np.zeros_like(joints)
        return Links(joints + quat.rotate(world, character.centres), world, still, still)

    def point(self, link: int, local: np.ndarray) -> np.ndarray:
        """The `[frames, 3]` places of a point that is given in a link's frame, from its joint."""
        while link:
            turn = quat.multiply(self.character.rest_rotations[link], self.rotations[:, link])
            local = self.character.offsets[link] + quat.rotate(turn, local)
            link = self.character.parents[link]
        return self.root_positions + quat.rotate(self.rotations[:, 0], local)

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

    def _key_frames(self) -> KeyFrames:
        """Made on first use, since most clips in an edit are never sampled."""
        if "_sampler" not in vars(self):
            vars(self)["_sampler"] = KeyFrames([self.track])
        return vars(self)["_sampler"]
