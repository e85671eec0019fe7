"""The interface that our policies use: tracking errors in, small corrections out."""

from __future__ import annotations

from typing import Mapping, NamedTuple

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.kinematics import Body, Links
from deepmimic.character.model import Character
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.key_frames import Moments
from deepmimic.motion.library import MotionLibrary
from deepmimic.sim.interfaces.base import Interface, side_by_side

_HARMONICS = np.arange(1, 9)
#: The clip's velocities are measured over this many seconds on each side, which smooths them.
_SMOOTHING = 0.05
#: An end's contact fades from 1 on the floor to 0 this many metres above it.
_CONTACT_HEIGHT = 0.03


class NativeInterface(Interface):
    """Sees how the character differs from the clip, and acts by offsets from the clip's pose.

    An action is in radians, for each driven axis. Vectors are in the root's own frame, since a
    heading has no meaning halfway through a flip.

    Attributes:
        parts: The columns of each part of the observation, by name.
        clip_parts: The parts that only follow the clip, whatever the character does.
    """

    name = "native"
    clip_parts: tuple[str, ...] = ("sines", "cosines", "reference_pose")

    def __init__(self, motions: MotionLibrary, step_seconds: float) -> None:
        super().__init__(motions, step_seconds)
        character = self.character
        self.parts = _parts(character)
        self.observation_size = max(part.stop for part in self.parts.values())
        self.action_low = np.full(character.action_size, -np.pi)
        self.action_high = np.full(character.action_size, np.pi)
        self._motor_axes = character.driven[character.motors]
        # Half a turn if the clip doesn't loop, so that its end differs from its start.
        self._phase_angles = np.where(motions.loops, 2 * np.pi, np.pi)

    def observe(self, actual: Body, reference: Body, at: Moments) -> np.ndarray:
        """`[characters, observation_size]`, in the order of `parts`."""
        character = self.character
        angles = (self._phase_angles[at.clips] * self.motions.phase(at))[:, None] * _HARMONICS
        ours = _Balance.of(character, actual.links)
        theirs = _Balance.of(character, reference.links)
        tilts = quat.multiply(
            actual.links.rotations.take(character.balance_links, 1),
            quat.conjugate(reference.links.rotations.take(character.balance_links, 1)),
        )
        vectors = [
            np.broadcast_to(quat.Y, ours.com.shape),
            ours.com - theirs.com,
            ours.velocity,
            ours.velocity - theirs.velocity,
            ours.momentum - theirs.momentum,
            quat.to_rotation_vector(tilts),
            ours.ends,
            ours.ends - theirs.ends,
            actual.links.velocities.take(character.ends, 1),
        ]
        unturn = quat.conjugate(actual.links.rotations[:, :1])
        errors = quat.between(reference.pose.rotations, actual.pose.rotations)
        spins = actual.pose.spins.copy()
        spins[:, :1] = quat.rotate(unturn, spins[:, :1])
        heights = kinematics.clearances(character, actual.links).take(character.ends, 1)
        return side_by_side(
            np.sin(angles),
            np.cos(angles),
            quat.to_rotation_vector(errors)[:, character.moving],
            spins[:, character.moving],
            quat.to_rotation_vector(reference.pose.rotations)[:, character.driven],
            quat.rotate(unturn, np.concatenate(vectors, axis=1)),
            actual.pose.root_position[:, 1],
            heights,
            np.clip(1 - heights / (_CONTACT_HEIGHT * character.size), 0, 1),
        )

    def targets(self, actions: np.ndarray, at: Moments) -> np.ndarray:
        """`[characters, motors, 4]`: the targets that follow the clip, turned by the actions."""
        return self._turned(self._following(at), actions)

    def actions_for(self, targets: np.ndarray, at: Moments) -> np.ndarray:
        """The inverse of `targets`."""
        hinges = self.character.hinge_slots
        following = self._following(at)
        offsets = quat.to_rotation_vector(quat.between(following, targets))
        offsets[:, hinges, 2] = (targets - following)[:, hinges, 2]
        return offsets[:, self._motor_axes]

    def _following(self, at: Moments) -> np.ndarray:
        """The targets that make a free joint follow the clip: they lead it by the motor's lag."""
        character = self.character
        around = _SMOOTHING * np.array([[-1.0], [0.0], [1.0]])
        earlier, now, later = self.motions.rotations_at(
            at.later(self.step_seconds / 2).later(around)
        )
        turns = quat.to_rotation_vector(quat.between(earlier, later))
        lead = turns * (character.lags / 2 / _SMOOTHING)[:, None]
        return self._turned(character.motor_positions(now), lead[:, character.driven])

    def _turned(self, positions: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        hinges = self.character.hinge_slots
        vectors = np.zeros((len(offsets), *self._motor_axes.shape))
        vectors[:, self._motor_axes] = offsets
        turned = quat.multiply(positions, quat.from_rotation_vector(vectors))
        turned[:, hinges, 2] = (positions[..., 2] + vectors[..., 2])[:, hinges]
        return turned


class _Balance(NamedTuple):
    """The centre of mass, its velocity, the angular momentum about it, and the ends from it."""

    com: np.ndarray
    velocity: np.ndarray
    momentum: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, character: Character, links: Links) -> _Balance:
        com = kinematics.mass_average(character, links.positions)[:, None]
        velocity = kinematics.mass_average(character, links.velocities)[:, None]
        arms = links.positions - com
        momentum = kinematics.mass_average(character, quat.cross(arms, links.velocities))[:, None]
        return cls(com, velocity, momentum, arms.take(character.ends, 1))


def _parts(character: Character) -> dict[str, slice]:
    axes = int(character.moving.sum())
    ends = len(character.ends)
    widths = {
        "sines": len(_HARMONICS),
        "cosines": len(_HARMONICS),
        "pose_error": axes,
        "spins": axes,
        "reference_pose": character.action_size,
        "up": 3,
        "com_error": 3,
        "com_velocity": 3,
        "com_velocity_error": 3,
        "momentum_error": 3,
        "tilt_errors": 3 * len(character.balance_links),
        "ends": 3 * ends,
        "ends_error": 3 * ends,
        "end_velocities": 3 * ends,
        "root_height": 1,
        "end_heights": ends,
        "contacts": ends,
    }
    return columns(widths)


def columns(widths: Mapping[str, int]) -> dict[str, slice]:
    """Where parts of these widths lie when they are put side by side."""
    stops = np.cumsum(list(widths.values())).tolist()
    return {name: slice(stop - widths[name], stop) for name, stop in zip(widths, stops)}
