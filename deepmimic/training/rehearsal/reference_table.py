"""What is known of an episode before it is played: the clip's side of it, and what errors cost."""

from __future__ import annotations

import math
from typing import Iterator

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.kinematics import Body
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.key_frames import Moments
from deepmimic.sim import reward
from deepmimic.sim.interfaces import NativeInterface
from deepmimic.sim.interfaces.base import side_by_side

_ROWS_PER_SECOND = 960
#: The rows of all clips together. Long or many clips get fewer a second, but never too few.
_USUAL_ROWS = 3000
_FEWEST_ROWS_PER_SECOND = 60
_ROWS_AT_ONCE = 1024
#: A link that mustn't touch the floor is out of danger this many metres above it.
_FAR_FROM_FLOOR = 0.2


class ReferenceTable:
    """The clips, tabled as a character that follows them perfectly would observe them.

    Attributes:
        interface: What that character observes through.
        is_simulated: `[observations]`, false for each number that only follows the clip.
        feature_size: The width of `features`.
    """

    def __init__(self, interface: NativeInterface) -> None:
        self.interface = interface
        self._motions = interface.motions
        self.is_simulated = np.ones(interface.observation_size, bool)
        for name in interface.clip_parts:
            self.is_simulated[interface.parts[name]] = False
        self._counts = self._row_counts()
        self._first_rows = np.cumsum(self._counts) - self._counts
        parts = zip(*(self._tabled(at) for at in self._all_moments()))
        self._states, self._clip_obs, self._features = map(np.concatenate, parts)
        self.feature_size = self._features.shape[1] + 1

    def states(self, at: Moments) -> np.ndarray:
        """The simulated part of the observation of a character with no error."""
        return self._states[self._rows(at)]

    def clip_obs(self, at: Moments) -> np.ndarray:
        """The part of any character's observation that only follows the clip."""
        return self._clip_obs[self._rows(at)]

    def features(self, at: Moments) -> np.ndarray:
        """How the clip moves in the step that starts then, and last whether a new cycle begins."""
        new_cycle = self._motions.cycle(
            at.later(self.interface.step_seconds)
        ) > self._motions.cycle(at)
        return np.concatenate([self._features[self._rows(at)], new_cycle[..., None]], axis=-1)

    def _playing(self, at: Moments) -> np.ndarray:
        """False once a clip that doesn't loop is over."""
        return self._motions.loops[at.clips] | (at.times < self._motions.durations[at.clips])

    def loss_weights(self, at: Moments, end_weight: float) -> np.ndarray:
        """The loss weight per step: 1, but `end_weight` for a clip's last step and 0 after it."""
        goes_on = self._playing(at.later(self.interface.step_seconds))
        return self._playing(at) * np.where(goes_on, 1.0, end_weight)

    def _rows(self, at: Moments) -> np.ndarray:
        within = np.rint(self._motions.phase(at) * (self._counts[at.clips] - 1)).astype(int)
        return self._first_rows[at.clips] + within

    def _row_counts(self) -> np.ndarray:
        durations = self._motions.durations
        rate = np.clip(_USUAL_ROWS / durations.sum(), _FEWEST_ROWS_PER_SECOND, _ROWS_PER_SECOND)
        return np.maximum(durations * rate + 1, 2).astype(int)

    def _all_moments(self) -> Iterator[Moments]:
        """A few at a time, which bounds the memory that posing them takes."""
        for clip, (duration, count) in enumerate(zip(self._motions.durations, self._counts)):
            times = np.linspace(0, duration * (1 - 1e-9), count)
            for part in np.array_split(times, math.ceil(count / _ROWS_AT_ONCE)):
                yield Moments(np.full(len(part), clip), part)

    def _tabled(self, at: Moments) -> list[np.ndarray]:
        interface = self.interface
        character = interface.character
        after = at.later(interface.step_seconds)
        now = Body.from_pose(character, self._motions.sample(at))
        later = Body.from_pose(character, self._motions.sample(after))
        obs = interface.observe(now, now, at)
        change = interface.observe(later, later, after) - obs
        turns = quat.to_rotation_vector(quat.between(now.pose.rotations, later.pose.rotations))
        lead = interface.actions_for(character.motor_positions(now.pose.rotations), at)
        heights = kinematics.clearances(character, later.links)
        features = side_by_side(  # each scaled to about 1
            5 * turns[:, character.moving],
            1.5 * lead,
            2 * change[:, interface.parts["com_velocity"]],
            10 * change[:, interface.parts["ends"]],
            obs[:, interface.parts["reference_pose"]],
            5
            * heights[:, self._motions.is_fall_link[at.clips[0]]].min(
                axis=1, initial=_FAR_FROM_FLOOR
            ),
        )
        parts = obs[:, self.is_simulated], obs[:, ~self.is_simulated], features
        return [np.ascontiguousarray(part, np.float32) for part in parts]


def error_weights(interface: NativeInterface) -> np.ndarray:
    """`[observations, terms]` weights that give the reward's exponents from squared errors.

    That is, `(obs - obs) ** 2 @ weights` is about the exponent of each term. An observation
    lacks some of what the reward reads, so the centre of mass stands in for the root's position
    and velocity, and the ends are measured from it.
    """
    character = interface.character
    joints = np.repeat(character.joint_weights[:, None], 3, axis=1)[character.moving]
    is_root = np.arange(len(joints)) < 3
    per_area = 1 / character.size**2
    terms = {
        "pose": {"pose_error": joints},
        "velocity": {"spins": np.where(is_root, 0.0, joints)},
        "ends": {"ends_error": per_area},
        "root": {
            "com_error": per_area,
            "pose_error": np.where(is_root, 0.1, 0.0),
            "com_velocity_error": 0.01 * per_area,
        },
        "com": {"com_velocity_error": 0.1 * per_area},
    }
    weights = np.zeros((interface.observation_size, len(terms)), np.float32)
    for column, (name, (_, scale)) in enumerate(reward.WEIGHT_AND_SCALE.items()):
        for part, weight in terms[name].items():
            weights[interface.parts[part], column] = scale * weight
    return weights
