"""How far a run has come, shown on standard error."""

from __future__ import annotations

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
        show: Whether to show anything.
    """

    def __init__(self, steps: int | None, done: int, show: bool) -> None:
        self._bar = progress_bar(steps, done=done, show=None if show else False)
        self._steps = steps
        self._first_step = done
        self._prints_lines = show and self._bar.disable
        self._started = self._next_line = time.monotonic()

    def update(self, row: Mapping[str, float], score: float | None) -> None:
        """Show an iteration's metrics, and the latest score."""
        now = time.monotonic()
        done = min(row["steps"], self._steps or row["steps"])
        results = ["score pending" if score is None else f"score {score:.4g}"]
        for name in ("return", "length"):
            if f"episode_{name}" in row:
                results.append(f"{name} {row[f'episode_{name}']:.4g}")
        self._bar.set_postfix_str(", ".join(results), refresh=False)
        self._bar.update(done - self._bar.n)
        if self._prints_lines and ("score" in row or now >= self._next_line):
            self._next_line = now + _SECONDS_BETWEEN_LINES
            meter = self._bar.format_meter(
                done,
                self._steps or 0,
                now - self._started,
                initial=self._first_step,
                unit=" steps",
                bar_format="{rate_noinv_fmt}" + (", {remaining} left" if self._steps else ""),
            )
            say(", ".join([f"{row['steps']:,} steps", meter.strip(), *results]))

    def close(self) -> None:
        """Leave the bar as it stands."""
        self._bar.close()
