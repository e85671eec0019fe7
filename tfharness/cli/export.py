"""`tfharness export`."""

from __future__ import annotations

import argparse
import os

from tfharness.cli.command import Commands, Result, add_command
from tfharness.cli.startup import load_tensorflow
from tfharness.system.files import check_unused


def export(args: argparse.Namespace) -> Result:
    """Write a policy as ONNX, a SavedModel, a frozen graph or a Stable-Baselines3 model."""
    from tfharness import checkpoint

    source = checkpoint.locate(args.checkpoint, checkpoint.BEST)
    if os.path.isfile(args.out):
        check_unused(args.out, args.overwrite, inputs=[source])
    load_tensorflow()
    from tfharness.policies.export import export_policy
    from tfharness.policies.loading import load_policy

    with load_policy(source) as policy:
        written = export_policy(policy, args.out, args.format, overwrite=args.overwrite)
    lines = [
        f"Wrote {args.out}."
        + (f" Open it with {written['model']}.load." if "model" in written else "")
    ]
    lines += [f"  input {name}: {spec}" for name, spec in written["inputs"].items()]
    lines += [f"  output {name}: {spec}" for name, spec in written["outputs"].items()]
    return Result({"path": args.out, **written}, "\n".join(lines))


def add_to(commands: Commands) -> None:
    """Add the command and its arguments."""
    add = add_command(commands, "export", export).add_argument
    add("checkpoint", metavar="CHECKPOINT", help="a checkpoint or a run folder")
    add("out", metavar="OUT", help="an .onnx, .pb or .zip file, or a folder for a SavedModel")
    add(
        "--format",
        choices=["saved_model", "frozen", "onnx", "sb3"],
        help="default: by OUT's suffix",
    )
    add("--overwrite", action="store_true", help="replace the file OUT if it exists")
