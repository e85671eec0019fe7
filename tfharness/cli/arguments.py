"""Reading the kinds of argument that several commands take."""

from __future__ import annotations

import argparse
import ast
import contextlib
import json
import math
import os
import sys
from typing import Any, Sequence

from tfharness.errors import ConfigError

_FACTORS = {"k": 10**3, "m": 10**6}
_WORDS = {"true": True, "false": False, "none": None, "inf": math.inf, "-inf": -math.inf}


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


def add_env_arguments(parser: argparse.ArgumentParser, flag: str, purpose: str) -> None:
    """Add a flag whose words `assignments` reads."""
    parser.add_argument(
        flag, action="append", default=[], metavar="KEY=VALUE", help=f"{purpose}; may be repeated"
    )


def assignments(flag: str, words: Sequence[str]) -> dict[str, Any]:
    """Read NAME=VALUE words. A value is a Python literal or JSON if it can be, and else text."""
    values = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not (name and equals):
            raise ConfigError(f"{flag} takes NAME=VALUE, not {word!r}.")
        values[name] = _literal(text)
    return values


def _literal(text: str) -> object:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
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
