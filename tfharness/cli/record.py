"""`tfharness record`."""

from __future__ import annotations

import argparse
from typing import Any

from tfharness.cli.common import (
    Result,
    add_command,
    load_tensorflow,
)


def record(args: argparse.Namespace) -> Result:
    """Run a fixed workload and store its tensors, for `diff`."""
    load_tensorflow()
    from tfharness.diagnostics.workload import record_workload

    recording = record_workload()
    recording.save(args.file)
    data = {"path": args.file, "tensors": len(recording.tensors), "versions": recording.versions}
    return Result(data, f"Wrote {len(recording.tensors)} tensors to {args.file}.")


def add_to(commands: Any) -> None:
    """Add the command and its arguments."""
    add_command(commands, "record", record).add_argument("file", metavar="FILE")
