"""Messages for the user, and data for other programs."""

from __future__ import annotations

import json
import sys


def say(message: str) -> None:
    """Print a line on standard error, which leaves standard output to the result."""
    print(message, file=sys.stderr, flush=True)


def to_json(data: object) -> str:
    """Return valid JSON on one line. JSON has no NaN or infinity, so they become null."""
    return json.dumps(json.loads(json.dumps(data), parse_constant=lambda name: None))
