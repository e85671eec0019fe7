"""`tfharness check`."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from tfharness.cli.command import FAILED, Commands, Result, add_command


def check(args: argparse.Namespace) -> Result:
    """List the names that a TF 1 program won't find under `run`, and exit with 1 if any."""
    from tfharness.tf1.check import check as find_missing

    missing, files = find_missing(Path(args.path), args.variables)
    lines = []
    for one in missing:
        cell = f", cell {one.cell}" if one.cell else ""
        lines.append(f"{one.file}{cell}:{one.line}: {one.name}\n    {one.cure}")
    lines.append(f"Files read: {files}. Missing names: {len({one.name for one in missing})}.")
    data = {"ok": not missing, "files": files, "missing": [one._asdict() for one in missing]}
    return Result(data, "\n".join(lines), FAILED if missing else 0)


def add_to(commands: Commands) -> None:
    """Add the command and its arguments."""
    parser = add_command(commands, "check", check)
    parser.set_defaults(variables=dict(os.environ))
    parser.add_argument("path", metavar="PATH", help="a script, a notebook or a folder")
