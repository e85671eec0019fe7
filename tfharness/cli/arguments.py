"""Reading the kinds of argument that several commands take."""

from __future__ import annotations

import argparse
import ast
import contextlib
import json
import os
import sys
from typing import Sequence

from tfharness.errors import ConfigError

_FACTORS = {"k": 10**3, "m": 10**6}


def count(text: str) -> int:
    """Read a whole number that may be written as 800000, 800_000, 8e5 or 0.8M."""
    with contextlib.suppress(ValueError, OverflowError):
        if text.isdigit():
            return int(text)  # a float would round a long one
        factor = _FACTORS.get(text[-1:].lower())
        number = round(float(text[:-1]) * factor if factor else float(text), 3)
        if number >= 0 and number == int(number):
            return int(number)
    raise argparse.ArgumentTypeError(f"{text!r} isn't a whole number of 0 or more")


def assignments(flag: str, words: Sequence[str]) -> dict[str, str]:
    """Split the NAME=VALUE words that were given to `flag`."""
    values = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not (name and equals):
            raise ConfigError(f"{flag} takes NAME=VALUE, not {word!r}.")
        values[name] = text
    return values


def add_env_arguments(parser: argparse.ArgumentParser, flag: str, purpose: str) -> None:
    """Add a flag whose words `env_arguments` reads."""
    parser.add_argument(
        flag, action="append", default=[], metavar="KEY=VALUE", help=f"{purpose}; may be repeated"
    )


def env_arguments(flag: str, words: Sequence[str]) -> dict[str, object]:
    """Read KEY=VALUE words. A value is a Python literal or JSON if it can be, and else text."""
    return {name: _literal(text) for name, text in assignments(flag, words).items()}


def _literal(text: str) -> object:
    if text in ("inf", "-inf"):
        return float(text)
    for read in (ast.literal_eval, json.loads):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return read(text)
    return text


def importable(env: str) -> str:
    """Return `env`, and let `module:function` find its module in the current folder."""
    if not env:
        raise ConfigError("The environment's id is empty.")
    if ":" in env:
        sys.path.append(os.getcwd())
    return env
