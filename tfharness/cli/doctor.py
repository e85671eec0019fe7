"""`tfharness doctor`."""

from __future__ import annotations

import argparse
from typing import Any

from tfharness.cli.common import (
    FAILED,
    Result,
    add_command,
)


def doctor(args: argparse.Namespace) -> Result:
    """Check this install, and say how to cure it."""
    from tfharness.diagnostics.doctor import examine, format_report

    report = examine()
    return Result(report, format_report(report), 0 if report["ok"] else FAILED)


def add_to(commands: Any) -> None:
    """Add the command and its arguments."""
    add_command(commands, "doctor", doctor)
