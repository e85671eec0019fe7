"""A run's metrics as JSON Lines, with one object for each iteration."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, Dict, Mapping, Sequence

from tfharness.errors import FileError, warn
from tfharness.system.files import PathLike, write_text
from tfharness.system.output import to_json
from tfharness.system.text import decode

METRICS = "metrics.jsonl"
#: The names of our event files end in a time. Other programs add their host's name to it.
OWN_EVENTS = f"events.out.tfevents.{'[0-9]' * 10}.{'[0-9]' * 6}"
#: One iteration's metrics by name. It always has `steps`.
Row = Dict[str, Any]


def read_metrics(path: PathLike) -> list[Row]:
    """Read a run folder's log, or a log itself.

    Damaged lines are left out with a warning, and a last line that a crash cut short without one.
    """
    file = Path(path) / METRICS if os.path.isdir(path) else Path(path)
    try:
        lines = decode(file.read_bytes()).splitlines(keepends=True)
    except OSError as error:
        raise FileError(f"Can't read {file}: {error.strerror}.") from None
    rows = []
    damaged = []
    for number, line in enumerate(lines, 1):
        row = _parse(line)
        if row is not None:
            rows.append(row)
        elif line.strip() and line.endswith("\n"):
            damaged.append(number)
    if damaged:
        others = f", and {len(damaged) - 1:,} more," if damaged[1:] else ""
        warn(f"{file}: line {damaged[0]}{others} is left out: it is no JSON object with steps.")
    return rows


def write_metrics(path: PathLike, rows: Sequence[Mapping[str, object]]) -> None:
    """Replace the log with these rows."""
    write_text(path, "".join(to_json(row) + "\n" for row in rows))


def append_metrics(path: PathLike, row: Mapping[str, object]) -> None:
    """Add one row to the log."""
    try:
        with open(path, "ab") as file:
            file.write(f"{to_json(row)}\n".encode())
    except OSError as error:
        raise FileError(f"Can't write {path}: {error.strerror}.") from None


def _parse(line: str) -> Row | None:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        return None
    steps = row.get("steps") if isinstance(row, dict) else None
    return row if isinstance(steps, (int, float)) and 0 <= steps < 2**63 else None
