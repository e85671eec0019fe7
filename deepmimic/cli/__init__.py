"""The `deepmimic` command. Handlers import what they need, so `--help` answers at once."""

from __future__ import annotations

import sys
from typing import Sequence

from deepmimic.cli import motion, skills
from tfharness import __version__
from tfharness.toolkit import Parser, execute


def build_parser() -> Parser:
    parser = Parser(
        prog="deepmimic",
        description="Run and train the DeepMimic humanoid.",
        epilog="pybullet's way works too: deepmimic --arg_file FILE [--key value ...]",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    skills.add_commands(commands)
    motion.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words, parser = list(sys.argv[1:] if argv is None else argv), build_parser()

    def parse() -> object:
        if not any(word.partition("=")[0] == "--arg_file" for word in words):
            return parser.parse_args(words)
        from deepmimic.cli.arg_files import translate

        return translate(words, parser)

    return execute(parse, parser)
