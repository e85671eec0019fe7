"""Running a program on its reference stack and here, and finding where they part."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable, Mapping, NamedTuple

from tfharness.recording import UPDATE_TOLERANCE, largest_difference
from tfharness.reference.stack import Stack
from tfharness.reference.workspace import Workspace
from tfharness.system.output import say
from tfharness.tf1 import launch
from tfharness.tf1.probe.notebook import split_cell_name
from tfharness.tf1.probe.settings import Settings
from tfharness.tf1.program import Program
from tfharness.tf1.traces import Entry, Trace

_LAST_LINES = 15
_Prepare = Callable[[Mapping[str, str], Settings], Mapping[str, str]]


class Side(NamedTuple):
    """How the program fared on one stack.

    Attributes:
        trace: its runs, with the user's own paths.
        seconds: from its start to its end.
        failure: what went wrong, if anything did.
    """

    trace: Trace
    seconds: float
    failure: str | None = None


class Departure(NamedTuple):
    """The first value that differs.

    Attributes:
        name: such as `run 7, value 2 (loss:0)`.
        difference: the largest one in it. It is infinite if a side lacks the value.
        entry: the value, and where its tensor was made.
        fed: whether the program fed it, and TensorFlow didn't compute it.
    """

    name: str
    difference: float
    entry: Entry
    fed: bool = False


class Verdict(NamedTuple):
    """What `compare` found.

    Attributes:
        reference: the program on its reference stack.
        here: the program on this install.
        tolerance: how far a value may differ.
        again: the program on the reference once more, if the first two departed.
    """

    reference: Side
    here: Side
    tolerance: float = UPDATE_TOLERANCE
    again: Side | None = None

    @property
    def runs(self) -> int:
        """How many runs both sides made."""
        return min(len(self.reference.trace.runs), len(self.here.trace.runs))

    @property
    def failures(self) -> dict[str, str]:
        """What went wrong, by side."""
        sides = {"reference": self.reference, "here": self.here}
        return {name: side.failure for name, side in sides.items() if side.failure}

    def departure(self) -> Departure | None:
        """The first returned value past the tolerance or, if one came before it, such a feed."""
        theirs, ours = self.reference.trace.runs, self.here.trace.runs
        fed = None
        for index in range(self.runs if self.failures else max(len(theirs), len(ours))):
            pair = [runs[index] if index < len(runs) else None for runs in (theirs, ours)]
            feeds = [run.feeds if run else [] for run in pair]
            if len(feeds[0]) == len(feeds[1]):
                fed = fed or self._first(f"run {index + 1}, feed", *feeds)
            value = self._first(f"run {index + 1}, value", *(r.values if r else [] for r in pair))
            if value is not None:
                return value if fed is None else fed._replace(fed=True)
        return None

    def own_departure(self) -> Departure | None:
        """The first value in which the reference departs from itself, if it was run again."""
        return self.again and Verdict(self.reference, self.again, self.tolerance).departure()

    def to_dict(self) -> dict[str, object]:
        """Give the verdict as plain data."""
        departure = self.departure()
        entry = departure.entry if departure else None
        file, cell = split_cell_name(entry.file) if entry and entry.file else (None, None)
        sides = {"reference": self.reference, "here": self.here}
        return {
            "ok": departure is None and not self.failures,
            "runs": self.runs,
            "seconds": {name: side.seconds for name, side in sides.items()},
            "seconds_after_start": {name: side.trace.seconds for name, side in sides.items()},
            "first_departure": departure and departure.name,
            "difference": departure and departure.difference,
            "fed": departure and departure.fed,
            "repeatable": self.again and self.own_departure() is None,
            "file": file,
            "cell": cell,
            "line": entry and entry.line,
            "failures": self.failures,
            "versions": {name: side.trace.versions for name, side in sides.items()},
        }

    def __str__(self) -> str:
        lines = []
        for name, side in (("The reference", self.reference), ("This install", self.here)):
            trace = side.trace
            version = trace.versions.get("tensorflow", "not loaded")
            lines.append(
                f"{name}, TensorFlow {version}: {len(trace.runs)} recorded in "
                f"{side.seconds:.1f} s, of which {trace.seconds:.2f} s after start-up."
            )
            if side.failure:
                lines.append(f"  {side.failure}".replace("\n", "\n    "))
        departure, own = self.departure(), self.own_departure()
        if departure is not None:
            lines.append(_describe(departure))
            if own is not None:
                lines.append(
                    f"Run again, the reference departs from itself at {own.name}. So the program "
                    "isn't repeatable: it has threads, ops that race, or a stream with no seed."
                )
        elif self.failures:
            lines.append("They can't be said to agree.")
        else:
            lines.append(f"All {self.runs} runs agree within {self.tolerance:g}.")
        return "\n".join(lines)

    def _first(self, label: str, theirs: list[Entry], ours: list[Entry]) -> Departure | None:
        for place in range(max(len(theirs), len(ours))):
            pair = [side[place] if place < len(side) else None for side in (theirs, ours)]
            gap = largest_difference(*(entry.array if entry else None for entry in pair))
            if gap > self.tolerance:
                entry = theirs[place] if pair[0] else ours[place]
                return Departure(f"{label} {place + 1} ({entry.name})", gap, entry)
        return None


def compare(
    program: Program, stack: Stack, base: Mapping[str, str], settings: Settings, tolerance: float
) -> Verdict:
    """Run the program on `stack` and then here, with the variables in `base`."""
    settings = settings._replace(day=str(stack.plan.day), keras_2_2=stack.plan.keras_2_2)
    there = (program, str(stack.environment.python), stack.variables, base, settings)
    say("Running it on the reference...")
    reference = _run(*there)
    say("Running it here...")
    here = _run(program, sys.executable, launch.environment_for, base, settings)
    verdict = Verdict(reference, here, tolerance)
    if verdict.failures or verdict.departure() is None:
        return verdict
    say("They depart. Running it on the reference again, to see if it agrees with itself...")
    return verdict._replace(again=_run(*there))


def _run(
    program: Program, python: str, prepare: _Prepare, base: Mapping[str, str], settings: Settings
) -> Side:
    with tempfile.TemporaryDirectory(prefix="tfharness-") as folder:
        workspace = Workspace(program, Path(folder, "side"))
        path, log = Path(folder, "trace.npz"), Path(folder, "output")
        copy = str(workspace.copy_of(Path(program.name).absolute()))
        started = time.monotonic()
        with open(log, "wb") as output:
            child = subprocess.Popen(
                [python, *program.python_arguments(copy)],
                cwd=workspace.copy_of(Path.cwd()),
                env=prepare(workspace.variables(base), settings._replace(trace=str(path))),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            status = child.wait()
        finally:
            _end_with_workers(child)
        seconds = time.monotonic() - started
        trace = Trace.load(path) if path.exists() else Trace([], "crashed", 0.0, {})
        for entries in (entries for run in trace.runs for entries in run):
            entries[:] = [
                e._replace(file=e.file and workspace.original_of(e.file)) for e in entries
            ]
        ending = "\n".join(log.read_text(errors="replace").splitlines()[-_LAST_LINES:])
    if status or trace.ending == "crashed":
        return Side(trace, seconds, f"The program failed, with status {status}:\n{ending}")
    if not trace.runs:
        return Side(trace, seconds, "No session.run of its first process returned numbers.")
    return Side(trace, seconds)


def _end_with_workers(child: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL) if os.name == "posix" else child.kill()
    child.wait()


def _describe(departure: Departure) -> str:
    entry = departure.entry
    size = f"by {departure.difference:.1e}"
    if departure.difference == float("inf"):
        size = "as it is NaN, has another shape, or is missing on one side"
    text = f"The first to depart is {departure.name}, {size}."
    if entry.file:
        text += f"\nThat tensor was made at {entry.file}, line {entry.line}."
    if departure.fed:
        text += (
            "\nThe program fed that value, so the cause lies outside TensorFlow: in gym, NumPy, "
            "the data, or a random stream with no seed."
        )
    return text
