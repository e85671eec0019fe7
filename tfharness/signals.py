"""Ctrl-C and SIGTERM, held back until a moment when it is safe to stop."""

from __future__ import annotations

import contextlib
import signal
import threading
from typing import Any, Iterator


@contextlib.contextmanager
def deferred(*numbers: int) -> Iterator[list[int]]:
    """Yield a list that collects these signals. A second Ctrl-C interrupts at once."""
    received: list[int] = []

    def note(number: int, frame: Any) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    in_main = threading.current_thread() is threading.main_thread()  # only it gets signals
    previous = {number: signal.signal(number, note) for number in numbers if in_main}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
