"""The small functions of `tf.contrib.framework` that have no other home."""

from __future__ import annotations

from typing import Any, Sequence

from tensorflow.compat import v1
from tensorflow.python.framework import ops

__all__ = [
    "get_graph_from_inputs",
    "get_name_scope",
    "get_placeholders",
    "reduce_sum_n",
    "with_shape",
]

get_graph_from_inputs = ops._get_graph_from_inputs


def get_name_scope() -> str:
    """Give the current name scope."""
    return v1.get_default_graph().get_name_scope()


def get_placeholders(graph: Any) -> list[Any]:
    """List a graph's placeholders."""
    return [op.outputs[0] for op in graph.get_operations() if op.type == "Placeholder"]


def reduce_sum_n(tensors: Sequence[Any], name: str | None = None) -> Any:
    """Add up all the elements of several tensors."""
    return v1.add_n([v1.reduce_sum(tensor) for tensor in tensors], name)


def with_shape(expected_shape: Any, tensor: Any) -> Any:
    """Give the tensor, checked to have this shape."""
    static = v1.get_static_value(expected_shape)
    if static is not None:
        return v1.ensure_shape(tensor, static)
    with v1.control_dependencies([v1.assert_equal(v1.shape(tensor), expected_shape)]):
        return v1.identity(tensor)
