"""A run folder, and the loop that trains an agent in it."""

from __future__ import annotations

import contextlib
import math
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Mapping

import filelock

from tfharness import checkpoint
from tfharness.runs import metrics
from tfharness.checkpoint import BEST
from tfharness.checkpoint import LATEST
from tfharness.errors import CheckpointError
from tfharness.errors import ConfigError
from tfharness.errors import check_integer
from tfharness.errors import check_positive
from tfharness.system.files import TEMPORARY_PREFIX
from tfharness.system.files import PathLike
from tfharness.system.progress import progress_bar
from tfharness.system.signals import Deferral

if TYPE_CHECKING:
    from tfharness.agents.base import Agent

_EVENTS, _LOCK = "tensorboard", ".lock"
_SAVE_SECONDS = 60.0
_REPORT_SECONDS = 30.0


class Run:
    """A folder that one training has to itself, from entering the block until leaving it.

    Ctrl-C and SIGTERM are held back all that time, so either one ends in a checkpoint.
    """

    def __init__(self, folder: PathLike, *, resume: bool = False, overwrite: bool = False) -> None:
        if resume and overwrite:
            raise ConfigError("Give --resume or --overwrite, not both.")
        self.folder, self.resume, self._overwrite = Path(folder), resume, overwrite
        self.latest, self.best = self.folder / LATEST, self.folder / BEST
        self._log = self.folder / metrics.METRICS
        self._stop = Deferral(signal.SIGINT, signal.SIGTERM)
        self._scored_at: int | None = None
        self._score: float | None = None
        self._best_score: float | None = None

    def __enter__(self) -> Run:
        with contextlib.ExitStack() as stack:
            self._lock(stack)
            if self.resume and not self.latest.is_file():
                raise CheckpointError(
                    f"There is no run to resume in {self.folder}. Leave out --resume."
                )
            if not (self.resume or self._overwrite) and any(
                path.exists() for path in self._files()
            ):
                raise CheckpointError(
                    f"{self.folder} holds a run already. Give --resume to go on with it, "
                    "--overwrite to replace it, or another --out."
                )
            stack.enter_context(self._stop)
            self._held = stack.pop_all()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._held.close()

    def train(
        self,
        agent: Agent,
        evaluate: Callable[[], Mapping[str, float]],
        *,
        steps: int | None,
        minutes: float | None = None,
        evaluate_every: int,
        report: bool = True,
    ) -> dict[str, Any]:
        """Train until the agent has `steps` in all, `minutes` have passed or a signal arrives.

        `evaluate` returns a `score`, which decides the best checkpoint, and any other metrics.
        """
        from tfharness.runs.events import EventWriter

        check_limits(steps, minutes, evaluate_every)
        self._begin(agent)
        started = saved = time.monotonic()
        unsaved = False
        first_step, deadline = agent.steps, started + 60 * (minutes or math.inf)
        with contextlib.closing(EventWriter(self.folder / _EVENTS, first_step + 1)) as events:
            with contextlib.closing(_Progress(steps, first_step, deadline, report)) as progress:
                finished = steps is not None and agent.steps >= steps
                while not finished and not self._stop.received:
                    before = agent.steps
                    row = agent.train(None if steps is None else steps - before)
                    unsaved = True
                    finished = agent.steps >= (steps or math.inf) or time.monotonic() >= deadline
                    due = finished or agent.steps // evaluate_every > before // evaluate_every
                    if due or self._stop.received or time.monotonic() > saved + _SAVE_SECONDS:
                        agent.save(self.latest)
                        saved, unsaved = time.monotonic(), False
                    trained = time.monotonic() - started
                    for name, value in (self._judge(agent, evaluate) if due else {}).items():
                        row[f"eval_{name}" if name in row and name != "score" else name] = value
                    metrics.append_metrics(self._log, row)
                    events.write(agent.steps, row)
                    progress.update(row, self._score)
        if unsaved:
            agent.save(self.latest)
        elif self._scored_at != agent.steps:
            self._judge(agent, evaluate)
        return {
            "steps": agent.steps,
            "steps_per_second": (agent.steps - first_step) / trained
            if agent.steps > first_step
            else 0.0,
            "score": self._score if self._scored_at == agent.steps else None,
            "checkpoint": str(self.latest),
            "best_score": self._best_score,
            "best_checkpoint": str(self.best) if self.best.exists() else None,
            "signal": self._stop.received,
        }

    def _lock(self, stack: contextlib.ExitStack) -> None:
        try:
            if not self.folder.exists():
                self.folder.mkdir(parents=True, exist_ok=True)
                stack.callback(self._remove_if_unused)
            lock = filelock.FileLock(str(self.folder / _LOCK))
            lock.acquire(timeout=0)  # the system frees it if we are killed
        except filelock.Timeout:
            stack.pop_all()
            raise CheckpointError(
                f"Another run is using {self.folder}. Stop it, or use another --out."
            ) from None
        except OSError as error:
            raise CheckpointError(
                f"Can't use {self.folder} as a run folder: {error.strerror}."
            ) from None
        stack.callback(lock.release)

    def _remove_if_unused(self) -> None:
        if {path.name for path in self.folder.iterdir()} <= {_LOCK}:
            shutil.rmtree(self.folder, ignore_errors=True)

    def _files(self) -> list[Path]:
        return [self.latest, self.best, self._log, *(self.folder / _EVENTS).glob("events.out.*")]

    def _begin(self, agent: Agent) -> None:
        """Bring the folder in line with the agent. Until now nothing in it has changed."""
        rows = metrics.read_metrics(self._log) if self.resume and self._log.exists() else []
        rows = [row for row in rows if row["steps"] <= agent.steps]
        scored = [(row["steps"], row["score"]) for row in rows if "score" in row]
        self._scored_at, self._score = scored[-1] if scored else (None, None)
        if self.resume and self.best.exists():
            self._best_score = checkpoint.read(self.best)["policy"]["metadata"]["evaluation"][
                "score"
            ]
        stale = list(self.folder.glob(f"{TEMPORARY_PREFIX}*.tfh"))
        if not self.resume:
            agent.save(self.latest)
            stale += [path for path in self._files()[1:] if path.exists()]
        for path in stale:
            path.unlink()
        metrics.write_metrics(self._log, rows)

    def _judge(self, agent: Agent, evaluate: Callable[[], Mapping[str, float]]) -> dict[str, float]:
        """Evaluate the agent, which was just saved as the latest, and keep it if it is the best."""
        result: dict[str, float] = {}
        with self._stop.abandonable():  # an evaluation can be long
            result = {} if self._stop.received else dict(evaluate())
        if result:
            self._scored_at, self._score = agent.steps, result["score"]
            if self._best_score is None or result["score"] >= self._best_score:
                self._best_score = self._score
                content = checkpoint.read(self.latest)
                content["policy"]["metadata"]["evaluation"] = {**result, "steps": agent.steps}
                checkpoint.write(self.best, content)
        return result


def check_limits(steps: int | None, minutes: float | None, evaluate_every: int | None) -> None:
    if evaluate_every is not None:
        check_integer("eval_every", evaluate_every, 1)
    if steps is not None:
        check_integer("steps", steps)
    if minutes is not None:
        check_positive("minutes", minutes)


def check_unchanged(agent: Agent, settings: Mapping[str, Any], **attributes: Any) -> None:
    """Refuse what a resumed run is asked for, if it isn't what the run began with."""
    asked = agent.config.replace(**settings)
    pairs = {name: (getattr(asked, name), getattr(agent.config, name)) for name in settings}
    pairs.update(
        {
            name: (value, getattr(agent, name))
            for name, value in attributes.items()
            if value is not None
        }
    )
    for name, (wanted, actual) in pairs.items():
        if wanted != actual:
            raise ConfigError(
                f"This run's {name} is {actual}, and resuming can't make it {wanted}. Start a new "
                "run."
            )


class _Progress:
    """A bar in a terminal. In a pipe or a log, the same text as a line now and then."""

    def __init__(self, steps: int | None, done: int, deadline: float, show: bool) -> None:
        self._bar = progress_bar(steps, done=done, show=None if show else False)
        self._steps, self._first, self._deadline, self._show = steps, done, deadline, show
        self._started, self._printed = time.monotonic(), -math.inf

    def update(self, row: Mapping[str, float], score: float | None) -> None:
        now, done = time.monotonic(), row["steps"]
        status = f"score {'pending' if score is None else format(score, '.4g')}"
        status += "".join(
            f", {key} {row[f'episode_{key}']:.4g}"
            for key in ("return", "length")
            if f"episode_{key}" in row
        )
        rate = (done - self._first) / (now - self._started)
        left = max(min(self._deadline - now, ((self._steps or math.inf) - done) / rate), 0)
        timing = f"{rate:,.0f} steps/s, {left / 60:.1f} min left"
        if not self._bar.disable:
            self._bar.bar_format = (
                "{l_bar}{bar}| {n_fmt}{postfix}" if self._steps else "{n_fmt}{postfix}"
            )
            self._bar.set_postfix_str(f"{timing}, {status}", refresh=False)
            self._bar.update(min(done, self._steps or done) - self._bar.n)
        elif self._show and ("score" in row or now > self._printed + _REPORT_SECONDS):
            self._printed = now
            print(f"{done:,} steps, {timing}, {status}", file=sys.stderr, flush=True)

    def close(self) -> None:
        self._bar.close()
