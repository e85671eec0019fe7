"""Reading what the probe wrote. `python -m tfharness.tf1.traces TRACE FILE` saves a recording."""

from __future__ import annotations

import json
import os
import sys
from typing import NamedTuple

import numpy as np

from tfharness.errors import HarnessError
from tfharness.recording import UPDATE_TOLERANCE, Recording
from tfharness.system.files import PathLike
from tfharness.system.output import say
from tfharness.tf1.probe.recorder import MAX_BYTES, MAX_VALUES


class Entry(NamedTuple):
    """An array, with its tensor's name and, if known, the line of the program that made that."""

    array: np.ndarray
    name: str
    file: str | None = None
    line: int | None = None


class Run(NamedTuple):
    """What one run returned, and all that was fed since the recorded run before it."""

    feeds: list[Entry]
    values: list[Entry]


class Trace(NamedTuple):
    """The runs of one process.

    Attributes:
        runs: those that returned numbers.
        ending: "ended", "crashed", "stopped" after the runs that were asked for, or "limit".
        seconds: the time from its first run to its last.
        versions: those of Python and the main libraries.
    """

    runs: list[Run]
    ending: str
    seconds: float
    versions: dict[str, str]

    @classmethod
    def load(cls, path: PathLike) -> Trace:
        """Read the probe's file."""
        with np.load(path, allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())

            def entries(items: list[dict]) -> list[Entry]:
                return [Entry(**{**item, "array": archive[item["array"]]}) for item in items]

            runs = [Run(entries(run["feeds"]), entries(run["values"])) for run in header["runs"]]
        return cls(**{**header, "runs": runs})

    def recording(self) -> Recording:
        """The returned values, under names such as `run 7, value 2`."""
        recording = Recording()
        recording.versions = self.versions
        recording.truncated = self.ending == "limit"
        for number, run in enumerate(self.runs, 1):
            for place, entry in enumerate(run.values, 1):
                key = f"run {number}, value {place}"
                recording.add(key, entry.array, UPDATE_TOLERANCE)
                recording.labels[key] = entry.name
        return recording


def save_recording(trace: Trace, path: str) -> None:
    """Write the recording, unless a spoiled one would replace an earlier one."""
    fault = "the program failed" if trace.ending == "crashed" else None
    if not trace.runs:
        fault = "no session.run of this process returned numbers within the limit"
    if fault and os.path.exists(path) and os.path.getsize(path):
        say(f"warning: {path} is left as it was: {fault}.")
        return
    trace.recording().save(path)
    if not trace.runs:
        say(f"warning: {path} is empty: {fault}.")
    elif trace.ending == "limit":
        say(
            f"warning: {path} holds only the first {len(trace.runs):,} runs. The limit "
            f"is {MAX_VALUES:,} values or {MAX_BYTES // 2**20} MB."
        )


if __name__ == "__main__":
    try:
        save_recording(Trace.load(sys.argv[1]), sys.argv[2])
    except HarnessError as error:
        say(f"error: {error}")
