"""Starting the program in a Python of its own."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path
from typing import Mapping, NoReturn, Sequence

from tfharness.tf1.probe.settings import VARIABLE, Settings

_STARTUP = Path(__file__).absolute().parent / "startup"


def environment_for(base: Mapping[str, str], settings: Settings) -> dict[str, str]:
    """The variables in `base`, with those that make a Python follow `settings`."""
    environment = {**base, VARIABLE: settings._replace(python=sys.executable).encode()}
    folders = [str(_STARTUP), environment.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    if settings.seed is not None:
        environment.setdefault("PYTHONHASHSEED", str(settings.seed))
    return environment


def become(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """Replace this process with `command`, which so gets its signals and its streams."""
    os.execve(command[0], list(command), environment)


def call(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Run `command` as a child, and return its exit status as a shell would."""
    with subprocess.Popen(command, env=environment) as child:
        try:
            status = child.wait()
        except KeyboardInterrupt:  # the console has sent it to the program too
            status = child.wait()
    return status if status >= 0 else 128 - status
