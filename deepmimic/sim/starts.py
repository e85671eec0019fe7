"""Where in the clip an episode starts."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from deepmimic.motion.key_frames import Moments
from deepmimic.motion.library import MotionLibrary
from deepmimic.sim.rules import Curriculum
from tfharness.system.seeding import derive_seed

#: An episode that fails within this many seconds may be repeated.
_EARLY_FAILURE = 2.0
#: The fewest and the most seconds before a failure at which a rewound episode starts.
_REWIND = 1.0, 2.5
#: With several clips, how often a failure is followed by the same clip. Failed episodes are short,
#: so the hard clips would otherwise get the fewest steps.
_SAME_CLIP_CHANCE = 0.7


def uniform(seed: int, *names: str | int) -> float:
    """A random number from 0 to 1 that depends on nothing but its arguments."""
    return derive_seed(int(seed), *names) / 2**31


class Starts:
    """Draws starts at random, or near where the last episode went wrong.

    Attributes:
        seeds: `[characters]`. Each episode's seed is a hash of the last one's, which makes a
            random stream whose whole state is one number.
        failures: `[characters]`, the time in the clip at which the last episode failed, or NaN.
    """

    def __init__(self, motions: MotionLibrary, rules: Curriculum, characters: int) -> None:
        self._motions = motions
        self._rules = rules
        self.seeds = np.arange(characters)
        self.failures = np.full(characters, np.nan)

    def seed(self, indices: np.ndarray, seeds: Sequence[int]) -> None:
        """Make all later starts depend on these seeds, and on no earlier episode."""
        self.seeds[indices] = [derive_seed(seed, "character") for seed in seeds]
        self.failures[indices] = np.nan

    def draw(self, indices: np.ndarray, last: Moments) -> Moments:
        """The next starts of characters whose `last` episodes began at those moments."""
        drawn = [self._draw_one(*row) for row in zip(indices, last.clips, last.times)]
        clips, times = zip(*drawn)
        return Moments(np.array(clips), np.array(times))

    def draw_heading(self, index: int) -> float:
        """The heading that one character's new episode is steered to, or NaN if it isn't."""
        seed = self.seeds[index]
        if uniform(seed, "steer") >= self._rules.steer_chance:
            return np.nan
        return np.pi * (2 * uniform(seed, "heading") - 1)

    def _draw_one(self, index: int, clip: int, began: float) -> tuple[int, float]:
        seed = self.seeds[index] = derive_seed(int(self.seeds[index]), "next episode")
        rules = self._rules
        failed = self.failures[index]
        duration = self._motions.durations[clip]
        share = uniform(seed, "start")
        if not np.isnan(failed) and uniform(seed, "rewind") < rules.rewind_chance:
            start = failed - np.interp(share, (0, 1), _REWIND)
        elif failed - began < _EARLY_FAILURE and uniform(seed, "repeat") < rules.repeat_chance:
            start = began + rules.repeat_spread * (2 * share - 1)
        else:
            if np.isnan(failed) or uniform(seed, "same clip") >= _SAME_CLIP_CHANCE:
                clip = self._motions.draw(uniform(seed, "clip"))
            if not self._motions.loops[clip] and uniform(seed, "first") < rules.first_frame_chance:
                share = 0.0
            return clip, share * self._motions.durations[clip]
        return clip, start % duration if self._motions.loops[clip] else np.clip(start, 0, duration)
