"""What the benchmarks share: interleaved timing, and a way into pybullet's own DeepMimic."""

import json
import os
import subprocess
import sys
import time
import types
from pathlib import Path
from typing import Any, Callable, Dict, Mapping

import numpy as np


def interleaved(
    calls: Mapping[str, Callable[[], Any]], rounds: int, prepare: Callable[[], Any] = lambda: None
) -> Dict[str, float]:
    """The median seconds of each call. Taking turns spreads a machine's drift over all of them."""
    seconds = np.empty((rounds, len(calls)))
    for row in seconds:
        for column, call in enumerate(calls.values()):
            prepare()
            started = time.perf_counter()
            call()
            row[column] = time.perf_counter() - started
    return dict(zip(calls, np.median(seconds, axis=0)))


def child_environment() -> Dict[str, str]:
    # Importing TF 2 sets this, and it would make a child's TF 1 behave like TF 2.
    return {name: value for name, value in os.environ.items() if name != "TF2_BEHAVIOR"}


def ask_child(python: str, *words: object) -> Any:
    """The JSON on the last line that another Python prints."""
    command = [python, *map(str, words)]
    child = subprocess.run(command, capture_output=True, text=True, env=child_environment())
    if child.returncode:
        sys.exit(f"{child.stderr[-2000:]}\n{words} ended with status {child.returncode}.")
    return json.loads(child.stdout.splitlines()[-1])


def open_pybullet_envs() -> None:
    """Make `pybullet_envs` importable without its `__init__`, which fails under gym 0.26."""
    import pybullet_data

    package = types.ModuleType("pybullet_envs")
    package.__path__ = [str(Path(pybullet_data.getDataPath()).parent / "pybullet_envs")]
    sys.modules.setdefault("pybullet_envs", package)


def pybullet_env(skill: str) -> Any:
    open_pybullet_envs()
    import pybullet_data
    from pybullet_envs.deep_mimic.env.pybullet_deep_mimic_env import PyBulletDeepMimicEnv
    from pybullet_utils.arg_parser import ArgParser

    arguments = ArgParser()
    arguments.load_file(f"{pybullet_data.getDataPath()}/args/run_humanoid3d_{skill}_args.txt")
    return PyBulletDeepMimicEnv(arguments)
