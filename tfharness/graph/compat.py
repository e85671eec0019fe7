"""The only import of TensorFlow, and everything that differs between its versions."""

from __future__ import annotations

import os
import re
import sys
import threading
from typing import Any, Callable, Sequence

import tensorflow as tf

from tfharness.errors import ScopeError

__all__ = ["Tensor", "Variable", "tf", "v1"]

v1 = tf.compat.v1
IS_TF1 = tf.__version__.startswith("1.")
Tensor = Any  # TensorFlow ships no type information
Variable = Any

_PRIVATE_POOL = "TF_OVERRIDE_GLOBAL_THREADPOOL"
_session_lock = threading.Lock()


class Graph(tf.Graph):
    """A graph that explains itself when an op is added too late."""

    def _check_not_finalized(self) -> None:
        if self.finalized:
            raise ScopeError(
                "Can't add an op to this graph: initialize() has frozen it. Make every op "
                "inside `with scope.build():`, before scope.initialize()."
            )


def load_keras() -> Any:
    """The Keras that works in graphs: `tf.keras` until it became Keras 3, then tf-keras."""
    if tuple(map(int, tf.__version__.split(".")[:2])) < (2, 16):
        return tf.keras
    try:
        import tf_keras
    except ImportError:
        raise ScopeError("Keras layers in a graph need tf-keras: pip install tf-keras") from None
    return tf_keras


def without_deprecation_notices() -> Any:
    """For calls of ours into the v1 API, about which users can do nothing."""
    from tensorflow.python.util import deprecation

    return deprecation.silence()


def where(*arguments: Tensor) -> Tensor:
    """TF 1's `where`, whose vector condition picks rows. TF 2's would pick columns."""
    with without_deprecation_notices():
        return v1.where(*arguments)


def open_session(graph: Any, threads: int) -> Any:
    config = v1.ConfigProto(
        intra_op_parallelism_threads=threads,
        inter_op_parallelism_threads=-1,  # run in the caller's thread, with no hand-over
        allow_soft_placement=True,
    )
    config.gpu_options.allow_growth = True
    # Fusing ops for oneDNN costs a small network three times what it saves.
    rewrites = config.graph_options.rewrite_options
    rewrites.remapping = rewrites.OFF
    # The first session of a process sizes a thread pool that all later ones share, unless this
    # variable is set at that moment. With it, each gets the threads that it asks for.
    with _session_lock:
        borrowed = _PRIVATE_POOL not in os.environ
        os.environ.setdefault(_PRIVATE_POOL, "1")
        try:
            return v1.Session(graph=graph, config=config)
        finally:
            if borrowed:
                del os.environ[_PRIVATE_POOL]


def make_callable(
    session: Any, feeds: Sequence[Tensor], fetches: Sequence[Tensor], targets: Sequence[Any]
) -> Callable[..., Sequence[Any]]:
    """The fastest way to run a subgraph. It checks nothing and needs exact dtypes."""
    if not hasattr(session, "_make_callable_from_options"):
        return lambda *values: session.run([fetches, targets], dict(zip(names(feeds), values)))[0]
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    options = CallableOptions(feed=names(feeds), fetch=names(fetches), target=names(targets))
    return session._make_callable_from_options(options)


def names(elements: Sequence[Any]) -> list[str]:
    return [element.name for element in elements]


def static_shape(tensor: Tensor) -> tuple[int | None, ...] | None:
    """Plain ints on every version, with None for what isn't known."""
    return None if tensor.shape.ndims is None else tuple(tensor.shape.as_list())


def is_eager(value: Any) -> bool:
    return type(value).__name__ == "EagerTensor"


def portable_name(variable: Variable) -> str:
    """A variable's name without the level that TF 2's recurrent Keras layers add for the cell."""
    name = variable.name.rsplit(":", 1)[0]
    return re.sub(r"/(lstm|gru|simple_rnn)_cell(_\d+)?(?=/)", "", name)


def forget_in_keras(graph: Any) -> None:
    """Keras keeps tables keyed by graph whose values would keep that graph alive for ever."""
    for module in ("tf_keras.src", "tensorflow.python.keras", "tensorflow_core.python.keras"):
        backend = sys.modules.get(f"{module}.backend")
        for table in ("_GRAPH_LEARNING_PHASES", "_GRAPH_VARIABLES", "_GRAPH_TF_OPTIMIZERS"):
            getattr(backend, table, {}).pop(graph, None)
