"""A run's metrics as JSON Lines, one object to an iteration, and their plot."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Mapping, Sequence

from tfharness.errors import ConfigError
from tfharness.errors import FileError
from tfharness.system.files import PathLike
from tfharness.system.files import atomic_path
from tfharness.system.files import write_text

METRICS = "metrics.jsonl"
_USUAL_CURVES = ("score", "episode_return", "episode_length", "mean_reward")
_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def read_metrics(path: PathLike) -> list[dict[str, Any]]:
    """From a run folder or its log. A last line that a crash cut short is left out."""
    file = Path(path) / METRICS if Path(path).is_dir() else Path(path)
    try:
        data = file.read_bytes()
    except OSError as error:
        raise FileError(f"Can't read {file}: {error.strerror}.") from None
    lines, rows = data.decode(json.detect_encoding(data), "replace").splitlines(keepends=True), []
    for number, line in enumerate(lines, 1):
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            row = None
        if isinstance(row, dict) and isinstance(row.get("steps"), (int, float)):
            rows.append(row)
        elif line.strip() and line.endswith("\n"):
            raise FileError(f"{file}, line {number}: expected a JSON object with the key steps.")
    return rows


def write_metrics(path: PathLike, rows: Sequence[Mapping[str, Any]]) -> None:
    write_text(path, "".join(json.dumps(row) + "\n" for row in rows))


def append_metrics(path: PathLike, row: Mapping[str, Any]) -> None:
    try:
        with open(path, "a") as file:
            file.write(json.dumps(row) + "\n")
    except OSError as error:
        raise FileError(f"Can't write {path}: {error.strerror}.") from None


def plot(runs: Sequence[PathLike], out: PathLike, names: Sequence[str] | None = None) -> list[str]:
    """A panel for each metric and a line for each run. Returns the metrics drawn."""
    from matplotlib.figure import Figure  # pyplot would want a display
    from matplotlib.ticker import EngFormatter

    if Path(out).suffix.lower() not in _PICTURES:
        raise FileError(f"Can't write {out}: the name must end in one of {', '.join(_PICTURES)}.")
    logs = {str(run): read_metrics(run) for run in runs}
    known = {name for rows in logs.values() for row in rows for name in row}
    names = list(names or (name for name in _USUAL_CURVES if name in known))
    if not names or not known.issuperset(names):
        missing = ", ".join(sorted(set(names) - known)) or "learning curve"
        raise ConfigError(
            f"The logs have no {missing}. They have: {', '.join(sorted(known)) or 'nothing'}."
        )
    figure = Figure(figsize=(4.5 * len(names), 3.4), constrained_layout=True)
    for panel, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names):
        lines = []
        for rows in logs.values():
            points = [
                (row["steps"], row[name]) for row in rows if isinstance(row.get(name), (int, float))
            ]
            lines += panel.plot(
                *(zip(*points) if points else ([], [])), marker="." if len(points) < 40 else ""
            )
        panel.set(title=_as_text(name), xlabel="steps")
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.grid(alpha=0.3)
    # matplotlib hides a label that starts with an underscore.
    panel.legend(lines, [" " + _as_text(run) for run in logs], fontsize="small")
    with atomic_path(out) as temporary:
        figure.savefig(temporary, dpi=100)
    return names


def _as_text(label: str) -> str:
    return label.replace("$", r"\$")  # or it is typeset as mathematics
