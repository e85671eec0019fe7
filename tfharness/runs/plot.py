"""Learning curves, drawn from the metrics of runs."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import Any, Sequence

from matplotlib.figure import Figure  # pyplot would want a display
from matplotlib.ticker import EngFormatter

from tfharness.errors import ConfigError, FileError
from tfharness.runs.metrics import METRICS, read_metrics
from tfharness.system.files import PathLike, atomic_path, check_output

_USUAL_CURVES = ("score", "episode_return", "episode_length", "mean_reward")
_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_MAX_MARKED_POINTS = 40
_MAX_COLUMNS = 4
_MARK = "tfharness plot"
#: Of the environment's own numbers, this many are drawn unless they are asked for by name.
_MAX_INFO_CURVES = 12


def plot(runs: Sequence[PathLike], out: PathLike, names: Sequence[str] | None = None) -> list[str]:
    """Draw a panel for each metric with a line for each run, and return the metrics drawn."""
    if Path(out).suffix.lower() not in _PICTURES:
        raise FileError(f"Can't write {out}: the name must end in one of {', '.join(_PICTURES)}.")
    check_output(out, "a picture", inputs=runs)
    logs = dict(zip(_labels(runs), map(read_metrics, runs)))
    names = _choose(names, {name for rows in logs.values() for row in rows for name in row})
    columns = min(len(names), _MAX_COLUMNS)
    panel_rows = math.ceil(len(names) / columns)
    figure = Figure(figsize=(4.5 * columns, 3.4 * panel_rows), constrained_layout=True)
    grid = figure.add_gridspec(panel_rows, columns)
    for index, name in enumerate(names):
        panel = figure.add_subplot(grid[index])
        lines = []
        for rows in logs.values():
            drawn = [row for row in rows if isinstance(row.get(name), (int, float))]
            lines += panel.plot(
                [row["steps"] for row in drawn],
                [row[name] for row in drawn],
                marker="." if len(drawn) < _MAX_MARKED_POINTS else "",
            )
        panel.set(title=_as_text(name), xlabel="steps")
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.grid(alpha=0.3)
    # matplotlib hides a label that starts with an underscore.
    panel.legend(lines, [" " + _as_text(run) for run in logs], fontsize="small")
    with atomic_path(out) as temporary:
        marks: dict[str, Any] = (
            {"metadata": {"Software": _MARK}} if temporary.suffix == ".png" else {}
        )
        figure.savefig(temporary, dpi=100, **marks)
    return names


def is_own_picture(path: Path) -> bool:
    """Tell whether `plot` wrote this PNG file."""
    return _MARK.encode() in path.read_bytes()


def _labels(runs: Sequence[PathLike]) -> list[str]:
    """Each run's name, with no more of its path than tells it from the others."""
    paths = [Path(os.path.abspath(run)) for run in runs]
    parts = [(path.parent if path.name == METRICS else path).parts for path in paths]
    depth = 1
    while len({each[-depth:] for each in parts}) < len(set(parts)):
        depth += 1
    return ["/".join(each[-depth:]) for each in parts]


def _choose(asked: Sequence[str] | None, known: set[str]) -> list[str]:
    usual = [name for name in _USUAL_CURVES if name in known]
    info = [name for name in known if name.startswith(("info/", "eval_info/"))]
    info.sort(key=lambda name: (name.partition("/")[2], name.startswith("eval_")))
    names = list(asked or (*usual, *info[:_MAX_INFO_CURVES]))
    if not names or not known.issuperset(names):
        missing = ", ".join(sorted(set(names) - known)) or "learning curve"
        raise ConfigError(
            f"The logs have no {missing}. They have: {', '.join(sorted(known)) or 'nothing'}."
        )
    return names


def _as_text(label: str) -> str:
    return label.replace("$", r"\$")  # or it is typeset as mathematics
