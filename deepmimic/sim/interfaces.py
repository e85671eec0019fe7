"""What a policy sees, and how its actions become motor targets.

A checkpoint records its interface's name and version. A released interface never changes:
improve one by adding a version beside it.
"""

from __future__ import annotations

import abc

import numpy as np

from deepmimic.motion import kinematics, skeleton
from deepmimic.motion import quaternion as quat
from deepmimic.motion.clip import Clip
from deepmimic.motion.kinematics import Body
from deepmimic.sim.simulator import PD_LAG
from tfharness.errors import ConfigError

# Of each link's three axes, those that a motor drives: 28 in all.
_DRIVEN = np.zeros((skeleton.LINKS, 3), bool)
_DRIVEN[skeleton.BALLS] = _DRIVEN[skeleton.HINGES, 2] = True
_MOVING = _DRIVEN.copy()
_MOVING[0] = True


class Interface(abc.ABC):
    name: str
    version: int
    observation_size: int
    #: Actions outside these bounds are clipped.
    action_low: np.ndarray
    action_high: np.ndarray

    def __init__(self, clip: Clip) -> None:
        self.clip = clip

    @abc.abstractmethod
    def observe(self, actual: Body, reference: Body, times: np.ndarray) -> np.ndarray:
        """`[characters, observation_size]` at the given times in the clip."""

    @abc.abstractmethod
    def targets(self, actions: np.ndarray, times: np.ndarray) -> np.ndarray:
        """`[characters, 15, 4]` joint rotations for the motors to drive to."""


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
        vectors[:, skeleton.HINGES, 2] = actions[:, self._hinge_angles]
        return vectors


def _side_by_side(*parts: np.ndarray) -> np.ndarray:
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
