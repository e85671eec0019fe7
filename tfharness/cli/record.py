"""`tfharness record`."""

from __future__ import annotations

import argparse

from tfharness.cli.command import Commands, Result, add_command
from tfharness.cli.startup import load_tensorflow
from tfharness.system.files import check_output


def record(args: argparse.Namespace) -> Result:
    """Run a fixed workload and store its tensors, for `diff`."""
    from tfharness.recording import Recording

    check_output(args.file, "a recording", Recording.load)
    load_tensorflow()
    from tfharness.diagnostics.workload import record_workload

    recording = record_workload()
    recording.save(args.file)
    data = {"path": args.file, "tensors": len(recording.tensors), "versions": recording.versions}
    return Result(data, f"Wrote {len(recording.tensors)} tensors to {args.file}.")


def add_to(commands: Commands) -> None:
    """Add the command and its arguments."""
    add = add_command(commands, "record", record).add_argument
    add("file", metavar="FILE", help="where to write the recording")
