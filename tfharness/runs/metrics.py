"""A run's metrics as JSON Lines, with one object for each iteration."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, Dict, Mapping, Sequence

from tfharness.errors import FileError
from tfharness.system.files import PathLike, write_text
from tfharness.system.text import decode

METRICS = "metrics.jsonl"
#: One iteration's metrics by name. It always has `steps`.
Row = Dict[str, Any]


def read_metrics(path: PathLike) -> list[Row]:
    """Read a run folder's log, or a log itself. A last line that a crash cut short is left out."""
    file = Path(path) / METRICS if os.path.isdir(path) else Path(path)
    try:
        lines = decode(file.read_bytes()).splitlines(keepends=True)
    except OSError as error:
        raise FileError(f"Can't read {file}: {error.strerror}.") from None
    rows = []
    for number, line in enumerate(lines, 1):
        row = _parse(line)
        if row is not None:
            rows.append(row)
        elif line.strip() and line.endswith("\n"):
            raise FileError(f"{file}, line {number}: expected a JSON object with the key steps.")
    return rows


def write_metrics(path: PathLike, rows: Sequence[Mapping[str, object]]) -> None:
    """Replace the log with these rows."""
    write_text(path, "".join(json.dumps(row) + "\n" for row in rows))


def append_metrics(path: PathLike, row: Mapping[str, object]) -> None:
    """Add one row to the log."""
    try:
        with open(path, "a") as file:
            file.write(json.dumps(row) + "\n")
    except OSError as error:
        raise FileError(f"Can't write {path}: {error.strerror}.") from None


def _parse(line: str) -> Row | None:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) and isinstance(row.get("steps"), (int, float)) else None
