"""`tfharness run`."""

from __future__ import annotations

import argparse
import os
import sys

from tfharness.cli.arguments import count
from tfharness.cli.command import Commands, Result
from tfharness.errors import ConfigError, FileError, check_integer
from tfharness.system.files import check_output
from tfharness.tf1 import launch

_SUMMARY = "Run an unchanged TF 1 program on this TensorFlow."
_MAX_SEED = 2**32 - 1  # NumPy's


def run(args: argparse.Namespace) -> Result:
    """Start the program. From a command line, this process becomes it and never returns."""
    program = args.program[1:] if args.program[:1] == ["--"] else args.program
    if not program:
        raise ConfigError("Name the program: `tfharness run SCRIPT` or `tfharness run -m MODULE`.")
    if not args.module and not os.path.exists(program[0]):
        raise FileError(
            f"There is no script {program[0]}. To run a module, put -m before its name."
        )
    if args.seed is not None:
        check_integer("--seed", args.seed, 0, _MAX_SEED)
    if args.record is not None:
        from tfharness.recording import Recording

        check_output(args.record, "a recording", Recording.load, inputs=program)

    arguments = ["-m" if args.module else "--", *program]
    environment = launch.environment_for(args.environment, args.seed, args.record)
    # Windows can't replace a process, and a program that calls `main` wants its own back.
    if os.name == "posix" and sys.argv[1:2] == ["run"]:
        launch.become_python(arguments, environment)
    return Result({}, "", launch.call_python(arguments, environment))


def add_to(commands: Commands) -> None:
    """Add the command and its arguments. It has no --json, since the output is the program's."""
    parser = commands.add_parser(
        "run",
        help=_SUMMARY,
        description=_SUMMARY,
        usage="%(prog)s [--seed N] [--record FILE] (SCRIPT | -m MODULE) [ARGS ...]",
    )
    # The environment is copied now, before commands add their own settings to it.
    parser.set_defaults(handler=run, json=False, environment=dict(os.environ))
    add = parser.add_argument
    add("--seed", type=count, metavar="N", help="seed TensorFlow, NumPy, random and gym")
    add("--record", metavar="FILE", help="keep what each session.run returns, for `tfharness diff`")
    add("-m", dest="module", action="store_true", help="run a module, as `python -m` does")
    add("program", nargs=argparse.REMAINDER, metavar="SCRIPT ARGS", help="passed on as they are")
