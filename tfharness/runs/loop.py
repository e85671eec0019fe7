"""The loop that trains an agent in a run folder."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Iterable, Mapping, Sequence, Tuple

import numpy as np

from tfharness.checkpoint import BEST, LATEST
from tfharness.errors import ConfigError, NonFiniteError, check_integer, check_positive
from tfharness.runs.folder import RunFolder, meets
from tfharness.runs.metrics import Row
from tfharness.runs.progress import Progress
from tfharness.system.files import PathLike, is_same_file
from tfharness.system.output import say
from tfharness.system.signals import STOP_SIGNALS, Deferral, Interrupted

if TYPE_CHECKING:
    from tfharness.agents.base import Agent

#: Returns a `score`, which decides the best checkpoint, and any other metrics.
Evaluate = Callable[[], Mapping[str, float]]
#: Tells from the steps and score of every evaluation so far whether the run should end.
StopRule = Callable[[Sequence[Tuple[int, float]]], bool]

#: After a signal, an iteration gets this long, and twice the longest one so far, to finish.
PATIENCE_SECONDS = 10.0
_SECONDS_BETWEEN_SAVES = 60.0
_STOPPING = "Stopping: finishing this iteration and saving. A second Ctrl-C stops without saving."


class Run:
    """A training that has a folder to itself, from entering the block until leaving it.

    Args:
        folder: The run folder. It is made if it doesn't exist.
        resume: Go on with the run in it.
        overwrite: Replace the run in it, once the new one has finished an iteration.
        inputs: What the run starts from, which `overwrite` mustn't replace.
    """

    def __init__(
        self,
        folder: PathLike,
        *,
        resume: bool = False,
        overwrite: bool = False,
        inputs: Iterable[object] = (),
    ) -> None:
        if overwrite:
            _check_replaces_no_input(Path(folder), inputs)
        self._name = folder
        self._resume = resume
        self._overwrite = overwrite

    def __enter__(self) -> Run:
        self._files = RunFolder(self._name, resume=self._resume, overwrite=self._overwrite)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._files.close()

    @property
    def folder(self) -> Path:
        """Where the run folder is now."""
        return self._files.path

    @property
    def latest(self) -> Path:
        """The checkpoint to resume from."""
        return self._files.latest

    def train(
        self,
        agent: Agent,
        evaluate: Evaluate,
        *,
        steps: int | None,
        minutes: float | None = None,
        evaluate_every: int,
        stop_when: StopRule | None = None,
        requires: str | None = None,
        report: bool = True,
    ) -> dict[str, Any]:
        """Train until a limit is reached, or until Ctrl-C or SIGTERM, and leave the agent saved.

        Args:
            agent: A new agent or, to resume, the one in `latest`.
            evaluate: Scores the agent.
            steps: The steps that the agent should have in all.
            minutes: How long this call may train.
            evaluate_every: The steps between evaluations. The last iteration gets one too.
            stop_when: A further limit. It should depend on its argument alone, so that a run ends
                at the same step however often it was resumed.
            requires: A key of the evaluation that is true or false. A checkpoint for which it is
                true is better than any other, and `stop_when` is asked only once there is one.
            report: Whether to show progress on standard error.

        Returns:
            What a training command prints with --json.

        Raises:
            NonFiniteError: NaN or infinity turned up in training or as a score.
            KeyboardInterrupt: A signal came, and the iteration couldn't be finished.
        """
        check_limits(steps, minutes, evaluate_every)
        deadline = time.monotonic() + 60 * (minutes or math.inf)
        limits = _Limits(steps, deadline, evaluate_every, stop_when, requires)
        with Deferral(*STOP_SIGNALS, notice=_STOPPING if report else "") as stop:
            with contextlib.closing(Progress(steps, agent.steps, report)) as progress:
                loop = _Loop(self._files, agent, evaluate, limits, stop, progress)
                loop.run(self._resume)
        return loop.summary()


@dataclasses.dataclass(frozen=True)
class _Limits:
    steps: int | None
    deadline: float
    evaluate_every: int
    stop_when: StopRule | None
    requires: str | None


class _Loop:
    """One call of `Run.train`."""

    def __init__(
        self,
        folder: RunFolder,
        agent: Agent,
        evaluate: Evaluate,
        limits: _Limits,
        stop: Deferral,
        progress: Progress,
    ) -> None:
        self._folder = folder
        self._agent = agent
        self._evaluate = evaluate
        self._limits = limits
        self._stop = stop
        self._progress = progress
        self._first_step = self._saved_step = agent.steps
        self._started = self._saved_at = time.monotonic()
        self._steps_per_second = 0.0
        self._longest_iteration = 0.0
        self._old_run_stands = False
        self._converged = False

    def run(self, resume: bool) -> None:
        self._open(resume)
        finished = self._has_all_steps()
        while not (finished or self._converged or self._stop.received):
            before = self._agent.steps
            row = self._iterate()
            self._replace_old_run()
            finished = self._has_all_steps() or time.monotonic() >= self._limits.deadline
            every = self._limits.evaluate_every
            if finished or self._agent.steps // every > before // every:
                self._save(awaiting_score=row)
                self._log_with_score(row)
            else:
                self._log(row)
                if time.monotonic() > self._saved_at + _SECONDS_BETWEEN_SAVES:
                    self._save()
        self._finish()

    def summary(self) -> dict[str, Any]:
        folder = self._folder
        return {
            "steps": self._agent.steps,
            "steps_per_second": self._steps_per_second,
            "score": folder.scores.get(self._agent.steps),
            "checkpoint": str(folder.latest),
            "best_score": folder.best_score,
            "best_checkpoint": None if folder.best_score is None else str(folder.best),
            "best_evaluation": folder.best_evaluation,
            "converged": self._converged,
            "signal": self._stop.received,
        }

    def _open(self, resume: bool) -> None:
        if resume:
            unscored = self._folder.resume(self._agent.steps)
            if unscored is None:
                self._check_convergence()
            else:
                self._log_with_score(unscored)
            return
        self._old_run_stands = self._folder.holds_run()
        self._folder.stage(self._agent)
        if not self._old_run_stands:
            self._folder.begin()

    def _finish(self) -> None:
        if self._old_run_stands and self._stop.received:
            raise Interrupted(self._stop.received)
        self._replace_old_run()
        if self._saved_step != self._agent.steps:
            self._save()
        if self._agent.steps not in self._folder.scores or self._folder.best_score is None:
            self._score()

    def _iterate(self) -> Row:
        agent, steps = self._agent, self._limits.steps
        started = time.monotonic()
        try:
            with self._stop.interruptible(PATIENCE_SECONDS + 2 * self._longest_iteration):
                row = agent.train(None if steps is None else steps - agent.steps)
        except BaseException as error:
            if not self._stop.received:
                raise
            # An environment or a worker hangs, or the same signal has ended something it needs.
            cause = "didn't finish in time" if isinstance(error, KeyboardInterrupt) else "failed"
            kept = f"its checkpoint of step {self._saved_step:,}"
            say(
                f"Stopped in an iteration that {cause}. The folder keeps "
                f"{'the old run' if self._old_run_stands else kept}."
            )
            raise Interrupted(self._stop.received) from error
        now = time.monotonic()
        self._longest_iteration = max(self._longest_iteration, now - started)
        self._steps_per_second = (agent.steps - self._first_step) / max(now - self._started, 1e-3)
        return row

    def _replace_old_run(self) -> None:
        if self._old_run_stands:
            weights = self._agent.get_weights().values()
            if not all(np.isfinite(value).all() for value in weights):
                raise NonFiniteError("NaN or infinity in the first weights. The old run is kept.")
            self._folder.begin()
            self._old_run_stands = False

    def _save(self, awaiting_score: Row | None = None) -> None:
        self._folder.save(self._agent, awaiting_score)
        self._saved_step = self._agent.steps
        self._saved_at = time.monotonic()

    def _log(self, row: Row) -> None:
        self._folder.log(row)
        scores = self._folder.scores
        self._progress.update(row, scores[max(scores)] if scores else None)

    def _log_with_score(self, row: Row) -> None:
        """Evaluate and log. If that fails the row goes without, and a resume tries again."""
        try:
            for name, value in self._score().items():
                row[f"eval_{name}" if name in row and name != "score" else name] = value
        finally:
            self._log(row)
        self._check_convergence()

    def _score(self) -> Mapping[str, float]:
        """Evaluate the agent, which is saved. A signal cuts that short, and gives no result."""
        try:
            with self._stop.interruptible():
                evaluation = self._evaluate()
        except BaseException:
            if self._stop.received:
                return {}
            raise
        if not math.isfinite(evaluation["score"]):
            raise NonFiniteError(
                f"The evaluation at step {self._agent.steps:,} scored {evaluation['score']}. Check "
                "the environment's rewards. The best checkpoint wasn't changed."
            )
        self._folder.keep_if_best(evaluation, self._agent.steps, self._limits.requires)
        return evaluation

    def _check_convergence(self) -> None:
        rule, scores = self._limits.stop_when, sorted(self._folder.scores.items())
        may_stop = meets(self._folder.best_evaluation or {}, self._limits.requires)
        self._converged = bool(rule and scores and may_stop and rule(scores))

    def _has_all_steps(self) -> bool:
        return self._limits.steps is not None and self._agent.steps >= self._limits.steps


def _check_replaces_no_input(folder: Path, inputs: Iterable[object]) -> None:
    for source in inputs:
        if any(is_same_file(path, source) for path in (folder, folder / LATEST, folder / BEST)):
            raise ConfigError(
                f"--overwrite would replace {source}, which the run starts from. Use another --out."
            )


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
