"""Starting the probe."""

from __future__ import annotations

import os
import signal

from tfharness.tf1.probe import mpi, screen, stacks
from tfharness.tf1.probe.hooks import after_import
from tfharness.tf1.probe.recorder import Recorder
from tfharness.tf1.probe.seeds import Seeds, seed_graphs, seed_libraries
from tfharness.tf1.probe.settings import VARIABLE, Settings


def install(settings: Settings) -> None:
    """Seed and record as `settings` ask. Call it once, before the program starts."""
    seeds = None if settings.seed is None else Seeds(settings.seed)
    if seeds is not None:
        seed_libraries(seeds)
    # An old environment keeps its own numbers, unless a seed asks for those of every stack.
    if seeds is not None or not settings.reference:
        after_import("tensorflow", lambda tf: seed_graphs(seeds))
    if settings.record or settings.trace or not settings.reference:
        after_import("tensorflow", stacks.hold_code)
    if settings.record or settings.trace:
        # Child processes must not write to the same file.
        os.environ[VARIABLE] = settings._replace(record=None, trace=None).encode()
        recorder = Recorder(settings)
        after_import("tensorflow", lambda tf: recorder.watch_sessions())
    if settings.stand_in_for_mpi or not settings.reference:
        mpi.install()
    if screen.is_missing():
        after_import("gym.core", screen.skip_windows)
        after_import("matplotlib", screen.skip_plot_windows)
        for package in ("gym.monitoring", "gym.wrappers.monitoring") if settings.reference else ():
            after_import(f"{package}.video_recorder", screen.skip_videos)
    if os.getpid() == 1:
        # A container's first process ignores any signal that it has no handler for.
        signal.signal(signal.SIGTERM, lambda number, frame: os._exit(128 + number))
