"""Ctrl-C and SIGTERM, held back until a moment when it is safe to stop."""

from __future__ import annotations

import contextlib
import signal
import threading
from typing import Iterator


class Deferral:
    """Inside its block, these signals only set `received`. A second Ctrl-C interrupts at once."""

    def __init__(self, *numbers: int) -> None:
        self.received: int | None = None
        self._numbers = numbers
        self._at_once = False

    def __enter__(self) -> Deferral:
        in_main = threading.current_thread() is threading.main_thread()  # only it gets signals
        self._previous = {n: signal.signal(n, self._note) for n in self._numbers if in_main}
        return self

    def __exit__(self, *exc_info: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextlib.contextmanager
    def abandonable(self) -> Iterator[None]:
        """Let a signal cut this block short. The code after it still runs."""
        self._at_once = True
        try:
            with contextlib.suppress(KeyboardInterrupt):
                yield
        finally:
            self._at_once = False

    def _note(self, number: int, frame: object) -> None:
        second_ctrl_c = number == self.received == signal.SIGINT
        self.received = number
        if second_ctrl_c or self._at_once:
            raise KeyboardInterrupt
