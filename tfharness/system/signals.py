"""Ctrl-C and SIGTERM, held back until a moment when it is safe to stop."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import sys
import threading
import time
from typing import Iterator

from tfharness.system.quiet import STDERR

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
#: Tools such as `timeout` send SIGTERM twice in a row. Within this time, that is one request.
_REPEAT_SECONDS = 1.0
#: A library may swallow an interruption, so it is raised again this often until its block ends.
_RETRY_SECONDS = 3.0


class Interrupted(KeyboardInterrupt):
    """The signal `number` cut the work short. Like Ctrl-C, it passes `except Exception`."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


class Deferral:
    """Inside its block, some signals only set `received`. A second Ctrl-C interrupts at once.

    Args:
        *numbers: The signals.
        notice: A line for standard error, for when a signal has to wait.
    """

    def __init__(self, *numbers: int, notice: str = "") -> None:
        self.received: int | None = None
        self._numbers = numbers
        self._notice = notice
        self._received_at = math.inf
        self._patience = math.inf
        self._timer = contextlib.ExitStack()
        self._process = os.getpid()

    def __enter__(self) -> Deferral:
        numbers = self._numbers if _in_main_thread() else ()
        self._previous = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def __exit__(self, *exc_info: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextlib.contextmanager
    def interruptible(self, patience: float = 0.0) -> Iterator[None]:
        """Raise `Interrupted` in this block if it still runs `patience` seconds after a signal.

        Windows has no timer signal, so there any patience but 0 lasts until a second Ctrl-C.
        """
        try:
            self._patience = patience
            if self.received:
                self._interrupt_in_time()
            yield
        finally:
            self._patience = math.inf
            self._timer.close()

    def _note(self, number: int, frame: object) -> None:
        if os.getpid() != self._process:  # a forked child has nothing of ours to save
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)
        elif self.received is None:
            self.received = number
            self._received_at = time.monotonic()
            if self._notice and self._patience:
                with contextlib.suppress(OSError):  # `print` fails if it interrupts another print
                    os.write(STDERR, f"\n{self._notice}\n".encode())
            self._interrupt_in_time()
        elif number == self.received == signal.SIGINT or (
            self._patience < math.inf and time.monotonic() > self._received_at + _REPEAT_SECONDS
        ):
            self._interrupt()

    def _interrupt_in_time(self) -> None:
        if sys.platform != "win32" and self._patience < math.inf:
            previous = signal.signal(signal.SIGALRM, self._interrupt)
            self._timer.callback(signal.signal, signal.SIGALRM, previous or signal.SIG_DFL)
            self._timer.callback(signal.setitimer, signal.ITIMER_REAL, 0)
            signal.setitimer(signal.ITIMER_REAL, self._patience or _RETRY_SECONDS, _RETRY_SECONDS)
        if not self._patience:
            self._interrupt()

    def _interrupt(self, *handler_arguments: object) -> None:
        raise Interrupted(self.received or signal.SIGINT)


@contextlib.contextmanager
def handlers_kept() -> Iterator[None]:
    """Undo what the block does to Python's handlers of Ctrl-C and SIGTERM."""
    before = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            if callable(handler) and _in_main_thread():
                signal.signal(number, handler)


@contextlib.contextmanager
def stops_blocked() -> Iterator[None]:
    """Block Ctrl-C and SIGTERM in this thread. A process that it starts needs `unblock_stops`."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def unblock_stops() -> None:
    """Let Ctrl-C and SIGTERM through, with any that came while they were blocked."""
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()  # only it may set handlers
