"""The `tfharness` command. Handlers import what they need, so `--help` and `doctor` need little."""

from __future__ import annotations

from typing import Sequence

from tfharness import __version__
from tfharness.cli import (
    cache,
    check,
    compare,
    diff,
    doctor,
    eval,
    export,
    import_,
    inspect,
    pin,
    plot,
    record,
    run,
    train,
)
from tfharness.cli.command import Parser
from tfharness.cli.execution import execute


def build_parser() -> Parser:
    """Return the parser of every command."""
    parser = Parser(
        prog="tfharness", description="Graph-mode reinforcement learning on TF 1.15 and TF 2."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for_programs = (run, check, compare, pin, cache)
    for_policies = (import_, train, eval, inspect, plot, export)
    for command in (*for_programs, *for_policies, doctor, record, diff):
        command.add_to(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default the process's own, and return the exit status."""
    parser = build_parser()
    return execute(lambda: parser.parse_args(argv), parser)
