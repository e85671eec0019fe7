"""`tfharness doctor`."""

from __future__ import annotations

import argparse

from tfharness.cli.command import FAILED, Commands, Result, add_command


def doctor(args: argparse.Namespace) -> Result:
    """Check this install, and say how to cure it."""
    from tfharness.diagnostics.doctor import examine, format_report

    report = examine()
    return Result(report, format_report(report), 0 if report["ok"] else FAILED)


def add_to(commands: Commands) -> None:
    """Add the command and its arguments."""
    add_command(commands, "doctor", doctor)
