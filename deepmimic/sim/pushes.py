"""The forces that shove a character's root."""

from __future__ import annotations

import numpy as np

from deepmimic.geometry import quaternion as quat
from deepmimic.sim.clips import ClipSet, Moments
from deepmimic.sim.rules import PUSH_SECONDS, Rules

#: A looping clip plays for at least this many seconds before `Rules.push`.
_SETTLING_SECONDS = 2.0


class Pushes:
    """Works out `Rules.push`: one shove in the middle of a cycle, along the clip's first facing."""

    def __init__(self, clips: ClipSet, rules: Rules, step_seconds: float) -> None:
        self._clips = clips
        self._step_seconds = step_seconds
        self._steps = round(PUSH_SECONDS / step_seconds)
        roots = np.array([clips[index].rotations[0, 0] for index in range(len(clips))])
        facings = quat.about(quat.Y, quat.heading(roots))
        forward, right = rules.push
        self._forces = quat.rotate(facings, np.array([forward, 0.0, right]))

    def forces(self, began: Moments, now: Moments) -> np.ndarray:
        """`[characters, 3]` newtons in the world, for the step that starts `now`."""
        if not self._forces.any():
            return np.zeros((len(now.times), 3))
        durations = self._clips.durations[began.clips]
        settled_cycle = np.ceil((began.times + _SETTLING_SECONDS) / durations - 0.5)
        onsets = np.where(
            self._clips.loops[began.clips],
            (settled_cycle + 0.5) * durations,
            (began.times + durations) / 2,
        )
        elapsed = np.floor((now.times - onsets) / self._step_seconds + 1e-6)
        pushed = (elapsed >= 0) & (elapsed < self._steps)
        return np.where(pushed[:, None], self._forces[began.clips], 0.0)
