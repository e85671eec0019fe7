"""The arguments of the commands that take a user's program."""

from __future__ import annotations

import argparse
import datetime
import os
from typing import TYPE_CHECKING

from tfharness.cli.arguments import count
from tfharness.errors import ConfigError
from tfharness.tf1.program import Program

if TYPE_CHECKING:
    from tfharness.reference.stack import Stack

_MAX_SEED = 2**32 - 1  # NumPy's


def add_program(parser: argparse.ArgumentParser) -> None:
    """Add the program, with everything after it as its own arguments."""
    # The variables are copied now, before commands add their own settings to them.
    parser.set_defaults(variables=dict(os.environ))
    add = parser.add_argument
    add("-m", dest="module", action="store_true", help="run a module, as `python -m` does")
    add("program", nargs=argparse.REMAINDER, metavar="SCRIPT ARGS", help="passed on as they are")


def add_stack(parser: argparse.ArgumentParser, default: str | None) -> None:
    """Add the flags that choose a reference stack."""
    add = parser.add_argument
    what = f"default: {default}" if default else "such as 1.15"
    add("--tf", default=default, metavar="VERSION", help=f"the real TensorFlow to use; {what}")
    add("--date", type=_day, metavar="DAY", help="the program's day; default: its last commit's")
    add(
        "--with",
        dest="extras",
        action="append",
        default=[],
        metavar="PACKAGE",
        help="install this beside that TensorFlow too; may be repeated",
    )


def read_program(args: argparse.Namespace, command: str) -> Program:
    """The program that `add_program` took."""
    words = args.program[1:] if args.program[:1] == ["--"] else args.program
    if not words:
        raise ConfigError(
            f"Name the program: `tfharness {command} SCRIPT` or `tfharness {command} -m MODULE`."
        )
    return Program(words, args.module)


def load_stack(args: argparse.Namespace, program: Program) -> Stack:
    """The stack that the flags of `add_stack` ask for. It is built if need be."""
    from tfharness.reference.stack import Stack

    return Stack(program, args.tf, args.date, args.extras)


def seed(text: str) -> int:
    """Read a seed that every library takes."""
    if count(text) > _MAX_SEED:
        raise argparse.ArgumentTypeError(f"must be at most {_MAX_SEED}")
    return count(text)


def _day(text: str) -> datetime.date:
    try:
        return datetime.datetime.strptime(text, "%Y-%m-%d").date()
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} isn't a day such as 2019-11-01") from None
