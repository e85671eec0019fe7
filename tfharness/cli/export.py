"""`tfharness export`."""

from __future__ import annotations

import argparse
from typing import Any

from tfharness.cli.common import (
    Result,
    add_command,
    load_tensorflow,
)


def export(args: argparse.Namespace) -> Result:
    """Write a policy as a SavedModel or a frozen graph."""
    load_tensorflow()
    from tfharness.policies.export import export_policy
    from tfharness.policies.loading import load_policy

    with load_policy(args.checkpoint) as policy:
        written = export_policy(policy, args.out, args.format)
    lines = [
        f"  {side[:-1]} {name}: {spec}"
        for side in ("inputs", "outputs")
        for name, spec in written[side].items()
    ]
    return Result({"path": args.out, **written}, "\n".join([f"Wrote {args.out}.", *lines]))


def add_to(commands: Any) -> None:
    """Add the command and its arguments."""
    add = add_command(commands, "export", export).add_argument
    add("checkpoint", metavar="CHECKPOINT", help="a checkpoint or a run folder")
    add("out", metavar="OUT", help="a folder for a SavedModel, or a .pb file for a frozen graph")
    add("--format", choices=["saved_model", "frozen"], help="default: by OUT's suffix")
