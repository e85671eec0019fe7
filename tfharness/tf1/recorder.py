"""Keeping what each `session.run` returns, for `tfharness diff`."""

from __future__ import annotations

import atexit
import os
import threading
from typing import TYPE_CHECKING, Any, Callable, Iterator, Mapping

import wrapt

from tfharness.errors import HarnessError
from tfharness.system.output import say

if TYPE_CHECKING:
    import numpy as np

#: A recording ends before the first run that would take it past either limit.
MAX_VALUES = 100_000
MAX_BYTES = 256 * 2**20
# Keras asks these before it runs anything, and not equally often on every version.
_KERAS_QUESTIONS = ("VarIsInitializedOp", "IsVariableInitialized")


class Recorder:
    """Collects the values of this process's runs, and writes them to `path` when it exits."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._runs: list[list[tuple[str, np.ndarray]]] = []
        self._values = 0
        self._bytes = 0
        self._finished = False
        atexit.register(self._finish)

    def watch_sessions(self) -> None:
        """Start to collect. TensorFlow must be imported."""
        from tensorflow.python.client.session import BaseSession

        wrapt.wrap_function_wrapper(BaseSession, "run", self._run)
        # Keras's `predict` and `train_on_batch` run the graph through these.
        wrapt.wrap_function_wrapper(BaseSession, "_make_callable_from_options", self._make_callable)

    def _run(self, run: Callable[..., object], session: object, args: Any, kwargs: Any) -> object:
        results = run(*args, **kwargs)
        self.add(args[0] if args else kwargs["fetches"], results)
        return results

    def _make_callable(
        self, make: Callable[..., Any], session: object, args: Any, kwargs: Any
    ) -> Callable[..., object]:
        run = make(*args, **kwargs)
        fetches = list((args[0] if args else kwargs["callable_options"]).fetch)

        def recorded(*feeds: object, **options: object) -> object:
            results = run(*feeds, **options)
            self.add(fetches, results)
            return results

        return recorded

    def add(self, fetches: object, results: object) -> None:
        """Keep the numbers that one run returned for `fetches`."""
        if self._finished or os.getpid() != self._process:
            return
        values = list(_named_arrays(fetches, results))
        with self._lock:
            self._values += len(values)
            self._bytes += sum(array.nbytes for _, array in values)
            full = self._values > MAX_VALUES or self._bytes > MAX_BYTES
            if values and not full:
                self._runs.append(values)
        if full:
            self._finish(truncated=True)

    def _finish(self, truncated: bool = False) -> None:
        if os.getpid() != self._process:
            return
        with self._lock:
            if self._finished:
                return
            self._finished = True
        from tfharness.recording import UPDATE_TOLERANCE, Recording

        recording = Recording()
        recording.truncated = truncated
        for number, values in enumerate(self._runs, 1):
            for place, (name, array) in enumerate(values, 1):
                key = f"run {number}, value {place}"
                recording.add(key, array, UPDATE_TOLERANCE)
                recording.labels[key] = name
        try:
            recording.save(self._path)
        except HarnessError as error:
            say(f"error: {error}")
        if truncated:
            say(
                f"warning: {self._path} holds only the first {len(self._runs):,} runs. The limit "
                f"is {MAX_VALUES:,} values or {MAX_BYTES // 2**20} MB."
            )
        elif not self._runs:
            say(f"warning: {self._path} is empty: no session.run of this process returned numbers.")
        self._runs = []


def _named_arrays(fetches: Any, results: Any) -> Iterator[tuple[str, np.ndarray]]:
    """A copy of each array of numbers in `results`, with the name of its tensor."""
    import numpy as np

    if isinstance(fetches, Mapping):
        for key in sorted(fetches, key=str):
            yield from _named_arrays(fetches[key], results[key])
    elif isinstance(fetches, (list, tuple)):
        for fetch, result in zip(fetches, results):
            yield from _named_arrays(fetch, result)
    elif isinstance(results, tuple):  # the parts of a sparse tensor
        for part in results:
            yield from _named_arrays(getattr(fetches, "values", fetches), part)
    elif isinstance(results, (np.ndarray, np.generic)) and results.dtype.kind in "biuf":
        op = getattr(fetches, "op", None)
        if op is None or op.type not in _KERAS_QUESTIONS:
            yield str(getattr(fetches, "name", fetches)), np.array(results)
