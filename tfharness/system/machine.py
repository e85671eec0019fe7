"""How much of the machine this process may use."""

from __future__ import annotations

import contextlib
from pathlib import Path

import psutil

from tfharness.errors import ConfigError

_CGROUP = Path("/sys/fs/cgroup")
#: In each version of cgroups, the files of the limit, of the usage, and of what the usage is.
_MEMORY_FILES = (
    ("memory.max", "memory.current", "memory.stat"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.stat"),
)
#: The kernel counts cached files as used, but drops them when it needs the room.
_FILE_CACHE = ("active_file", "inactive_file")


def available_bytes() -> int:
    """Return the free memory. In a container, that is at most what is left of its limit."""
    free = int(psutil.virtual_memory().available)
    for names in _MEMORY_FILES:
        with contextlib.suppress(OSError, ValueError):  # no such container, or its limit is "max"
            limit, usage, statistics = ((_CGROUP / name).read_text() for name in names)
            parts = dict(line.split() for line in statistics.splitlines())
            cached = sum(int(parts.get(name, 0)) for name in _FILE_CACHE)
            free = min(free, max(int(limit) - int(usage) + cached, 0))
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
    import joblib  # it is slow to import, and workers never ask

    return int(joblib.cpu_count())
