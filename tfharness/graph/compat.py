"""The import of TensorFlow, and everything that differs between its versions."""

from __future__ import annotations

import contextlib
import importlib
import re
import sys
from types import ModuleType
from typing import Any, Callable, ContextManager, Iterable, Sequence, Union

import numpy as np
import tensorflow as tf
from packaging.version import Version
from tensorflow.core.framework.variable_pb2 import VariableDef
from tensorflow.core.protobuf.config_pb2 import CallableOptions
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.client import session as client
from tensorflow.python.eager import context
from tensorflow.python.framework import op_def_registry, ops, random_seed
from tensorflow.python.util import deprecation, lazy_loader

from tfharness.errors import ScopeError

__all__ = ["SavedModel", "Tensor", "Variable", "VariableDef", "random_seed", "tf", "v1"]

v1 = tf.compat.v1
_VERSION = Version(tf.__version__).release
IS_TF1 = _VERSION < (2,)
#: What stands for `v1.layers` and `rnn_cell` where Keras 3 may be installed; None before that.
KerasLazyLoader = getattr(lazy_loader, "KerasLazyLoader", None)

# TensorFlow ships no type information, so these aliases only tell a reader what is meant.
Tensor = Any
Variable = Any
Operation = Any
Graph = Any
Session = Any
DType = Any
#: A protocol buffer, such as a `GraphDef`.
Message = Any
#: A tensor, a variable or an op.
Element = Any
#: The size of each axis, with None where it isn't known.
Shape = Sequence[Union[int, None]]
#: Takes one array for each fed tensor, and returns one for each fetched tensor.
Runner = Callable[..., Sequence[np.ndarray]]

#: The types of op that hold a variable.
VARIABLE_OPS = {"Variable", "VariableV2", "VarHandleOp"}
_KERAS_PACKAGES = (
    "tf_keras.src",
    "keras.src",
    "keras",
    "tensorflow.python.keras",
    "tensorflow_core.python.keras",
)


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
    return deprecation.silence()


def where(*arguments: Tensor) -> Tensor:
    """TF 1's `where`, whose vector condition picks rows. TF 2's would pick columns."""
    with without_deprecation_notices():
        return v1.where(*arguments)


def eager_context() -> Any:
    """The object behind `tf.config` and eager mode."""
    return context.context()


def has_run_anything() -> bool:
    """Whether this process has run an eager op or opened a session."""
    sessions = client._python_session_create_counter.get_cell().value()
    return sessions > 0 or eager_context()._context_handle is not None


def is_reference(variable: Variable) -> bool:
    """Whether `variable` is of TF 1's older kind, which has no handle."""
    return not hasattr(variable, "handle")


def variable_from(**fields: object) -> Variable:
    """Make a variable from existing ops of the default graph, named as in a `VariableDef`."""
    return ops.get_from_proto_function(v1.GraphKeys.GLOBAL_VARIABLES)(VariableDef(**fields))


def op_definition(op_type: str) -> Message | None:
    """The `OpDef` of a type of op, or None if this TensorFlow has no such op."""
    if hasattr(op_def_registry, "get"):
        return op_def_registry.get(op_type)
    return op_def_registry.get_registered_ops().get(op_type)


def ops_of_family(family: str) -> list[str]:
    """The types of op in one of TensorFlow's generated modules, such as "math"."""
    name = "gen_stateless_random_ops_v2" if family == "stateless_random_v2" else f"gen_{family}_ops"
    for package in ("ops", "training"):
        with contextlib.suppress(ImportError):
            module = importlib.import_module(f"tensorflow.python.{package}.{name}")
            return [op_type for op_type in dir(module) if op_definition(op_type) is not None]
    return []


def make_callable(
    session: Session,
    feeds: Sequence[Tensor],
    fetches: Sequence[Tensor],
    targets: Sequence[Operation],
) -> Runner:
    """Prepare the fastest way to run a subgraph. It checks nothing and needs exact dtypes."""
    if not hasattr(session, "_make_callable_from_options"):
        return lambda *values: session.run([fetches, targets], dict(zip(names(feeds), values)))[0]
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
    """A name for `variable` that is the same on every TensorFlow."""
    return without_cell_level(variable.name.rsplit(":", 1)[0])


def without_cell_level(name: str) -> str:
    """Remove the level that TF 2's recurrent Keras layers add to a name for their cell."""
    return re.sub(r"/(lstm|gru|simple_rnn)_cell(_\d+)?(?=/)", "", name)


def keras_layer_classes() -> list[type]:
    """The base classes of the layers that work in graphs, in each Keras that is imported."""
    names = [
        f"{package}.engine.{name}"
        for package in _KERAS_PACKAGES
        for name in ("base_layer", "base_layer_v1")
    ]
    return [sys.modules[name].Layer for name in names if name in sys.modules]


def forget_in_keras(graph: Graph) -> None:
    """Remove `graph` from Keras's tables, which would otherwise keep it alive for ever."""
    for module in _KERAS_PACKAGES:
        backend = sys.modules.get(f"{module}.backend")
        for table in ("_GRAPH_LEARNING_PHASES", "_GRAPH_VARIABLES", "_GRAPH_TF_OPTIMIZERS"):
            getattr(backend, table, {}).pop(graph, None)
