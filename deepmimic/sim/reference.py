"""The reference: the clip's own character, which each simulated one has to follow."""

from __future__ import annotations

import numpy as np

from deepmimic.character.kinematics import Pose
from deepmimic.geometry import quaternion as quat
from deepmimic.sim.clips import ClipSet, Moments

_HORIZONTAL = quat.X + quat.Z


class Reference:
    """Where each character's reference is in its clip, and where it stands in the world.

    Attributes:
        clips: `[characters]`, the index of the clip that each one plays.
        starts: `[characters]`, the time in that clip at which its episode began.
        steps: `[characters]`, how long the episode has lasted; -1 before the first.
        shifts: `[characters, 3]`, how far the reference has been moved from the clip's own place.
    """

    def __init__(self, clips: ClipSet, step_seconds: float, characters: int) -> None:
        self._set = clips
        self._step_seconds = step_seconds
        self.clips = np.zeros(characters, int)
        self.starts = np.zeros(characters)
        self.steps = np.full(characters, -1)
        self.shifts = np.zeros((characters, 3))

    def restart(self, indices: np.ndarray, at: Moments) -> None:
        """Begin episodes at these moments, in the clip's own place."""
        self.clips[indices] = at.clips
        self.starts[indices] = at.times
        self.steps[indices] = 0
        self.shifts[indices] = 0.0

    def began(self, indices: np.ndarray) -> Moments:
        """Where the episodes began."""
        return Moments(self.clips[indices], self.starts[indices])

    def now(self, indices: np.ndarray) -> Moments:
        """Where the episodes have got to."""
        return self.began(indices).later(self.steps[indices] * self._step_seconds)

    def pose(self, indices: np.ndarray) -> Pose:
        """The references' poses now."""
        return self._placed(indices, self._set.sample(self.now(indices)))

    def advance(self, indices: np.ndarray, actual: Pose) -> Pose:
        """Go one step on, and return the poses there.

        Each new cycle moves the reference onto the `actual` character, so drift doesn't add up.
        """
        cycles = self._set.cycle(self.now(indices))
        self.steps[indices] += 1
        now = self.now(indices)
        pose = self._set.sample(now)
        new_cycle = self._set.cycle(now) > cycles
        gaps = (actual.root_position - pose.root_position) * _HORIZONTAL
        self.shifts[indices[new_cycle]] = gaps[new_cycle]
        return self._placed(indices, pose)

    def _placed(self, indices: np.ndarray, pose: Pose) -> Pose:
        return pose._replace(root_position=pose.root_position + self.shifts[indices])
