"""Silence for native libraries that print straight to the process's file descriptors."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import threading
from typing import Iterator

STDOUT = 1
STDERR = 2
_lock = threading.RLock()


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        if stream is not None:
            with contextlib.suppress(OSError):  # whoever writes to it next will find out
                stream.flush()
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)  # C's buffers would otherwise empty after the redirect


@contextlib.contextmanager
def redirected(source: int, target: int) -> Iterator[None]:
    """Send everything written to the descriptor `source` to `target`."""
    _flush()
    saved = os.dup(source)
    os.dup2(target, source)
    try:
        yield
    finally:
        _flush()
        os.dup2(saved, source)
        os.close(saved)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Drop all output of the process. Keep the block short: other threads are muted too."""
    with _lock, open(os.devnull, "wb") as null:
        with redirected(STDOUT, null.fileno()), redirected(STDERR, null.fileno()):
            yield
