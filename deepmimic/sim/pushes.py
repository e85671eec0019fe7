"""The forces that shove a character's root."""

from __future__ import annotations

import numpy as np

from deepmimic.geometry import quaternion as quat
from deepmimic.motion.key_frames import Moments
from deepmimic.motion.library import MotionLibrary
from deepmimic.sim.reference import Reference
from deepmimic.sim.rules import PUSH_SECONDS, Rules
from deepmimic.sim.starts import uniform

#: A looping clip plays for at least this many seconds before `Rules.push`.
_SETTLING_SECONDS = 2.0
#: `Rules.random_push` shoves once in every this many seconds.
_RANDOM_PERIOD = 2.0


class Pushes:
    """Adds up `Rules.push`, `Rules.random_push` and the shoves that were asked for.

    Attributes:
        shoves: `[characters, 3]`, the force of each one's latest shove.
        steps_left: `[characters]`, how much longer that lasts.
        last: `[characters, 3]`, the whole force during the last step.
    """

    def __init__(
        self, motions: MotionLibrary, rules: Rules, step_seconds: float, characters: int
    ) -> None:
        self._motions = motions
        self._step_seconds = step_seconds
        self._steps = max(round(PUSH_SECONDS / step_seconds), 1)
        self._random_force = rules.random_push
        roots = motions.rotations_at(Moments(np.arange(len(motions)), np.zeros(len(motions))))[:, 0]
        facings = quat.about(quat.Y, quat.heading(roots))
        forward, right = rules.push
        self._planned = quat.rotate(facings, np.array([forward, 0.0, right]))
        self.shoves = np.zeros((characters, 3))
        self.steps_left = np.zeros(characters, int)
        self.last = np.zeros((characters, 3))

    def restart(self, indices: np.ndarray) -> None:
        """End any shove, for a new episode."""
        self.steps_left[indices] = 0
        self.last[indices] = 0.0

    def shove(self, index: int, force: np.ndarray) -> None:
        """Start a shove with the next step."""
        self.shoves[index] = force
        self.steps_left[index] = self._steps

    def advance(self, indices: np.ndarray, reference: Reference, seeds: np.ndarray) -> np.ndarray:
        """`[characters, 3]` newtons in the world, for the step that starts now."""
        if self._random_force:
            for index in indices.tolist():
                self._shove_at_random(index, reference.steps[index], seeds[index])
        forces = np.where(self.steps_left[indices, None] > 0, self.shoves[indices], 0.0)
        self.steps_left[indices] = np.maximum(self.steps_left[indices] - 1, 0)
        if self._planned.any():
            is_due = self._planned_is_due(indices, reference)
            forces[is_due] += self._planned[reference.clips[indices[is_due]]]
        self.last[indices] = forces
        return forces

    def _shove_at_random(self, index: int, step: int, seed: int) -> None:
        period = round(_RANDOM_PERIOD / self._step_seconds)
        number, within = divmod(int(step), period)
        # In the first half of each period, which leaves time to recover.
        if within == int(period / 2 * uniform(seed, "push time", number)):
            angle = 2 * np.pi * uniform(seed, "push angle", number)
            size = self._random_force * np.sqrt(uniform(seed, "push size", number))
            self.shove(index, size * np.array([np.cos(angle), 0.0, np.sin(angle)]))

    def _planned_is_due(self, indices: np.ndarray, reference: Reference) -> np.ndarray:
        began = reference.began(indices)
        durations = self._motions.durations[began.clips]
        settled_cycle = np.ceil((began.times + _SETTLING_SECONDS) / durations - 0.5)
        onsets = np.where(
            self._motions.loops[began.clips],
            (settled_cycle + 0.5) * durations,
            (began.times + durations) / 2,
        )
        elapsed = np.floor((reference.now(indices).times - onsets) / self._step_seconds + 1e-6)
        return (elapsed >= 0) & (elapsed < self._steps)
