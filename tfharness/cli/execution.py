"""Running a command: clean output, short errors, a prompt stop and an exit status."""

from __future__ import annotations

import argparse
import contextlib
import errno
import os
import signal
import sys
import warnings
from typing import Any, Callable, Iterator

from tfharness.cli.command import BAD_INPUT, FAILED, SIGNALLED
from tfharness.errors import HarnessError, HarnessWarning, NonFiniteError, WorkerError
from tfharness.system import output
from tfharness.system.output import say
from tfharness.system.quiet import STDERR, STDOUT, redirected
from tfharness.system.signals import Deferral, Interrupted


def execute(parse: Callable[[], Any], parser: argparse.ArgumentParser) -> int:
    """Run the command whose arguments `parse` returns, and return the exit status.

    SIGTERM interrupts it as Ctrl-C does. So partial files are removed on the way out, and it stops
    even as a container's process 1, which gets no signal that it has no handler for.
    """
    # NumPy's matrices are small here, and its idle threads would spin on the workers' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    output.open_standard_streams()
    stop = Deferral(signal.SIGTERM)  # Ctrl-C stays Python's own, which a command may catch
    try:
        with stop, stop.interruptible():
            text, status = _handle(parse, parser)
            return _print(text) or status
    except Interrupted as interruption:
        return SIGNALLED + interruption.number
    except (Exception, KeyboardInterrupt) as error:
        if stop.received or isinstance(error, KeyboardInterrupt):
            # A library may turn an interruption into an error of its own.
            return SIGNALLED + (stop.received or signal.SIGINT)
        return _report(error)


def _handle(parse: Callable[[], Any], parser: argparse.ArgumentParser) -> tuple[str, int]:
    """Return the text for standard output, and the exit status."""
    with _only_our_warnings():
        try:
            args = parse()
        except SystemExit as finish:  # after --help, --version or a mistake
            return "", int(finish.code or 0)
        if not hasattr(args, "handler"):
            return parser.format_help().rstrip(), BAD_INPUT
        if not args.json:
            result = args.handler(args)
            return result.text, result.status
        with redirected(STDOUT, STDERR):
            result = args.handler(args)
        return output.to_json(result.data), result.status


def _print(text: str) -> int:
    """Return 0, or the status for failure if standard output takes no more."""
    try:
        output.write(sys.stdout, f"{text}\n" if text else "")
    except BrokenPipeError:  # as under `| head`, which needs no message
        return FAILED
    except OSError as error:
        say(f"error: Can't write to standard output: {error.strerror}.")
        return FAILED
    return 0


def _report(error: BaseException) -> int:
    """Print an error that has a known cause, and return its status. Raise any other."""
    if isinstance(error, HarnessError):
        say(f"error: {error}")
        return FAILED if isinstance(error, (WorkerError, NonFiniteError)) else BAD_INPUT
    if isinstance(error, OSError) and error.errno in (errno.ENAMETOOLONG, errno.EACCES):
        say(f"error: Can't use {error.filename}: {error.strerror}.")
        return BAD_INPUT
    if isinstance(error, MemoryError):
        say(f"error: Memory ran out. {error}".rstrip())
        return FAILED
    raise error


@contextlib.contextmanager
def _only_our_warnings() -> Iterator[None]:
    """Show each of our warnings once, on one line, and hide those of other libraries."""
    shown = set()

    def show(message: Warning | str, category: type[Warning], *place: object) -> None:
        if issubclass(category, HarnessWarning) and str(message) not in shown:
            shown.add(str(message))
            say(f"warning: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", HarnessWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield
