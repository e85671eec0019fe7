"""`tfharness run`."""

from __future__ import annotations

import argparse
import os
import sys

from tfharness.cli import program_arguments
from tfharness.cli.command import Commands, Result
from tfharness.errors import ConfigError
from tfharness.system.files import check_output
from tfharness.tf1 import launch
from tfharness.tf1.probe.settings import Settings

_SUMMARY = "Run an unchanged TF 1 program, on this TensorFlow or on the one of its day."


def run(args: argparse.Namespace) -> Result:
    """Start the program. From a command line, this process becomes it and never returns."""
    program = program_arguments.read_program(args, "run")
    if args.extras and args.tf is None:
        raise ConfigError("--with needs --tf. Without that, install the package with pip.")
    if args.record is not None:
        from tfharness.recording import Recording

        inputs = [program.name, *program.arguments]
        check_output(args.record, "a recording", Recording.load, inputs=inputs)

    settings = Settings(args.seed, args.record and os.path.abspath(args.record))
    if args.tf is None:
        from tfharness.reference.plan import needs_keras_2_2

        day = args.date or program.day()
        python = sys.executable
        settings = settings._replace(
            day=str(day) if day else None, keras_2_2=needs_keras_2_2(program)
        )
        variables = launch.environment_for(args.variables, settings)
    else:
        stack = program_arguments.load_stack(args, program)
        python = str(stack.environment.python)
        variables = stack.variables(args.variables, settings)
    command = [python, *program.python_arguments()]
    # Windows can't replace a process, and a program that calls `main` wants its own back.
    if os.name == "posix" and sys.argv[1:2] == ["run"]:
        launch.become(command, variables)
    return Result({}, "", launch.call(command, variables))


def add_to(commands: Commands) -> None:
    """Add the command and its arguments. It has no --json, since the output is the program's."""
    parser = commands.add_parser(
        "run",
        help=_SUMMARY,
        description=_SUMMARY,
        usage="%(prog)s [OPTIONS] (SCRIPT | NOTEBOOK | -m MODULE) [ARGS ...]",
    )
    parser.set_defaults(handler=run, json=False)
    program_arguments.add_stack(parser, None)
    add = parser.add_argument
    seed = program_arguments.seed
    add("--seed", type=seed, metavar="N", help="seed TensorFlow, NumPy, random and gym")
    add("--record", metavar="FILE", help="keep what each session.run returns, for `tfharness diff`")
    program_arguments.add_program(parser)
