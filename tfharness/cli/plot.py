"""`tfharness plot`."""

from __future__ import annotations

import argparse
import os

from tfharness.cli.command import Commands, Result, add_command
from tfharness.system.files import check_output


def plot(args: argparse.Namespace) -> Result:
    """Draw the learning curves of one or more runs."""
    from tfharness.runs.plot import is_own_picture, plot

    first = args.runs[0]
    folder = first if os.path.isdir(first) else os.path.dirname(first)
    out = os.path.join(folder, "curves.png") if args.out is None else args.out
    if args.out is None:
        check_output(out, "a plot of ours", is_own_picture)
    drawn = plot(args.runs, out, args.metric)
    return Result({"picture": out, "metrics": drawn}, f"Wrote {out}.")


def add_to(commands: Commands) -> None:
    """Add the command and its arguments."""
    add = add_command(commands, "plot", plot).add_argument
    add("runs", nargs="+", metavar="RUN", help="a run folder, or its metrics.jsonl")
    add("--out", metavar="FILE", help="default: curves.png in the first run's folder")
    add("--metric", action="append", metavar="NAME", help="a metric to draw; may be repeated")
