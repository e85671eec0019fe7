"""`tfharness pin`."""

from __future__ import annotations

import argparse
from pathlib import Path

from tfharness.cli import program_arguments
from tfharness.cli.command import Commands, Result, add_command
from tfharness.errors import ConfigError
from tfharness.tf1.program import Program


def pin(args: argparse.Namespace) -> Result:
    """Write the exact requirements and a Dockerfile for the environment of `run --tf`."""
    from tfharness.reference import pinning

    if not args.out:
        raise ConfigError("The name of the folder to write is empty.")
    program = Program(args.program, args.module)
    pinning.check_folder(Path(args.out))
    stack = program_arguments.load_stack(args, program)
    paths = list(map(str, pinning.write(stack, Path(args.out))))
    data = {
        "paths": paths,
        "python": stack.environment.python_version,
        "day": str(stack.plan.day),
        "requirements": stack.environment.requirements,
    }
    return Result(data, f"Wrote {' and '.join(paths)}.")


def add_to(commands: Commands) -> None:
    """Add the command and its arguments."""
    parser = add_command(commands, "pin", pin)
    program_arguments.add_stack(parser, "1.15")
    add = parser.add_argument
    add("-m", dest="module", action="store_true", help="the program is a module")
    # An argument such as a gym's id can call for a package, as it does for `run --tf`.
    what = "a script or a notebook; to give it arguments, put `--` before it"
    add("program", nargs="+", metavar="SCRIPT", help=what)
    add("--out", required=True, metavar="DIR", help="where to write the two files")
