"""The `deepmimic` command. Handlers import what they need, so `--help` answers at once."""

from __future__ import annotations

import sys
from typing import Sequence

from deepmimic.cli import character, evaluate, list_, motion, run, train
from tfharness import __version__
from tfharness.toolkit import Parser, execute


def build_parser() -> Parser:
    """The parser of every command."""
    parser = Parser(
        prog="deepmimic",
        description="Run and train DeepMimic characters.",
        epilog="pybullet's way works too: deepmimic --arg_file FILE [--key value ...]",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for command in (list_, run, evaluate, train, motion, character):
        command.add_to(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default the process's own, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    parser = build_parser()

    def parse() -> object:
        if not any(word.partition("=")[0] == "--arg_file" for word in words):
            return parser.parse_args(words)
        from deepmimic.cli.arg_files import translate

        return translate(words, parser)

    return execute(parse, parser)
