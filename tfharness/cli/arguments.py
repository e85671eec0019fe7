"""Arguments that several commands take."""

from __future__ import annotations

import os
import sys

from tfharness.errors import ConfigError


def importable(env: str) -> str:
    """`module:function` should find a module in the current folder, as `python -m` would."""
    if not env:
        raise ConfigError("The environment's id is empty.")
    if ":" in env:
        sys.path.append(os.getcwd())
    return env
