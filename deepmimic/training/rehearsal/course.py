"""What is known of an episode before it is played: the clip's side of it, and what errors cost."""

from __future__ import annotations

import numpy as np

from deepmimic.engine.bullet import motor_positions
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.kinematics import Body
from deepmimic.sim import reward
from deepmimic.sim.interfaces import MOVING, NativeInterface

_ROWS_PER_SECOND, _MAX_ROWS = 960, 20_000
_PARTS = NativeInterface.parts


class Course:
    """The clip, tabled as a character that follows it perfectly would observe it."""

    def __init__(self, interface: NativeInterface) -> None:
        self._interface = interface
        clip, step = interface.clip, interface.step_seconds
        rows = int(np.clip(clip.duration * _ROWS_PER_SECOND, 2, _MAX_ROWS))
        times = np.linspace(0, clip.duration * (1 - 1e-9), rows)
        now, later = (Body.from_pose(clip.sample(t)) for t in (times, times + step))
        ideal = interface.observe(now, now, times)
        turns = quat.to_rotation_vector(quat.between(now.pose.rotations, later.pose.rotations))
        lead = interface.actions_for(motor_positions(now.pose.rotations), times)
        change = interface.observe(later, later, times + step) - ideal
        # Each is scaled to about 1.
        cues = 5 * turns[:, MOVING], 1.5 * lead, 2 * change[:, _PARTS["com_velocity"]]
        self._ideal = ideal.astype(np.float32)
        self._cues = np.concatenate(cues, axis=1).astype(np.float32)
        self.cue_size = self._cues.shape[1] + 1

    def times(self, obs: np.ndarray, steps: int) -> np.ndarray:
        """`[steps, observations]`: when in the clip each was made, and the steps that follow."""
        start = self._interface.phase_of(obs) * self._interface.clip.duration
        return start + self._interface.step_seconds * np.arange(steps)[:, None]

    def ideal(self, times: np.ndarray) -> np.ndarray:
        return self._ideal[self._rows(times)]

    def cues(self, times: np.ndarray) -> np.ndarray:
        """How the clip moves in the step that starts then. The model needn't learn it by heart."""
        clip = self._interface.clip
        new_cycle = clip.cycle(times + self._interface.step_seconds) > clip.cycle(times)
        return np.concatenate([self._cues[self._rows(times)], new_cycle[..., None]], axis=-1)

    def playing(self, times: np.ndarray) -> np.ndarray:
        """False once a clip that doesn't loop is over."""
        return self._interface.clip.loop | (times < self._interface.clip.duration)

    def _rows(self, times: np.ndarray) -> np.ndarray:
        return np.rint(self._interface.clip.phase(times) * (len(self._ideal) - 1)).astype(int)


def error_weights() -> np.ndarray:
    """`(obs - ideal) ** 2 @ error_weights()` is about the exponent of each term of the reward.

    An observation lacks some of what the reward reads, so the centre of mass stands in for the
    root's position and velocity, and the ends are measured from it.
    """
    joints = np.repeat(reward.JOINT_WEIGHTS[:, None], 3, axis=1)[MOVING]
    is_root = np.arange(len(joints)) < 3
    terms = {
        "pose": {"pose_error": joints},
        "velocity": {"spins": joints * ~is_root},
        "ends": {"ends_error": 1.0},
        "root": {"com_error": 1.0, "pose_error": 0.1 * is_root, "com_velocity_error": 0.01},
        "com": {"com_velocity_error": 0.1},
    }
    weights = np.zeros((NativeInterface.observation_size, len(terms)), np.float32)
    for column, (name, (_, scale)) in enumerate(reward.WEIGHT_AND_SCALE.items()):
        for part, weight in terms[name].items():
            weights[_PARTS[part], column] = scale * weight
    return weights
