"""`tfharness inspect`."""

from __future__ import annotations

import argparse

from tfharness.cli.command import Commands, Result, add_command


def inspect(args: argparse.Namespace) -> Result:
    """Show what a checkpoint holds, its replay buffer included."""
    from tfharness.diagnostics.inspection import inspect_checkpoint

    return Result(*inspect_checkpoint(args.checkpoint, args.replay))


def add_to(commands: Commands) -> None:
    """Add the command and its arguments."""
    add = add_command(commands, "inspect", inspect).add_argument
    add("checkpoint", metavar="CHECKPOINT", help="a checkpoint or a run folder")
    add("--replay", metavar="FILE", help="write the replay buffer to this .npz or .csv file")
