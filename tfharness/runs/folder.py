"""A run's folder: its lock, its checkpoints and its log."""

from __future__ import annotations

import contextlib
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Mapping

import filelock

from tfharness import checkpoint
from tfharness.checkpoint import BEST, LATEST
from tfharness.errors import CheckpointError, ConfigError
from tfharness.runs import metrics
from tfharness.runs.metrics import METRICS, Row
from tfharness.system.files import TEMPORARY_PREFIX, PathLike

if TYPE_CHECKING:
    from tfharness.agents.base import Agent

_EVENTS = "tensorboard"
_LOCK = ".lock"


class RunFolder:
    """The files of one run. It is locked from entering the block until leaving it."""

    def __init__(self, path: PathLike, *, resume: bool, overwrite: bool) -> None:
        if resume and overwrite:
            raise ConfigError("Give --resume or --overwrite, not both.")
        self.path = Path(path)
        self.latest = self.path / LATEST
        self.best = self.path / BEST
        self.log = self.path / METRICS
        self.events = self.path / _EVENTS
        self.best_score: float | None = None
        self._resume = resume
        self._overwrite = overwrite

    def __enter__(self) -> RunFolder:
        with contextlib.ExitStack() as stack:
            self._lock(stack)
            if self._resume and not self.latest.is_file():
                raise CheckpointError(
                    f"There is no run to resume in {self.path}. Leave out --resume."
                )
            if not (self._resume or self._overwrite) and (self.latest.exists() or self._records()):
                raise CheckpointError(
                    f"{self.path} holds a run already. Give --resume to go on with it, "
                    "--overwrite to replace it, or another --out."
                )
            self._held = stack.pop_all()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._held.close()

    def begin(self, agent: Agent) -> list[Row]:
        """Bring the folder in line with the agent, and return the rows logged so far."""
        rows = metrics.read_metrics(self.log) if self._resume and self.log.exists() else []
        rows = [row for row in rows if row["steps"] <= agent.steps]
        if self._resume and self.best.exists():
            metadata = checkpoint.read(self.best)["policy"]["metadata"]
            self.best_score = metadata["evaluation"]["score"]
        stale = list(self.path.glob(f"{TEMPORARY_PREFIX}*.tfh"))
        if not self._resume:
            agent.save(self.latest)
            stale += self._records()
        for path in stale:
            path.unlink()
        metrics.write_metrics(self.log, rows)
        return rows

    def keep_if_best(self, evaluation: Mapping[str, float], steps: int) -> None:
        """Copy the latest checkpoint to the best one, if its evaluation is the best so far."""
        if self.best_score is None or evaluation["score"] >= self.best_score:
            self.best_score = evaluation["score"]
            content = checkpoint.read(self.latest)
            content["policy"]["metadata"]["evaluation"] = {**evaluation, "steps": steps}
            checkpoint.write(self.best, content)

    def _lock(self, stack: contextlib.ExitStack) -> None:
        try:
            if not self.path.exists():
                self.path.mkdir(parents=True, exist_ok=True)
                stack.callback(self._remove_if_unused)
            lock = filelock.FileLock(str(self.path / _LOCK))
            lock.acquire(timeout=0)  # the system frees it if we are killed
        except filelock.Timeout:
            stack.pop_all()
            raise CheckpointError(
                f"Another run is using {self.path}. Stop it, or use another --out."
            ) from None
        except OSError as error:
            raise CheckpointError(
                f"Can't use {self.path} as a run folder: {error.strerror}."
            ) from None
        stack.callback(lock.release)

    def _remove_if_unused(self) -> None:
        if {path.name for path in self.path.iterdir()} <= {_LOCK}:
            shutil.rmtree(self.path, ignore_errors=True)

    def _records(self) -> list[Path]:
        """List the files of a run that are here, other than its latest checkpoint."""
        paths = [self.best, self.log, *self.events.glob("events.out.*")]
        return [path for path in paths if path.exists()]
