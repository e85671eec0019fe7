"""Keeping what each `session.run` returns, for `tfharness diff` and `tfharness compare`.

The values are written as a trace, which is a NumPy archive with a header in JSON. For `--record`,
the Python that has tfharness then turns the trace into a recording.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import platform
import signal
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
import zipfile  # noqa: F401 - an import at exit would make Python forget a Ctrl-C
from typing import Any, Callable, Iterator, Mapping, NamedTuple

from tfharness.tf1.probe.hooks import wrap
from tfharness.tf1.probe.settings import VARIABLE, Settings

#: A recording ends before the first run that would take it past either limit.
MAX_VALUES = 100_000
MAX_BYTES = 256 * 2**20
# Keras asks these before it runs anything, and not equally often on every version.
_KERAS_QUESTIONS = ("VarIsInitializedOp", "IsVariableInitialized")
# Of Keras's other runs, only those that answer these calls are alike on every version.
_KERAS_READERS = ("eval", "get_value", "batch_get_value", "get_weights")
_LIBRARIES = ("tensorflow", "tensorflow_core", "keras", "tf_keras", "tfharness")
_OUR_FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))


class Value(NamedTuple):
    """An array that was fetched or fed, and the tensor that it belongs to."""

    tensor: Any
    array: Any


class Recorder:
    """Collects the values of this process's runs, and writes them when it exits."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._runs: list[dict[str, list[Value]]] = []
        self._feeds: list[Value] = []
        self._values = self._bytes = self._fed_bytes = 0
        self._first_run: float | None = None
        self._finished = False
        atexit.register(self._finish_at_exit)

    def watch_sessions(self) -> None:
        """Start to collect. TensorFlow must be imported."""
        from tensorflow.python.client.session import BaseSession

        @wrap(BaseSession, "run")
        def _run(
            run: Any, session: Any, fetches: Any, feed_dict: Any = None, *a: Any, **k: Any
        ) -> Any:
            results = run(session, fetches, feed_dict, *a, **k)
            self._observe(fetches, results, feed_dict or {})
            return results

        # Keras's `predict` and `train_on_batch` run the graph through these.
        @wrap(BaseSession, "_make_callable_from_options")
        def _make(make: Callable[..., Any], session: Any, callable_options: Any) -> object:
            run = make(session, callable_options)
            fetches = list(map(session.graph.as_graph_element, callable_options.fetch))
            fed = list(map(session.graph.as_graph_element, callable_options.feed))

            def recorded(*feeds: object, **options: object) -> object:
                results = run(*feeds, **options)
                self._observe(fetches, results, dict(zip(map(_Key, fed), feeds)))
                return results

            return recorded

    def add(self, fetches: object, results: object, feeds: Mapping[Any, object]) -> None:
        """Keep the numbers that one run returned for `fetches`, and for a trace its feeds too."""
        values = list(_values(fetches, results))
        with self._lock:
            if self._finished:
                return
            self._first_run = self._first_run or time.monotonic()
            if self._settings.trace and self._fed_bytes < MAX_BYTES:
                fed = _fed_values(feeds)
                self._feeds += fed
                self._fed_bytes += sum(value.array.nbytes for value in fed)
            self._values += len(values)
            self._bytes += sum(value.array.nbytes for value in values)
            full = self._values > MAX_VALUES or self._bytes > MAX_BYTES
            if values and not full:
                self._runs.append({"feeds": self._feeds, "values": values})
                self._feeds = []
            if full or len(self._runs) == self._settings.runs:
                self._finish("limit" if full else "stopped")

    def _observe(self, fetches: Any, results: Any, feeds: Mapping[Any, object]) -> None:
        if self._finished or os.getpid() != self._process:
            return
        frames = list(_keras_frames())
        function = frames[0].f_locals.get("self") if frames else None
        if hasattr(function, "updates_op"):
            # Each Keras has its own way to average metrics and to feed weights of samples.
            has_metrics = getattr(function, "name", "") in ("train_function", "test_function")
            fetches = fetches[: 1 if has_metrics else len(function.outputs)]  # type: ignore[union-attr]
            feeds = {key: value for key, value in feeds.items() if _is_keras_input(key, value)}
        elif frames and frames[-1].f_code.co_name not in _KERAS_READERS:
            return
        self.add(fetches, results, feeds)

    def _finish_at_exit(self) -> None:
        if os.getpid() != self._process:
            return
        error = getattr(sys, "last_value", None)
        with self._lock:
            if not self._finished:
                crashed = error is not None and not isinstance(error, KeyboardInterrupt)
                self._finish("crashed" if crashed else "ended")

    def _finish(self, ending: str) -> None:
        self._finished = True
        with _interrupts_deferred():
            if self._settings.trace:
                self._write(self._settings.trace, ending)
            else:
                self._write_recording(ending)
        self._runs = []
        if self._settings.trace and ending in ("limit", "stopped"):
            os._exit(0)

    def _write_recording(self, ending: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            trace = os.path.join(folder, "trace.npz")
            self._write(trace, ending)
            environment = {**os.environ, "PYTHONPATH": os.path.dirname(_OUR_FOLDER)}
            environment.pop(VARIABLE, None)
            command = [self._settings.python, "-m", "tfharness.tf1.traces", trace]
            subprocess.call(
                [*command, str(self._settings.record)],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                start_new_session=True,  # out of reach of Ctrl-C
            )

    def _write(self, path: str, ending: str) -> None:
        import numpy as np

        seconds = time.monotonic() - self._first_run if self._first_run else 0.0
        arrays: dict[str, Any] = {}
        origins: dict[int, dict[str, object]] = {}

        def entry(value: Value) -> dict[str, object]:
            key = str(len(arrays))
            arrays[key] = value.array
            if id(value.tensor) not in origins:
                origins[id(value.tensor)] = _origin(value.tensor)
            return {"array": key, **origins[id(value.tensor)]}

        runs = [{part: list(map(entry, run[part])) for part in run} for run in self._runs]
        header = {"runs": runs, "ending": ending, "seconds": seconds, "versions": _versions()}
        np.savez(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


class _Key(NamedTuple):
    """Makes a tensor a key of a dict, on the versions that can't hash one."""

    tensor: Any

    def __hash__(self) -> int:
        return id(self.tensor)


@contextlib.contextmanager
def _interrupts_deferred() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM)
    handlers = [signal.signal(number, lambda n, frame: received.append(n)) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, handlers):
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        for pending in received[:1]:
            os.kill(os.getpid(), pending)


def _keras_frames() -> Iterator[Any]:
    """The frames of Keras that lie between the program and this call, the innermost first."""
    frame: Any = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__", "").split(".")[0] in _LIBRARIES:
        if "keras" in frame.f_globals["__name__"]:
            yield frame
        frame = frame.f_back


def _is_keras_input(key: Any, value: object) -> bool:
    name = getattr(getattr(key, "tensor", key), "name", "")
    return "sample_weights" not in name and getattr(value, "ndim", 0) > 0


def _values(fetches: Any, results: Any) -> Iterator[Value]:
    """A copy of each array of numbers in `results`."""
    import numpy as np

    if isinstance(fetches, Mapping):
        for key in sorted(fetches, key=str):
            yield from _values(fetches[key], results[key])
    elif isinstance(fetches, (list, tuple)):
        for fetch, result in zip(fetches, results):
            yield from _values(fetch, result)
    elif isinstance(results, tuple):  # the parts of a sparse tensor
        for part in results:
            yield from _values(getattr(fetches, "values", fetches), part)
    elif isinstance(results, (np.ndarray, np.generic)) and results.dtype.kind in "biuf":
        op = getattr(fetches, "op", None)
        if op is None or op.type not in _KERAS_QUESTIONS:
            yield Value(fetches, np.array(results))


def _fed_values(feeds: Mapping[Any, object]) -> list[Value]:
    import numpy as np

    def leaves(key: Any, value: Any) -> Iterator[Value]:
        if isinstance(key, _Key):
            key = key.tensor
        if isinstance(key, tuple):
            for part in zip(key, value):
                yield from leaves(*part)
        elif hasattr(key, "indices"):  # a sparse tensor
            yield from leaves((key.indices, key.values), value)
        else:
            with contextlib.suppress(ValueError, TypeError):
                array = np.array(
                    value, getattr(getattr(key, "dtype", None), "as_numpy_dtype", None)
                )
                if array.dtype.kind in "biuf":
                    yield Value(key, array)

    return [leaf for item in feeds.items() for leaf in leaves(*item)]


def _origin(tensor: Any) -> dict[str, object]:
    """The tensor's name, and the last line of the program on the way to making it."""
    origin: dict[str, object] = {"name": str(getattr(tensor, "name", tensor))}
    installed = (_OUR_FOLDER, os.path.dirname(os.__file__), sysconfig.get_path("purelib"), "<")
    for frame in getattr(getattr(tensor, "op", None), "traceback", None) or ():
        if not frame[0].startswith(installed):
            origin.update(file=os.path.abspath(frame[0]), line=frame[1])
    return origin


def _versions() -> dict[str, str]:
    loaded = [name for name in ("tensorflow", "numpy", "gym", "gymnasium") if name in sys.modules]
    versions: dict[str, str] = {
        name: str(getattr(sys.modules[name], "__version__", "?")) for name in loaded
    }
    return {"python": platform.python_version(), **versions}
