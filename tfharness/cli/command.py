"""What a command is made of: a parser, a handler and a result."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any, Callable, Mapping, NamedTuple, NoReturn

#: Exit statuses. A command that a signal stops exits with `SIGNALLED` plus the signal's number.
FAILED = 1
BAD_INPUT = 2
SIGNALLED = 128


class Result(NamedTuple):
    """What a command has to say.

    Attributes:
        data: What is printed with --json.
        text: What is printed without it.
        status: The exit status.
    """

    data: Mapping[str, object]
    text: str
    status: int = 0


class Parser(argparse.ArgumentParser):
    """A parser whose errors take one line, and whose flags must be spelled out."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **{"allow_abbrev": False, **options})

    def error(self, message: str) -> NoReturn:
        """Print the message, and exit with the status for bad input."""
        self.exit(BAD_INPUT, f"error: {message}. See `{self.prog} --help`.\n")


#: What `Parser.add_subparsers` returns.
if TYPE_CHECKING:
    Commands = argparse._SubParsersAction[Parser]
else:
    Commands = argparse._SubParsersAction
Handler = Callable[[argparse.Namespace], Result]


def add_command(commands: Commands, name: str, handler: Handler) -> Parser:
    """Add a command that takes --json. The first line of the handler's docstring is its help."""
    summary = (handler.__doc__ or "").partition("\n")[0]
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object and nothing else"
    )
    parser.set_defaults(handler=handler)
    return parser
