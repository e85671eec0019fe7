"""The flags and the result that `tfharness train` and `deepmimic train` share."""

from __future__ import annotations

import argparse
from typing import Any, Mapping

from tfharness.cli.arguments import assignments, count
from tfharness.cli.command import SIGNALLED, Result


def add_training_flags(parser: argparse.ArgumentParser, workers: str) -> None:
    """Add the flags of a training run. `workers` says in words how many there are by default."""
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="the run folder")
    add("--steps", type=count, metavar="N", help="stop when the run has this many steps in all")
    add("--minutes", type=float, metavar="M", help="stop after this long")
    add(
        "--workers",
        type=count,
        metavar="N",
        help=f"processes that step environments (default: {workers})",
    )
    add("--ray", metavar="ADDRESS", help="run the workers as actors on this Ray cluster")
    add("--seed", type=count, metavar="N", help="default: 0")
    add("--lstm", type=count, metavar="N", help="give the policy an LSTM of N units")
    add(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a setting of the algorithm",
    )
    add("--eval-every", type=count, metavar="N", help="steps between evaluations")
    add("--resume", action="store_true", help="go on with the run in DIR")
    add("--overwrite", action="store_true", help="replace the run in DIR")


def settings_from(args: argparse.Namespace) -> dict[str, Any]:
    """Return the changes to a config that --set and --lstm ask for."""
    settings = {} if args.lstm is None else {"lstm_size": args.lstm}
    return {**settings, **assignments("--set", args.set)}


def training_result(summary: Mapping[str, Any]) -> Result:
    """Put what `Run.train` returned into words, with the exit status."""
    lines = [
        f"{summary['steps']:,} steps, at {summary['steps_per_second']:,.0f} a second.",
        _describe_checkpoint("Latest", summary["checkpoint"], summary["score"]),
    ]
    if summary["best_checkpoint"]:
        lines.append(
            _describe_checkpoint("Best", summary["best_checkpoint"], summary["best_score"])
        )
    if summary["converged"]:
        lines.append("The score has stopped rising. To train on, give --resume and --steps.")
    status = 0
    if summary["signal"]:
        lines.append("Stopped by a signal. Go on with --resume.")
        status = SIGNALLED + summary["signal"]
    return Result(summary, "\n".join(lines), status)


def _describe_checkpoint(label: str, path: str, score: float | None) -> str:
    return f"{label}: {path}" if score is None else f"{label}: {path}, score {score:.4g}"
