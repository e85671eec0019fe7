"""`tfharness plot`."""

from __future__ import annotations

import argparse
import os

from tfharness.cli.command import Commands, Result, add_command


def plot(args: argparse.Namespace) -> Result:
    """Draw the learning curves of one or more runs."""
    from tfharness.runs import metrics

    first = args.runs[0]
    out = args.out or os.path.join(
        first if os.path.isdir(first) else os.path.dirname(first), "curves.png"
    )
    return Result(
        {"picture": out, "metrics": metrics.plot(args.runs, out, args.metric)}, f"Wrote {out}."
    )


def add_to(commands: Commands) -> None:
    """Add the command and its arguments."""
    add = add_command(commands, "plot", plot).add_argument
    add("runs", nargs="+", metavar="RUN", help="a run folder, or its metrics.jsonl")
    add("--out", metavar="FILE", help="default: curves.png in the first run's folder")
    add("--metric", action="append", metavar="NAME", help="a metric to draw; may be repeated")
