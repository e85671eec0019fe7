"""Messages for the user, and data for other programs."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from typing import TextIO


def say(message: str) -> None:
    """Print a line on standard error. If that is closed or full, the work goes on without it."""
    with contextlib.suppress(OSError):
        write(sys.stderr, f"{message}\n")


def write(stream: TextIO | None, text: str) -> None:
    """Write to a standard stream and flush it. Characters that it can't encode are escaped.

    Raises:
        OSError: The stream is full, or its reader has gone. It drops all text from then on, so
            that Python doesn't fail on it again at exit.
    """
    if stream is None:
        return
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError:
        with open(os.devnull, "wb") as null:
            os.dup2(null.fileno(), stream.fileno())
        raise


def open_standard_streams() -> None:
    """Put the null device in place of any standard stream that the process was started without.

    Otherwise the next file to be opened takes the stream's number, and gets what is printed.
    """
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            null = open(os.devnull, "r+")  # noqa: SIM115 - it stays open for good
            os.dup2(null.fileno(), descriptor)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, null)


def to_json(data: object) -> str:
    """Return valid JSON on one line. JSON has no NaN or infinity, so they become null."""
    return json.dumps(json.loads(json.dumps(data), parse_constant=lambda name: None))
