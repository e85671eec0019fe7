"""Running a command: clean output, short errors and an exit status."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import sys
import warnings
from typing import Any, Callable, Iterator

from tfharness.cli.command import BAD_INPUT, FAILED, SIGNALLED
from tfharness.errors import HarnessError, HarnessWarning, NonFiniteError, WorkerError
from tfharness.system.output import say, to_json
from tfharness.system.quiet import STDERR, STDOUT, redirected


def execute(parse: Callable[[], Any], parser: argparse.ArgumentParser) -> int:
    """Run the command whose arguments `parse` returns, and return the exit status."""
    # NumPy's matrices are small here, and its idle threads would spin on the workers' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        with _only_our_warnings(), contextlib.ExitStack() as stack:
            args = parse()
            if not hasattr(args, "handler"):
                parser.print_help()
                return BAD_INPUT
            if args.json:
                stack.enter_context(redirected(STDOUT, STDERR))
            result = args.handler(args)
        print(to_json(result.data) if args.json else _printable(result.text), flush=True)
    except HarnessError as error:
        say(f"error: {error}")
        return FAILED if isinstance(error, (WorkerError, NonFiniteError)) else BAD_INPUT
    except KeyboardInterrupt:
        return SIGNALLED + signal.SIGINT
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), STDOUT)
        return FAILED
    return result.status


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


def _printable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
