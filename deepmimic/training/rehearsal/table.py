"""What is known of an episode before it is played: the clip's side of it, and what errors cost."""

from __future__ import annotations

import numpy as np

from deepmimic.character.kinematics import Body
from deepmimic.geometry import quaternion as quat
from deepmimic.sim import reward
from deepmimic.sim.clips import Moments
from deepmimic.sim.interfaces import NativeInterface

_ROWS_PER_SECOND = 960
_MAX_ROWS = 20_000


class ClipTable:
    """The clip, tabled as a character that follows it perfectly would observe it.

    Attributes:
        interface: What that character observes through.
        cue_size: The width of `cues`.
    """

    def __init__(self, interface: NativeInterface) -> None:
        self.interface = interface
        self._clips = clips = interface.clips
        character = interface.character
        duration = clips.durations[0]
        rows = int(np.clip(duration * _ROWS_PER_SECOND, 2, _MAX_ROWS))
        at = Moments(np.zeros(rows, int), np.linspace(0, duration * (1 - 1e-9), rows))
        after = at.later(interface.step_seconds)
        now = Body.from_pose(character, clips.sample(at))
        later = Body.from_pose(character, clips.sample(after))
        ideal = interface.observe(now, now, at)
        turns = quat.to_rotation_vector(quat.between(now.pose.rotations, later.pose.rotations))
        lead = interface.actions_for(character.motor_positions(now.pose.rotations), at)
        change = interface.observe(later, later, after) - ideal
        speeding = change[:, interface.parts["com_velocity"]]
        cues = 5 * turns[:, character.moving], 1.5 * lead, 2 * speeding  # each scaled to about 1
        self._ideal = ideal.astype(np.float32)
        self._cues = np.concatenate(cues, axis=1).astype(np.float32)
        self.cue_size = self._cues.shape[1] + 1

    def moments(self, obs: np.ndarray, steps: int) -> Moments:
        """`[steps, observations]`: when in the clip each was made, and the steps that follow."""
        ahead = self.interface.step_seconds * np.arange(steps)[:, None]
        return self.interface.moments_of(obs).later(ahead)

    def ideal(self, at: Moments) -> np.ndarray:
        """The observation of a character with no error."""
        return self._ideal[self._rows(at)]

    def cues(self, at: Moments) -> np.ndarray:
        """How the clip moves in the step that starts then. The model needn't learn it by heart."""
        new_cycle = self._clips.cycle(at.later(self.interface.step_seconds)) > self._clips.cycle(at)
        return np.concatenate([self._cues[self._rows(at)], new_cycle[..., None]], axis=-1)

    def playing(self, at: Moments) -> np.ndarray:
        """False once a clip that doesn't loop is over."""
        return self._clips.loops[at.clips] | (at.times < self._clips.durations[at.clips])

    def _rows(self, at: Moments) -> np.ndarray:
        return np.rint(self._clips.phase(at) * (len(self._ideal) - 1)).astype(int)


def error_weights(interface: NativeInterface) -> np.ndarray:
    """`[observations, terms]` weights that give the reward's exponents from squared errors.

    That is, `(obs - ideal) ** 2 @ weights` is about the exponent of each term. An observation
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
