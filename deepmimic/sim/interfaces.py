"""What a policy sees, and how its actions become motor targets.

A checkpoint records its interface's name and version. A released interface never changes:
improve one by adding a version beside it.
"""

from __future__ import annotations

import abc

import numpy as np

from deepmimic.engine.bullet import motor_positions
from deepmimic.engine.simulator import PD_LAG
from deepmimic.geometry import quaternion as quat
from deepmimic.motion import kinematics, skeleton
from deepmimic.motion.clip import Clip
from deepmimic.motion.kinematics import Body, Links
from tfharness.errors import ConfigError

# Of each link's three axes, those that a motor drives: 28 in all.
_DRIVEN = np.zeros((skeleton.LINKS, 3), bool)
_DRIVEN[skeleton.BALLS] = _DRIVEN[skeleton.HINGES, 2] = True
#: Those and the root's three.
MOVING = _DRIVEN.copy()
MOVING[0] = True
_HINGE_MOTORS = np.isin(skeleton.MOTORS, skeleton.HINGES)


def _slices(**widths: int) -> dict[str, slice]:
    stops = np.cumsum(list(widths.values())).tolist()
    return {name: slice(stop - widths[name], stop) for name, stop in zip(widths, stops)}


class Interface(abc.ABC):
    name: str
    version: int
    observation_size: int
    #: Actions outside these bounds are clipped.
    action_low: np.ndarray
    action_high: np.ndarray

    def __init__(self, clip: Clip, step_seconds: float) -> None:
        self.clip, self.step_seconds = clip, step_seconds

    @abc.abstractmethod
    def observe(self, actual: Body, reference: Body, times: np.ndarray) -> np.ndarray:
        """`[characters, observation_size]` at the given times in the clip."""

    @abc.abstractmethod
    def targets(self, actions: np.ndarray, times: np.ndarray) -> np.ndarray:
        """`[characters, 12, 4]` positions for the motors to drive to; see `motor_positions`."""


class PybulletInterface(Interface):
    """pybullet's 197 numbers in; an angle and an axis per ball joint, an angle per hinge, out."""

    name, version, observation_size = "pybullet", 1, 197
    action_low, action_high = np.full(36, -np.inf), np.full(36, np.inf)

    _widths = np.where(np.isin(skeleton.MOTORS, skeleton.BALLS), 4, 1)
    _starts = np.cumsum(_widths) - _widths
    _ball_angles, _hinge_angles = _starts[_widths == 4], _starts[_widths == 1]

    def observe(self, actual: Body, reference: Body, times: np.ndarray) -> np.ndarray:
        root, links = actual.pose.root_position, actual.links
        unturn = quat.about(quat.Y, -quat.heading(links.rotations[:, :1]))
        positions = quat.rotate(unturn, links.positions - root[:, None])
        rotations = np.roll(quat.positive(quat.multiply(unturn, links.rotations)), 1, axis=-1)
        velocities = quat.rotate(unturn, links.velocities), quat.rotate(unturn, links.spins)
        return _side_by_side(
            self.clip.phase(times),
            root[:, 1],
            np.concatenate([positions, rotations], axis=-1),
            np.concatenate(velocities, axis=-1),
        )

    def targets(self, actions: np.ndarray, times: np.ndarray) -> np.ndarray:
        vectors = np.zeros((len(actions), skeleton.LINKS, 3))
        axes = quat.normalize(actions[:, self._ball_angles[:, None] + np.arange(1, 4)])
        vectors[:, skeleton.BALLS] = axes * actions[:, self._ball_angles, None]
        targets = quat.from_rotation_vector(vectors.take(skeleton.MOTORS, 1))
        targets[:, _HINGE_MOTORS, 2] = actions[:, self._hinge_angles]
        return targets


class NativeInterface(Interface):
    """Tracking errors in; offsets in radians from the targets that follow the clip, out.

    Vectors are in the root's own frame, since a heading has no meaning halfway through a flip.
    """

    name, version, observation_size = "native", 1, 175
    action_low, action_high = np.full(28, -np.pi), np.full(28, np.pi)
    #: The link that each action moves.
    action_links = np.nonzero(_DRIVEN)[0]
    #: Where each part of the observation is.
    parts = _slices(
        sines=8,
        cosines=8,
        pose_error=31,
        spins=31,
        reference_pose=28,
        up=3,
        com_error=3,
        com_velocity=3,
        com_velocity_error=3,
        momentum_error=3,
        tilt_errors=9,
        ends=12,
        ends_error=12,
        end_velocities=12,
        root_height=1,
        end_heights=4,
        contacts=4,
    )

    _harmonics = np.arange(1, 9)
    _balance_links = np.r_[skeleton.INDEX["chest"], skeleton.FEET]
    #: The clip's velocities are measured over this time on each side, which smooths them.
    _window = 0.05

    def observe(self, actual: Body, reference: Body, times: np.ndarray) -> np.ndarray:
        ours, theirs = actual.links, reference.links
        angles = self._turn * self.clip.phase(times)[:, None] * self._harmonics
        com, com_velocity, momentum, ends = _balance(ours)
        goal_com, goal_velocity, goal_momentum, goal_ends = _balance(theirs)
        tilts = quat.multiply(
            ours.rotations.take(self._balance_links, 1),
            quat.conjugate(theirs.rotations.take(self._balance_links, 1)),
        )
        vectors = [
            np.broadcast_to(quat.Y, com.shape),
            com - goal_com,
            com_velocity,
            com_velocity - goal_velocity,
            momentum - goal_momentum,
            quat.to_rotation_vector(tilts),
            ends,
            ends - goal_ends,
            ours.velocities.take(skeleton.ENDS, 1),
        ]
        unturn = quat.conjugate(ours.rotations[:, :1])
        errors = quat.to_rotation_vector(
            quat.between(reference.pose.rotations, actual.pose.rotations)
        )
        spins = actual.pose.spins.copy()
        spins[:, :1] = quat.rotate(unturn, spins[:, :1])
        heights = kinematics.clearances(ours).take(skeleton.ENDS, 1)
        return _side_by_side(
            np.sin(angles),
            np.cos(angles),
            errors[:, MOVING],
            spins[:, MOVING],
            quat.to_rotation_vector(reference.pose.rotations)[:, _DRIVEN],
            quat.rotate(unturn, np.concatenate(vectors, axis=1)),
            actual.pose.root_position[:, 1],
            heights,
            np.clip(1 - heights / 0.03, 0, 1),  # 1 on the floor, and 0 from 3 cm above it
        )

    def phase_of(self, obs: np.ndarray) -> np.ndarray:
        """The phase at which each observation was made."""
        sine, cosine = (obs[:, self.parts[name].start] for name in ("sines", "cosines"))
        angle = np.arctan2(sine, cosine, dtype=float)
        return (angle % self._turn if self.clip.loop else np.abs(angle)) / self._turn

    def targets(self, actions: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self._offset(self._following(times), actions)

    def actions_for(self, targets: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The inverse of `targets`."""
        following = self._following(times)
        offsets = quat.to_rotation_vector(quat.between(following, targets))
        offsets[:, _HINGE_MOTORS, 2] = (targets - following)[:, _HINGE_MOTORS, 2]
        return offsets[:, _DRIVEN[skeleton.MOTORS]]

    @property
    def _turn(self) -> float:
        """Half a turn if the clip doesn't loop, so that its end differs from its start."""
        return 2 * np.pi if self.clip.loop else np.pi

    def _following(self, times: np.ndarray) -> np.ndarray:
        """The targets that make a free joint follow the clip: they lead it by the motor's lag."""
        moments = times + self.step_seconds / 2 + self._window * np.array([[-1.0], [0.0], [1.0]])
        earlier, now, later = self.clip.rotations_at(moments)
        lead = quat.to_rotation_vector(quat.between(earlier, later)) * (PD_LAG / 2 / self._window)
        return self._offset(motor_positions(now), lead[:, _DRIVEN])

    def _offset(self, positions: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        vectors = np.zeros((len(offsets), len(skeleton.MOTORS), 3))
        vectors[:, _DRIVEN[skeleton.MOTORS]] = offsets
        moved = quat.multiply(positions, quat.from_rotation_vector(vectors))
        moved[:, _HINGE_MOTORS, 2] = (positions[..., 2] + vectors[..., 2])[:, _HINGE_MOTORS]
        return moved


INTERFACES: dict[str, type[Interface]] = {"native": NativeInterface, "pybullet": PybulletInterface}


def interface_named(name: str) -> type[Interface]:
    if name not in INTERFACES:
        raise ConfigError(f"There is no interface {name!r}. Use {' or '.join(INTERFACES)}.")
    return INTERFACES[name]


def _balance(links: Links) -> tuple[np.ndarray, ...]:
    """The centre of mass, its velocity, the angular momentum about it and the ends from it."""
    com = kinematics.mass_average(links.positions)[:, None]
    velocity = kinematics.mass_average(links.velocities)[:, None]
    arms = links.positions - com
    momentum = kinematics.mass_average(quat.cross(arms, links.velocities))[:, None]
    return com, velocity, momentum, arms.take(skeleton.ENDS, 1)


def _side_by_side(*parts: np.ndarray) -> np.ndarray:
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
