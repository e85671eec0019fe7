"""`tfharness inspect`."""

from __future__ import annotations

import argparse
import os

from tfharness.cli.command import Commands, Result, add_command
from tfharness.cli.startup import load_tensorflow
from tfharness.errors import CheckpointError


def inspect(args: argparse.Namespace) -> Result:
    """Show what a checkpoint holds, or a saved graph's inputs, outputs and variables."""
    from tfharness.diagnostics.inspection import inspect_checkpoint

    if not _is_saved_graph(args.checkpoint):
        return Result(*inspect_checkpoint(args.checkpoint, args.replay, args.overwrite))
    if args.replay is not None:
        raise CheckpointError(f"{args.checkpoint} is a saved graph, and holds no replay buffer.")
    load_tensorflow()
    from tfharness.graph.saved.description import describe_graph

    return Result(*describe_graph(args.checkpoint))


def _is_saved_graph(path: str) -> bool:
    """A run folder that has an export in it still counts as a run folder."""
    from tfharness import checkpoint
    from tfharness.graph.saved_files import find_saved_graph
    from tfharness.system.files import starts_with

    in_folder = [os.path.join(path, name) for name in (checkpoint.LATEST, checkpoint.BEST)]
    is_ours = starts_with(path, checkpoint.MAGIC) or any(map(os.path.isfile, in_folder))
    return not is_ours and find_saved_graph(path) is not None


def add_to(commands: Commands) -> None:
    """Add the command and its arguments."""
    add = add_command(commands, "inspect", inspect).add_argument
    add(
        "checkpoint",
        metavar="CHECKPOINT",
        help="a checkpoint or a run folder; or a Saver checkpoint, a frozen graph or a SavedModel",
    )
    add("--replay", metavar="FILE", help="write the replay buffer to this .npz or .csv file")
    add("--overwrite", action="store_true", help="replace FILE if it exists")
