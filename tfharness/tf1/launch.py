"""Starting the program in a Python of its own."""

from __future__ import annotations

import importlib.util
import os
import subprocess
import sys
from pathlib import Path
from typing import Mapping, NoReturn, Sequence

#: The environment variables that carry `--seed` and `--record` to the program's process.
SEED_VARIABLE = "TFHARNESS_RUN_SEED"
RECORD_VARIABLE = "TFHARNESS_RUN_RECORD"
_STARTUP = Path(__file__).absolute().parent / "startup"


def environment_for(
    base: Mapping[str, str], seed: int | None, record: str | None
) -> dict[str, str]:
    """The variables in `base`, with those that make a Python behave as a TF 1 program expects."""
    environment = dict(base)
    folders = [str(_STARTUP), environment.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    if importlib.util.find_spec("tf_keras") is not None:
        environment["TF_USE_LEGACY_KERAS"] = "1"
    if seed is not None:
        environment[SEED_VARIABLE] = str(seed)
        environment.setdefault("PYTHONHASHSEED", str(seed))
    if record is not None:
        environment[RECORD_VARIABLE] = os.path.abspath(record)
    return environment


def become_python(arguments: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """Replace this process with `python ARGUMENTS`, which so gets its signals and its streams."""
    os.execve(sys.executable, [sys.executable, *arguments], environment)


def call_python(arguments: Sequence[str], environment: Mapping[str, str]) -> int:
    """Run `python ARGUMENTS` as a child, and return its exit status as a shell would."""
    with subprocess.Popen([sys.executable, *arguments], env=environment) as child:
        try:
            status = child.wait()
        except KeyboardInterrupt:  # the console has sent it to the program too
            status = child.wait()
    return status if status >= 0 else 128 - status
