"""`tfharness compare`."""

from __future__ import annotations

import argparse

from tfharness.cli import program_arguments
from tfharness.cli.arguments import count
from tfharness.cli.command import FAILED, Commands, Result, add_command
from tfharness.errors import check_integer, check_number
from tfharness.tf1.probe.settings import Settings


def compare(args: argparse.Namespace) -> Result:
    """Run a program on the TensorFlow of its day and here, and exit with 1 unless they agree."""
    from tfharness.recording import UPDATE_TOLERANCE
    from tfharness.reference import comparison

    program = program_arguments.read_program(args, "compare")
    settings = Settings(seed=args.seed, runs=check_integer("--runs", args.runs, 1))
    tolerance = UPDATE_TOLERANCE if args.tolerance is None else args.tolerance
    check_number("--tolerance", tolerance, 0)
    stack = program_arguments.load_stack(args, program)
    verdict = comparison.compare(program, stack, args.variables, settings, tolerance)
    data = verdict.to_dict()
    return Result(data, str(verdict), 0 if data["ok"] else FAILED)


def add_to(commands: Commands) -> None:
    """Add the command and its arguments."""
    parser = add_command(commands, "compare", compare)
    parser.usage = "%(prog)s [OPTIONS] (SCRIPT | NOTEBOOK | -m MODULE) [ARGS ...]"
    program_arguments.add_stack(parser, "1.15")
    add = parser.add_argument
    add("--runs", type=count, default=100, metavar="N", help="stop after these; default: 100")
    add("--seed", type=program_arguments.seed, default=0, metavar="N", help="default: 0")
    add("--tolerance", type=float, metavar="T", help="default: 1e-4")
    program_arguments.add_program(parser)
