"""How far a run has come, shown on standard error."""

from __future__ import annotations

import math
import time
from typing import Mapping

from tfharness.system.output import say
from tfharness.system.progress import progress_bar

_SECONDS_BETWEEN_LINES = 30.0


class Progress:
    """A bar in a terminal. In a pipe or a log, the same text as a line now and then.

    Args:
        steps: The steps at which the run ends, if it has such a limit.
        done: The steps that it has already.
        deadline: When it ends by `time.monotonic`, or infinity.
        show: Whether to show anything.
    """

    def __init__(self, steps: int | None, done: int, deadline: float, show: bool) -> None:
        self._bar = progress_bar(steps, done=done, show=None if show else False)
        self._last_step = steps or math.inf
        self._first_step = done
        self._deadline = deadline
        self._show = show
        self._started = time.monotonic()
        self._printed = -math.inf

    def update(self, row: Mapping[str, float], score: float | None) -> None:
        """Show an iteration's metrics, and the latest score."""
        now = time.monotonic()
        done = row["steps"]
        text = f"{self._timing(done, now)}, {_results(row, score)}"
        if not self._bar.disable:
            self._bar.bar_format = (
                "{l_bar}{bar}| {n_fmt}{postfix}" if self._bar.total else "{n_fmt}{postfix}"
            )
            self._bar.set_postfix_str(text, refresh=False)
            self._bar.update(min(done, self._last_step) - self._bar.n)
        elif self._show and ("score" in row or now > self._printed + _SECONDS_BETWEEN_LINES):
            self._printed = now
            say(f"{done:,} steps, {text}")

    def close(self) -> None:
        """Leave the bar as it stands."""
        self._bar.close()

    def _timing(self, done: float, now: float) -> str:
        if done == self._first_step:
            return "resumed"
        # Windows' clock may not have ticked during a short iteration.
        rate = (done - self._first_step) / max(now - self._started, 1e-3)
        seconds_left = max(min(self._deadline - now, (self._last_step - done) / rate), 0)
        return f"{rate:,.0f} steps/s, {seconds_left / 60:.1f} min left"


def _results(row: Mapping[str, float], score: float | None) -> str:
    parts = ["score pending" if score is None else f"score {score:.4g}"]
    for name in ("return", "length"):
        if f"episode_{name}" in row:
            parts.append(f"{name} {row[f'episode_{name}']:.4g}")
    return ", ".join(parts)
