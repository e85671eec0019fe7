"""Preparing a process for a TF 1 program. A library is changed when the program imports it."""

from __future__ import annotations

import functools
import os
import signal
from types import ModuleType

from wrapt import register_post_import_hook as after_import

from tfharness.tf1 import advice, gym_names, mpi, numpy_aliases, python_names, seeds
from tfharness.tf1.launch import RECORD_VARIABLE, SEED_VARIABLE
from tfharness.tf1.recorder import Recorder


def install() -> None:
    """Put back what the program expects. Call it once, before the program starts."""
    seed = int(os.environ[SEED_VARIABLE]) if SEED_VARIABLE in os.environ else None
    # Taking the variable away keeps child processes from writing to the same file.
    record = os.environ.pop(RECORD_VARIABLE, None)
    recorder = None if record is None else Recorder(record)

    advice.install()
    python_names.put_back()
    mpi.install()
    after_import(numpy_aliases.put_back, "numpy")
    after_import(gym_names.put_back_log_level, "gym.logger")
    after_import(gym_names.put_back_pickling, "gym.utils.seeding")
    after_import(functools.partial(_prepare_tensorflow, seed, recorder), "tensorflow")
    if seed is not None:
        seeds.seed_libraries(seed)
    if os.getpid() == 1:
        # A container's first process ignores any signal that it has no handler for.
        signal.signal(signal.SIGTERM, lambda number, frame: os._exit(128 + number))


def _prepare_tensorflow(seed: int | None, recorder: Recorder | None, tf: ModuleType) -> None:
    seeds.seed_graphs(tf, seed)
    if recorder is not None:
        recorder.watch_sessions()
    if not tf.__version__.startswith("1."):
        from tfharness.tf1 import tensorflow_module

        tensorflow_module.install(tf)
