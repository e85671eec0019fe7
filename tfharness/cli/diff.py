"""`tfharness diff`."""

from __future__ import annotations

import argparse

from tfharness.cli.command import FAILED, Commands, Result, add_command


def diff(args: argparse.Namespace) -> Result:
    """Compare two recordings, and exit with 1 if they differ past a tolerance."""
    from tfharness.recording import Recording

    comparison = Recording.load(args.first).compare(Recording.load(args.second), args.tolerance)
    return Result(comparison.to_dict(), str(comparison), 0 if comparison.ok else FAILED)


def add_to(commands: Commands) -> None:
    """Add the command and its arguments."""
    add = add_command(commands, "diff", diff).add_argument
    add("first", metavar="A", help="a recording")
    add("second", metavar="B", help="the recording to compare it with")
    add("--tolerance", type=float, metavar="T", help="default: the one recorded with each tensor")
