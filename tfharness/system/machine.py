"""How much of the machine this process may use."""

from __future__ import annotations

import contextlib
import math
import os
from pathlib import Path

import psutil

from tfharness.errors import ConfigError

_CGROUP = Path("/sys/fs/cgroup")


def available_bytes() -> int:
    """Return the free memory, within a container's limit if there is one."""
    free = int(psutil.virtual_memory().available)
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            free = min(free, int((_CGROUP / name).read_text()))
    return free


def require_memory(needed: int, what: str, cure: str) -> None:
    """Raise ConfigError, ending in `cure`, if `what` needs more bytes than are free."""
    free = available_bytes()
    if needed > free:
        raise ConfigError(
            f"{what} needs {needed / 1e9:,.1f} GB of memory, but {free / 1e9:,.1f} GB is free. "
            f"{cure}"
        )


def usable_cores() -> int:
    """Count the cores that this process may run on, within a container's quota if it has one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, (_CGROUP / "cpu.max").read_text().split())
        cores = min(cores or 1, math.ceil(quota / period))
    return cores or 1
