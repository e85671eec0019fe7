"""A short way through `session.run`, for a call that has been made before.

TensorFlow works out a call's fetches and feeds anew each time, and hands even the smallest graph
to another thread. For a repeated call we keep what it worked out and go straight to its runtime,
which has compiled the call already. Anything unusual takes TensorFlow's own way, so errors are its.
"""

from __future__ import annotations

import time
from typing import Any, Callable, Hashable

import numpy as np
from tensorflow.core.protobuf.config_pb2 import RunOptions
from tensorflow.python.client import session as client
from tensorflow.python.framework import ops
from tensorflow.python.ops import script_ops
from tensorflow.python.util import nest

from tfharness.tf1.probe.hooks import wrap
from tfharness.tf1.tensorflow import denormals

#: How many different calls a session remembers.
MAX_CALLS = 256
#: A call is timed this often in each place before the faster is chosen, and again after a while.
_TRIALS = 5
_CALLS_BETWEEN_TRIALS = 2000
#: A call that takes longer gains nothing from the caller's thread, and may lose its parallelism.
_LONG_SECONDS = 0.02
_HANDLE_OPS = ("GetSessionHandle", "GetSessionHandleV2")
_PYTHON_OPS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")

_runtime = client.tf_session
_IN_THIS_THREAD = _runtime.TF_NewBufferFromString(
    RunOptions(inter_op_thread_pool=-1).SerializeToString()
)


def speed_up() -> None:
    """Give every session the short way."""

    @wrap(client.BaseSession, "run")
    def _run(
        run: Callable[..., object],
        session: Any,
        fetches: object,
        feed_dict: Any = None,
        options: object = None,
        run_metadata: object = None,
    ) -> object:
        if options is not None or run_metadata is not None or session._closed:
            return run(session, fetches, feed_dict, options, run_metadata)
        feeds = _flat_feeds(feed_dict)
        if feeds is None:
            return run(session, fetches, feed_dict)
        calls = vars(session).setdefault("_known_calls", {})
        key = (_form(fetches), *map(_form, feeds))
        call = calls.get(key)
        if call is not None:
            arrays = call.arrays(feeds)
            if arrays is not None:
                return call.run(session, arrays)
        results = run(session, fetches, feed_dict)
        if call is None:
            if len(calls) >= MAX_CALLS:
                calls.clear()
            calls[key] = _Call(session, fetches, feeds)
        return results


def _form(fetches: Any) -> Hashable:
    """What tells one structure of fetches from another. Hashing a tensor would be slower."""
    kind: Any = type(fetches)
    if kind is str:
        return fetches
    if isinstance(fetches, (list, tuple)):
        return (kind, *map(_form, fetches))
    if isinstance(fetches, dict):
        return (kind, *map(repr, fetches), *map(_form, fetches.values()))
    return id(fetches)


def _leaves(fetches: Any) -> list[object]:
    if not isinstance(fetches, (list, tuple, dict)):
        return [fetches]
    parts = fetches.values() if isinstance(fetches, dict) else fetches
    return [leaf for part in parts for leaf in _leaves(part)]


def _flat_feeds(feed_dict: Any) -> dict | None:
    if feed_dict is None:
        return {}
    if type(feed_dict) is not dict:
        return None
    for key in feed_dict:
        if isinstance(key, tuple):  # such as an LSTM's state
            try:
                return nest.flatten_dict_items(feed_dict)
            except (TypeError, ValueError):
                return None
    return feed_dict


class _Call:
    """The fetches and feeds of a call that has succeeded, in the runtime's terms."""

    def __init__(self, session: Any, fetches: object, feeds: dict) -> None:
        graph = session.graph
        # Holding these keeps their ids, which make up the call's key, from being used again.
        self._held = [*_leaves(fetches), *feeds]
        self._feeds: list[tuple] | None = None
        if not all(map(_is_plain, self._held)):
            return
        fed = list(map(graph.as_graph_element, feeds))
        handler = client._FetchHandler(graph, fetches, {})
        fetched = handler.fetches()
        if (
            any(one.op.type in _HANDLE_OPS for one in fetched)
            or any(one.dtype.base_dtype.name in ("resource", "variant", "string") for one in fed)
            or len({*map(id, fed), *map(id, fetched)}) < len(fed) + len(fetched)
        ):
            return
        self._fetches = [one._as_tf_output() for one in fetched]
        self._targets = [op._c_op for op in handler.targets()]
        self._is_op = handler._ops if self._targets else None
        self._build = handler._fetch_mapper.build_results
        self._roots = [*(one.op for one in fetched), *handler.targets()]
        self._may_stay: bool | None = None
        self._stays = False
        self._count = 0
        self._best = [np.inf, np.inf]
        self._feeds = [
            (one._as_tf_output(), np.dtype(one.dtype.as_numpy_dtype), one.shape, set())
            for one in fed
        ]

    def arrays(self, feeds: dict) -> dict | None:
        """The fed values as the runtime takes them, or None if TensorFlow must look at them."""
        if self._feeds is None:
            return None
        arrays = {}
        for (output, dtype, shape, good_shapes), value in zip(self._feeds, feeds.values()):
            if type(value) is np.ndarray and value.dtype == dtype:
                array = value
            elif isinstance(value, (np.ndarray, np.generic, list, tuple, float, int)):
                try:
                    array = np.asarray(value, dtype)
                except (TypeError, ValueError, OverflowError, NotImplementedError):
                    return None
                if isinstance(value, int) and array != value:
                    return None
            else:
                return None
            if array.shape not in good_shapes:
                if not shape.is_compatible_with(array.shape):
                    return None
                if len(good_shapes) < MAX_CALLS:
                    good_shapes.add(array.shape)
            arrays[output] = array
        return arrays

    def run(self, session: Any, arrays: dict) -> object:
        """Run it, in whichever thread has been faster."""
        trial = self._count % _CALLS_BETWEEN_TRIALS
        self._count += 1
        if trial >= 2 * _TRIALS:
            values = session._do_call(self._execute, session, arrays, self._stays)
        else:
            if trial == 0:
                self._best = [np.inf, np.inf]
            stays = trial % 2 == 1 and self._best[0] < _LONG_SECONDS and self._can_stay(session)
            started = time.perf_counter()
            values = session._do_call(self._execute, session, arrays, stays)
            self._best[stays] = min(self._best[stays], time.perf_counter() - started)
            # Handing over costs more, on average, than its best time shows.
            self._stays = self._best[1] < 1.1 * self._best[0]
        if self._is_op is not None:
            results = iter(values)
            values = [None if is_op else next(results) for is_op in self._is_op]
        return self._build(values)

    def _execute(self, session: Any, arrays: dict, stays: bool) -> list:
        run, handle = _runtime.TF_SessionRun_wrapper, session._session
        if not stays:
            return run(handle, None, arrays, self._fetches, self._targets, None)
        try:
            denormals.flush()
            return run(handle, _IN_THIS_THREAD, arrays, self._fetches, self._targets, None)
        finally:
            denormals.keep()

    def _can_stay(self, session: Any) -> bool:
        """Tell whether the caller's thread may run it, with the same results."""
        if self._may_stay is None:
            config = session._config
            self._may_stay = (
                denormals.CAN_FLUSH
                and session.sess_str in (b"", "")
                and not (
                    config
                    and (config.operation_timeout_in_ms or config.session_inter_op_thread_pool)
                )
                and not _calls_python(self._roots)  # such ops may wait for one another
            )
        return self._may_stay


def _is_plain(element: Any) -> bool:
    """A name, an op, a dense tensor or a variable."""
    return isinstance(element, (str, ops.Operation)) or (
        hasattr(element, "_as_tf_output") or hasattr(element, "_as_graph_element")
    )


def _calls_python(roots: list) -> bool:
    if not script_ops._py_funcs.size():
        return False
    seen, waiting = set(roots), list(roots)
    while waiting:
        op = waiting.pop()
        if op.type in _PYTHON_OPS:
            return True
        before = {*(tensor.op for tensor in op.inputs), *op.control_inputs} - seen
        seen |= before
        waiting += before
    return False
