"""The import of TensorFlow, and everything that differs between its versions."""

from __future__ import annotations

import os
import re
import sys
import threading
from types import ModuleType
from typing import Any, Callable, ContextManager, Iterable, Sequence, Union

import numpy as np
import tensorflow as tf
from packaging.version import Version

from tfharness.errors import ScopeError

__all__ = ["Tensor", "Variable", "tf", "v1"]

v1 = tf.compat.v1
_VERSION = Version(tf.__version__).release
IS_TF1 = _VERSION < (2,)

# TensorFlow ships no type information, so these aliases only tell a reader what is meant.
Tensor = Any
Variable = Any
Operation = Any
Graph = Any
Session = Any
#: A tensor, a variable or an op.
Element = Any
#: The size of each axis, with None where it isn't known.
Shape = Sequence[Union[int, None]]
#: Takes one array for each fed tensor, and returns one for each fetched tensor.
Runner = Callable[..., Sequence[np.ndarray]]

_KERAS_PACKAGES = (
    "tf_keras.src",
    "keras.src",
    "keras",
    "tensorflow.python.keras",
    "tensorflow_core.python.keras",
)
_PRIVATE_POOL = "TF_OVERRIDE_GLOBAL_THREADPOOL"
_session_lock = threading.Lock()


def load_keras() -> ModuleType:
    """Import the Keras whose layers work inside `GraphScope.build()`.

    Returns:
        `tf.keras` before TF 2.16, and the `tf_keras` package from then on.

    Raises:
        ScopeError: tf-keras is needed and isn't installed.
    """
    if _VERSION < (2, 16):
        return tf.keras
    try:
        import tf_keras
    except ImportError:
        raise ScopeError("Keras layers in a graph need tf-keras: pip install tf-keras") from None
    return tf_keras


def freeze(graph: Graph) -> None:
    """Finalize `graph`, so that adding an op to it raises an error that gives the cure."""

    def refuse() -> None:
        raise ScopeError(
            "Can't add an op to this graph: initialize() has frozen it. Make every op "
            "inside `with scope.build():`, before scope.initialize()."
        )

    graph.finalize()
    # Set on the instance, because TF 2.13 can't construct a subclass of `tf.Graph`.
    graph._check_not_finalized = refuse


def without_deprecation_notices() -> ContextManager[None]:
    """Silence TensorFlow's notices about our own calls, which users can do nothing about."""
    from tensorflow.python.util import deprecation

    return deprecation.silence()


def where(*arguments: Tensor) -> Tensor:
    """TF 1's `where`, whose vector condition picks rows. TF 2's would pick columns."""
    with without_deprecation_notices():
        return v1.where(*arguments)


def open_session(graph: Graph, threads: int) -> Session:
    """Open a session that runs each op in the caller's thread, helped by `threads` threads."""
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
    session: Session,
    feeds: Sequence[Tensor],
    fetches: Sequence[Tensor],
    targets: Sequence[Operation],
) -> Runner:
    """Prepare the fastest way to run a subgraph. It checks nothing and needs exact dtypes."""
    if not hasattr(session, "_make_callable_from_options"):
        return lambda *values: session.run([fetches, targets], dict(zip(names(feeds), values)))[0]
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    options = CallableOptions(feed=names(feeds), fetch=names(fetches), target=names(targets))
    return session._make_callable_from_options(options)


def names(elements: Iterable[Element]) -> list[str]:
    """TensorFlow's name for each element."""
    return [element.name for element in elements]


def static_shape(tensor: Tensor) -> tuple[int | None, ...] | None:
    """The shape as plain ints, with None for an unknown size; None if the rank is unknown."""
    return None if tensor.shape.ndims is None else tuple(tensor.shape.as_list())


def is_eager(value: object) -> bool:
    """Whether `value` is a tensor that was computed outside any graph."""
    return type(value).__name__ == "EagerTensor"


def portable_name(variable: Variable) -> str:
    """A variable's name without the level that TF 2's recurrent Keras layers add for the cell."""
    name = variable.name.rsplit(":", 1)[0]
    return re.sub(r"/(lstm|gru|simple_rnn)_cell(_\d+)?(?=/)", "", name)


def forget_in_keras(graph: Graph) -> None:
    """Remove `graph` from Keras's tables, which would otherwise keep it alive for ever."""
    for module in _KERAS_PACKAGES:
        backend = sys.modules.get(f"{module}.backend")
        for table in ("_GRAPH_LEARNING_PHASES", "_GRAPH_VARIABLES", "_GRAPH_TF_OPTIMIZERS"):
            getattr(backend, table, {}).pop(graph, None)
