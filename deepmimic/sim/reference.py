"""The reference: the clip's own character, which each simulated one has to follow."""

from __future__ import annotations

import numpy as np

from deepmimic.character.kinematics import Pose
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.key_frames import HORIZONTAL, Moments
from deepmimic.motion.library import MotionLibrary


class Reference:
    """Where each character's reference is in its clip, and where it stands in the world.

    It stands where the clip has it, turned about the origin by its yaw, and then shifted.

    Attributes:
        clips: `[characters]`, the index of the clip that each one plays.
        starts: `[characters]`, the time in that clip at which its episode began.
        steps: `[characters]`, how long the episode has lasted.
        yaws: `[characters]`, radians to the left.
        shifts: `[characters, 3]`, metres.
        goals: `[characters]`, the yaw that each is being steered to, or NaN.
    """

    def __init__(
        self, motions: MotionLibrary, step_seconds: float, steer_rate: float, characters: int
    ) -> None:
        self._motions = motions
        self._step_seconds = step_seconds
        self._turn_per_step = steer_rate * step_seconds
        self.clips = np.zeros(characters, int)
        self.starts = np.zeros(characters)
        self.steps = np.zeros(characters, int)
        self.yaws = np.zeros(characters)
        self.shifts = np.zeros((characters, 3))
        self.goals = np.full(characters, np.nan)

    def restart(self, indices: np.ndarray, at: Moments) -> None:
        """Begin episodes at these moments, in the clip's own place."""
        self.clips[indices] = at.clips
        self.starts[indices] = at.times
        self.steps[indices] = 0
        self.yaws[indices] = 0.0
        self.shifts[indices] = 0.0
        self.goals[indices] = np.nan

    def began(self, indices: np.ndarray) -> Moments:
        """Where the episodes began."""
        return Moments(self.clips[indices], self.starts[indices])

    def now(self, indices: np.ndarray) -> Moments:
        """Where the episodes have got to."""
        return self.began(indices).later(self.steps[indices] * self._step_seconds)

    def pose(self, indices: np.ndarray) -> Pose:
        """The references' poses now."""
        return self._placed(indices, self._motions.sample(self.now(indices)))

    def advance(self, indices: np.ndarray, actual: Pose) -> Pose:
        """Go one step on, and return the poses there.

        Each new cycle moves the reference onto the `actual` character, so drift doesn't add up.
        """
        cycles = self._motions.cycle(self.now(indices))
        self.steps[indices] += 1
        now = self.now(indices)
        pose = self._motions.sample(now)
        self._steer(indices, pose.root_position)
        new_cycle = self._motions.cycle(now) > cycles
        if new_cycle.any():
            synced = new_cycle & self._motions.syncs_heading[now.clips]
            if synced.any():
                turns = quat.multiply(actual.rotations[:, 0], quat.conjugate(pose.rotations[:, 0]))
                self.yaws[indices[synced]] = 2 * np.arctan2(turns[synced, 1], turns[synced, 3])
            gaps = actual.root_position - self._yawed(indices, pose.root_position)
            self.shifts[indices[new_cycle]] = gaps[new_cycle] * HORIZONTAL
        return self._placed(indices, pose)

    def _steer(self, indices: np.ndarray, positions: np.ndarray) -> None:
        """Turn a step's worth towards the goals, on the spot."""
        left = (self.goals[indices] - self.yaws[indices] + np.pi) % (2 * np.pi) - np.pi
        if np.isnan(left).all():
            return
        limit = self._turn_per_step
        before = self._yawed(indices, positions)
        self.yaws[indices] += np.clip(np.nan_to_num(left), -limit, limit)
        self.shifts[indices] += before - self._yawed(indices, positions)

    def _yawed(self, indices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return quat.rotate(quat.about(quat.Y, self.yaws[indices]), vectors)

    def _placed(self, indices: np.ndarray, pose: Pose) -> Pose:
        if self.yaws[indices].any():
            yaws = quat.about(quat.Y, self.yaws[indices])
            pose.rotations[:, 0] = quat.multiply(yaws, pose.rotations[:, 0])
            for vectors in (pose.root_position, pose.root_velocity, pose.spins[:, 0]):
                vectors[...] = quat.rotate(yaws, vectors)
        return pose._replace(root_position=pose.root_position + self.shifts[indices])
