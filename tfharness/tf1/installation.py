"""Preparing a process for a TF 1 program. A library is changed when the program imports it."""

from __future__ import annotations

import importlib.util
import os
import sys
from types import ModuleType

from tfharness.tf1.probe import installation as probe
from tfharness.tf1.probe.hooks import after_import
from tfharness.tf1.probe.settings import VARIABLE, Settings

#: The day of a program that has no history. It is the last of TF 1.15's time, as for `--tf`.
LAST_DAY = "2020-06-01"


def install(settings: Settings) -> None:
    """Put back what the program expects. Call it once, before the program starts."""
    if settings.reference:
        probe.install(settings)
        return
    from tfharness.tf1 import advice, gym, keras
    from tfharness.tf1.libraries import numpy, others, python, scipy

    # TF 1.15 didn't use oneDNN's ops, which round differently and cost small graphs dearly.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    day = settings.day or LAST_DAY
    advice.install()
    python.put_back()
    after_import("numpy", numpy.put_back)
    scipy.put_back()
    others.put_back()
    gym.put_back(day)
    if importlib.util.find_spec("tf_keras") is not None:
        os.environ["TF_USE_LEGACY_KERAS"] = "1"
        keras.put_back(day, settings.keras_2_2)
    after_import("tensorflow", _speed_up)
    probe.install(settings)  # after the others, so that it seeds and records what they put back
    after_import("tensorflow", _put_back_tensorflow)


def _speed_up(tf: ModuleType) -> None:
    from tfharness.tf1.tensorflow import sessions

    sessions.speed_up()


def _put_back_tensorflow(tf: ModuleType) -> None:
    if not tf.__version__.startswith("1."):
        from tfharness.tf1.tensorflow import module

        module.install(tf)


def install_in_this_process(seed: int | None) -> None:
    """Do the same from inside a running Python, such as a notebook's."""
    from tfharness.errors import HarnessError
    from tfharness.tf1 import launch

    if VARIABLE in os.environ:
        return  # it has been done, by an earlier call or by `tfharness run`
    loaded = [name for name in ("tensorflow", "keras", "tf_keras", "gym") if name in sys.modules]
    if loaded:
        raise HarnessError(
            f"It is too late for tfharness.tf1.install(): {loaded[0]} is imported already. "
            "Restart the kernel, and call it before anything else."
        )
    settings = Settings(seed=seed)
    os.environ.update(launch.environment_for(os.environ, settings))  # for child processes
    install(settings)
