"""A run's files, written in an order that leaves nothing missing wherever the run is killed.

The log is never behind `latest.tfh`: rows come first, and a resume drops those that are ahead. The
exception is a row that waits for its score, since the agent is saved before it is evaluated. That
row is kept in a file of its own until it is logged, and a resume that finds it evaluates first.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import numbers
import os
from pathlib import Path
from typing import TYPE_CHECKING, Mapping

from tfharness import checkpoint
from tfharness.agents.arguments import arguments_path, remove_arguments, write_checkpoint
from tfharness.checkpoint import BEST, LATEST
from tfharness.errors import CheckpointError, ConfigError, FileError, warn
from tfharness.runs import metrics
from tfharness.runs.lock import FolderLock
from tfharness.runs.metrics import METRICS, OWN_EVENTS, Row
from tfharness.system import files
from tfharness.system.files import TEMPORARY_PREFIX, PathLike

if TYPE_CHECKING:
    from tfharness.agents.base import Agent
    from tfharness.runs.events import EventWriter

_EVENTS = "tensorboard"
_AWAITING_SCORE = ".awaiting-score.jsonl"
_STAGED = f"{TEMPORARY_PREFIX}first.tfh"


class RunFolder:
    """The files of one run. The folder is locked until `close`.

    Attributes:
        scores: The score of each evaluation, by its steps.
        best_evaluation: The best checkpoint's evaluation, if there is one.

    Raises:
        CheckpointError: The folder is in use, has no run to resume, or has one that must be kept.
    """

    def __init__(self, path: PathLike, *, resume: bool, overwrite: bool) -> None:
        if resume and overwrite:
            raise ConfigError("Give --resume or --overwrite, not both.")
        if not os.fspath(path):
            raise ConfigError("The run folder's name is empty. For the current folder, give `.`.")
        self.scores: dict[int, float] = {}
        self.best_evaluation: Mapping[str, float] | None = None
        self._events: EventWriter | None = None
        self._lock = FolderLock(Path(path))
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self._lock.release)
            if resume and not self.latest.is_file():
                raise CheckpointError(f"There is no run to resume in {path}. Leave out --resume.")
            if not (resume or overwrite) and self.holds_run():
                raise CheckpointError(
                    f"{path} holds a run already. Give --resume to go on with it, --overwrite to "
                    "replace it, or another --out."
                )
            on_failure.pop_all()

    @property
    def path(self) -> Path:
        """Where the folder is now."""
        return self._lock.locate()

    @property
    def latest(self) -> Path:
        """The checkpoint to resume from."""
        return self.path / LATEST

    @property
    def best(self) -> Path:
        """The checkpoint of the best evaluation."""
        return self.path / BEST

    @property
    def best_score(self) -> float | None:
        """The score of the best checkpoint, if there is one."""
        return None if self.best_evaluation is None else self.best_evaluation["score"]

    def holds_run(self) -> bool:
        """Tell whether any file of a run is here."""
        return self.latest.exists() or bool(self._records())

    def stage(self, agent: Agent) -> None:
        """Save a new run's agent under a temporary name. Any old run stays until `begin`."""
        agent.save(self.path / _STAGED)

    def begin(self) -> None:
        """Make the staged agent the folder's run, in place of any old one."""
        for path in (*self._records(), self.path / _AWAITING_SCORE):
            files.remove(path)
        remove_arguments(self.latest)
        if arguments_path(self.path / _STAGED).exists():
            files.rename(arguments_path(self.path / _STAGED), arguments_path(self.latest))
        files.rename(self.path / _STAGED, self.latest)
        self._open_logs([], 0)

    def resume(self, steps: int) -> Row | None:
        """Take the logs back to the latest checkpoint's `steps`.

        Returns:
            The row of that iteration if its evaluation was cut short, and else None.
        """
        self.best_evaluation = self._read_best_evaluation()
        waiting = [row for row in self._read_rows(_AWAITING_SCORE) if row["steps"] == steps]
        kept_steps = steps - 1 if waiting else steps
        rows = [row for row in self._read_rows(METRICS) if row["steps"] <= kept_steps]
        self.scores = {row["steps"]: row["score"] for row in rows if _is_score(row.get("score"))}
        self._open_logs(rows, kept_steps)
        if not waiting:
            files.remove(self.path / _AWAITING_SCORE)
        return waiting[0] if waiting else None

    def save(self, agent: Agent, awaiting_score: Row | None = None) -> None:
        """Save the latest checkpoint. Its row must be logged, or given as `awaiting_score`."""
        if awaiting_score is not None:
            metrics.write_metrics(self.path / _AWAITING_SCORE, [awaiting_score])
        files.sync(self.path / METRICS)
        agent.save(self.latest)

    def log(self, row: Row) -> None:
        """Add an iteration to the log and to TensorBoard."""
        assert self._events is not None, "begin or resume comes first"
        metrics.append_metrics(self.path / METRICS, row)
        self._events.write(row)
        if "score" in row:
            files.sync(self.path / METRICS)
            files.remove(self.path / _AWAITING_SCORE)

    def keep_if_best(
        self, evaluation: Mapping[str, float], steps: int, requires: str | None
    ) -> None:
        """Note the latest checkpoint's evaluation, and copy it to the best if none was better.

        One in which the key `requires` is true is better than any in which it is false.
        """
        self.scores[steps] = evaluation["score"]
        best = self.best_evaluation
        if best is None or _rank(evaluation, requires) >= _rank(best, requires):
            self.best_evaluation = {**evaluation, "steps": steps}
            content = checkpoint.read(self.latest, replay=False)
            content["policy"]["metadata"]["evaluation"] = self.best_evaluation
            write_checkpoint(self.best, content)

    def close(self) -> None:
        """Close the logs and unlock the folder."""
        if self._events is not None:
            self._events.close()
        with contextlib.suppress(FileError):  # the folder may be gone
            files.remove(self.path / _STAGED)
            remove_arguments(self.path / _STAGED)
        self._lock.release()

    def _open_logs(self, rows: list[Row], kept_steps: int) -> None:
        from tfharness.runs.events import EventWriter  # it loads TensorFlow

        for pattern in ("{}*.tfh", "{}*.jsonl", _EVENTS + "/{}*"):
            for leftover in self.path.glob(pattern.format(TEMPORARY_PREFIX)):
                files.remove(leftover)
        metrics.write_metrics(self.path / METRICS, rows)
        self._events = EventWriter(self.path / _EVENTS, kept_steps)
        for row in rows:
            if row["steps"] > self._events.last_step:
                self._events.write(row)

    def _read_rows(self, name: str) -> list[Row]:
        path = self.path / name
        return metrics.read_metrics(path) if path.exists() else []

    def _read_best_evaluation(self) -> Mapping[str, float] | None:
        if not self.best.exists():
            return None
        try:
            content = checkpoint.read(self.best, replay=False)
            with checkpoint.parsing(self.best):
                evaluation = dict(content["policy"]["metadata"]["evaluation"])
        except CheckpointError as error:
            if not checkpoint.is_damaged(self.best):
                raise
            names = (self.path / f"best.damaged-{number}.tfh" for number in itertools.count(1))
            aside = next(path for path in names if not path.exists())
            files.rename(self.best, aside)
            warn(f"{error} It is now {aside.name}, and the next evaluation replaces it.")
            return None
        return evaluation if _is_score(evaluation.get("score")) else None

    def _records(self) -> list[Path]:
        """List the files of a run that are here, other than its latest checkpoint."""
        paths = [self.best, self.path / METRICS, *(self.path / _EVENTS).glob(OWN_EVENTS)]
        return [path for path in paths if path.exists()]


def meets(evaluation: Mapping[str, float], requires: str | None) -> bool:
    """Tell whether an evaluation has the key `requires` true, or predates it."""
    return requires is None or bool(evaluation.get(requires, True))


def _rank(evaluation: Mapping[str, float], requires: str | None) -> tuple[bool, float]:
    return meets(evaluation, requires), evaluation["score"]


def _is_score(value: object) -> bool:
    return isinstance(value, numbers.Real) and math.isfinite(value)
