"""The loop that trains an agent in a run folder."""

from __future__ import annotations

import contextlib
import math
import signal
import time
from typing import TYPE_CHECKING, Any, Callable, Mapping

from tfharness.errors import ConfigError, check_integer, check_positive
from tfharness.runs import metrics
from tfharness.runs.folder import RunFolder
from tfharness.runs.progress import Progress
from tfharness.system.files import PathLike
from tfharness.system.signals import Deferral

if TYPE_CHECKING:
    from tfharness.agents.base import Agent

#: Returns a `score`, which decides the best checkpoint, and any other metrics.
Evaluate = Callable[[], Mapping[str, float]]
_SECONDS_BETWEEN_SAVES = 60.0


class Run:
    """A training that has a folder to itself, from entering the block until leaving it.

    Ctrl-C and SIGTERM are held back all that time, so either one ends in a checkpoint.
    """

    def __init__(self, folder: PathLike, *, resume: bool = False, overwrite: bool = False) -> None:
        self._files = RunFolder(folder, resume=resume, overwrite=overwrite)
        self.folder = self._files.path
        self.latest = self._files.latest
        self._stop = Deferral(signal.SIGINT, signal.SIGTERM)
        self._scores: dict[int, float] = {}  # by steps

    def __enter__(self) -> Run:
        self._held = contextlib.ExitStack()
        self._held.enter_context(self._files)
        self._held.enter_context(self._stop)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._held.close()

    def train(
        self,
        agent: Agent,
        evaluate: Evaluate,
        *,
        steps: int | None,
        minutes: float | None = None,
        evaluate_every: int,
        report: bool = True,
    ) -> dict[str, Any]:
        """Train until the agent has `steps` in all, `minutes` have passed or a signal arrives."""
        from tfharness.runs.events import EventWriter

        check_limits(steps, minutes, evaluate_every)
        rows = self._files.begin(agent)
        self._scores = {row["steps"]: row["score"] for row in rows if "score" in row}
        started = saved = time.monotonic()
        deadline = started + 60 * (minutes or math.inf)
        first_step = agent.steps
        steps_per_second = 0.0
        unsaved = False
        with contextlib.closing(EventWriter(self._files.events, first_step + 1)) as events:
            with contextlib.closing(Progress(steps, first_step, deadline, report)) as progress:
                finished = steps is not None and agent.steps >= steps
                while not finished and not self._stop.received:
                    before = agent.steps
                    row = agent.train(None if steps is None else steps - before)
                    now = time.monotonic()
                    steps_per_second = (agent.steps - first_step) / (now - started)
                    finished = agent.steps >= (steps or math.inf) or now >= deadline
                    due = finished or agent.steps // evaluate_every > before // evaluate_every
                    unsaved = not (
                        due or self._stop.received or now > saved + _SECONDS_BETWEEN_SAVES
                    )
                    if not unsaved:
                        agent.save(self.latest)
                        saved = time.monotonic()
                    for name, value in (self._evaluate(agent, evaluate) if due else {}).items():
                        row[f"eval_{name}" if name in row and name != "score" else name] = value
                    metrics.append_metrics(self._files.log, row)
                    events.write(agent.steps, row)
                    progress.update(row, self._scores[max(self._scores)] if self._scores else None)
        if unsaved:
            agent.save(self.latest)
        elif agent.steps not in self._scores:
            self._evaluate(agent, evaluate)
        return {
            "steps": agent.steps,
            "steps_per_second": steps_per_second,
            "score": self._scores.get(agent.steps),
            "checkpoint": str(self.latest),
            "best_score": self._files.best_score,
            "best_checkpoint": str(self._files.best) if self._files.best.exists() else None,
            "signal": self._stop.received,
        }

    def _evaluate(self, agent: Agent, evaluate: Evaluate) -> dict[str, float]:
        """Evaluate the agent, which was just saved as the latest, and keep it if it is the best."""
        result: dict[str, float] = {}
        with self._stop.abandonable():  # an evaluation can be long
            result = {} if self._stop.received else dict(evaluate())
        if result:
            self._scores[agent.steps] = result["score"]
            self._files.keep_if_best(result, agent.steps)
        return result


def check_limits(steps: int | None, minutes: float | None, evaluate_every: int | None) -> None:
    """Raise ConfigError if one of these limits of a run is given but can't be used."""
    if evaluate_every is not None:
        check_integer("eval_every", evaluate_every, 1)
    if steps is not None:
        check_integer("steps", steps)
    if minutes is not None:
        check_positive("minutes", minutes)


def check_unchanged(agent: Agent, settings: Mapping[str, object], **attributes: object) -> None:
    """Raise ConfigError if a resumed run is asked for something that it didn't begin with.

    Args:
        agent: The resumed agent.
        settings: What its config is asked to be.
        **attributes: What its attributes are asked to be, or None where nothing is asked.
    """
    asked = agent.config.replace(**settings)
    pairs = {name: (getattr(asked, name), getattr(agent.config, name)) for name in settings}
    for name, value in attributes.items():
        if value is not None:
            pairs[name] = value, getattr(agent, name)
    for name, (wanted, actual) in pairs.items():
        if wanted != actual:
            raise ConfigError(
                f"This run's {name} is {actual}, and resuming can't make it {wanted}. Start a new "
                "run."
            )
