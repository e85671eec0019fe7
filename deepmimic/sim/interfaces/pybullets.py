"""The observations and actions of pybullet's own DeepMimic."""

from __future__ import annotations

import numpy as np

from deepmimic.character.kinematics import Body
from deepmimic.character.model import Character
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.key_frames import Moments
from deepmimic.motion.library import MotionLibrary
from deepmimic.sim.interfaces.base import Interface, side_by_side
from tfharness.errors import ConfigError

_NUMBERS_PER_LINK = 13  # position, rotation, velocity and spin
_NUMBERS_PER_BALL = 4  # an angle and an axis
#: The range of each motor's angle in the action space of pybullet's gym environments.
_GYM_RANGES = {
    "chest": (-4.8, 4.8),
    "neck": (-4.0, 4.0),
    "right_hip": (-7.78, 8.78),
    "right_knee": (-7.85, 4.71),
    "right_ankle": (-6.28, 6.28),
    "right_shoulder": (-12.56, 12.56),
    "right_elbow": (-4.71, 7.85),
    "left_hip": (-7.78, 8.78),
    "left_knee": (-7.85, 4.71),
    "left_ankle": (-6.28, 6.28),
    "left_shoulder": (-8.46, 10.1),
    "left_elbow": (-4.71, 7.85),
}
#: What they add to the z of a ball's axis, so that an action of zero has one.
_GYM_AXIS_OFFSET = 0.2


class PybulletInterface(Interface):
    """Sees the phase, the root's height and every link in the heading's frame.

    An action is an angle and an axis for each ball joint, and an angle for each hinge.
    """

    name = "pybullet"
    from_pybullet = True

    def __init__(self, motions: MotionLibrary, step_seconds: float) -> None:
        super().__init__(motions, step_seconds)
        self.observation_size, action_size = self.sizes(self.character)
        self.action_low = np.full(action_size, -np.inf)
        self.action_high = np.full(action_size, np.inf)
        is_ball = np.isin(self.character.motors, self.character.balls)
        widths = np.where(is_ball, _NUMBERS_PER_BALL, 1)
        angles = np.cumsum(widths) - widths
        self._ball_angles = angles[is_ball]
        self._ball_axes = self._ball_angles[:, None] + np.arange(1, _NUMBERS_PER_BALL)
        self._hinge_angles = angles[~is_ball]

    @staticmethod
    def sizes(character: Character) -> tuple[int, int]:
        """How many numbers an observation has for this character, and how many an action."""
        return (
            2 + _NUMBERS_PER_LINK * character.link_count,
            _NUMBERS_PER_BALL * len(character.balls) + len(character.hinges),
        )

    def observe(self, actual: Body, reference: Body, at: Moments) -> np.ndarray:
        """`[characters, observation_size]`, with quaternions in the order w x y z."""
        root = actual.pose.root_position
        links = actual.links
        unturn = quat.about(quat.Y, -quat.heading(links.rotations[:, :1]))
        positions = quat.rotate(unturn, links.positions - root[:, None])
        rotations = np.roll(quat.positive(quat.multiply(unturn, links.rotations)), 1, axis=-1)
        velocities = quat.rotate(unturn, links.velocities)
        spins = quat.rotate(unturn, links.spins)
        return side_by_side(
            self.motions.phase(at),
            root[:, 1],
            np.concatenate([positions, rotations], axis=-1),
            np.concatenate([velocities, spins], axis=-1),
        )

    def targets(self, actions: np.ndarray, at: Moments) -> np.ndarray:
        """`[characters, motors, 4]`. They don't depend on the clip."""
        character = self.character
        vectors = np.zeros((len(actions), character.link_count, 3))
        axes = quat.normalize(actions[:, self._ball_axes])
        vectors[:, character.balls] = axes * actions[:, self._ball_angles, None]
        targets = quat.from_rotation_vector(vectors.take(character.motors, 1))
        targets[:, character.hinge_slots, 2] = actions[:, self._hinge_angles]
        return targets


class PybulletGymInterface(PybulletInterface):
    """`PybulletInterface`, rescaled as in `HumanoidDeepMimicWalkBulletEnv-v1` and its siblings.

    The phase goes from -1 to 1. An angle of 1 is half the width of its joint's range, and a
    hinge's 0 is the middle of that range.
    """

    name = "pybullet-gym"

    def __init__(self, motions: MotionLibrary, step_seconds: float) -> None:
        super().__init__(motions, step_seconds)
        character = self.character
        if {character.names[link] for link in character.motors} != set(_GYM_RANGES):
            raise ConfigError(f"The {self.name} interface needs the humanoid's joints.")
        angles = np.sort(np.concatenate([self._ball_angles, self._hinge_angles]))
        ranges = np.array([_GYM_RANGES[character.names[link]] for link in character.motors])
        self.action_high = np.ones(len(self.action_high))
        self.action_low = -self.action_high
        self.action_low[angles], self.action_high[angles] = ranges.T
        self._scales = (self.action_high - self.action_low) / 2
        self._offsets = np.zeros(len(self._scales))
        self._offsets[self._hinge_angles] = ranges[character.hinge_slots].mean(axis=1)
        self._offsets[self._ball_axes[:, 2]] = _GYM_AXIS_OFFSET

    def observe(self, actual: Body, reference: Body, at: Moments) -> np.ndarray:
        """`[characters, observation_size]`."""
        obs = super().observe(actual, reference, at)
        obs[:, 0] = 2 * obs[:, 0] - 1
        return obs

    def targets(self, actions: np.ndarray, at: Moments) -> np.ndarray:
        """`[characters, motors, 4]`. They don't depend on the clip."""
        return super().targets(actions * self._scales + self._offsets, at)
