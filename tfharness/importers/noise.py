"""Taking the sampling out of a graph, so that it gives the mean action or the likeliest choice."""

from __future__ import annotations

import numpy as np

from tfharness.errors import warn
from tfharness.graph.compat import Message, tf, v1

_RANDOM = "Random", "TruncatedNormal", "ParameterizedTruncatedNormal"


def remove(graph: Message) -> None:
    """Turn normal noise into zeros and each drawn choice into the likeliest, in place.

    That is reported in a warning, as is any other random op, which stays.
    """
    nodes = list(graph.node)
    removed = [node for node in nodes if node.op in ("RandomStandardNormal", "Multinomial")]
    if removed:
        warn(
            f"The action is sampled, by the {removed[0].op} op {removed[0].name!r}. The policy "
            "leaves that noise out, and gives the mean action or the likeliest choice."
        )
    for node in removed:
        replace = _as_zeros if node.op == "RandomStandardNormal" else _as_likeliest
        replace(graph, node)
    for node in nodes:
        if node.op.startswith(_RANDOM):
            warn(
                f"The action depends on the {node.op} op {node.name!r}, so it may be random. For "
                "no noise, name a tensor from before that op, such as the logits."
            )
            break


def _as_zeros(graph: Message, node: Message) -> None:
    dtype, index_type = node.attr["dtype"].type, node.attr["T"].type
    zero = _add_constant(graph, node, np.zeros((), tf.as_dtype(dtype).as_numpy_dtype))
    _become(node, "Fill", [node.input[0], zero], T=dtype, index_type=index_type)


def _as_likeliest(graph: Message, node: Message) -> None:
    dtype = node.attr["output_dtype"].type or tf.int64.as_datatype_enum
    axis = _add_constant(graph, node, np.int32(1))
    best = graph.node.add(name=f"{node.name}/likeliest")
    _become(best, "ArgMax", [node.input[0], axis], T=node.attr["T"].type, output_type=dtype)
    _become(node, "ExpandDims", [best.name, axis], T=dtype)


def _add_constant(graph: Message, user: Message, value: np.ndarray | np.generic) -> str:
    tensor = v1.make_tensor_proto(value)
    constant = graph.node.add(name=f"{user.name}/noiseless")
    # Waiting for the user's input puts the constant in the same loop, if the input is in one.
    source = user.input[0].partition(":")[0]
    is_fed = any(node.name == source and node.op == "Placeholder" for node in graph.node)
    _become(constant, "Const", [] if is_fed else [f"^{source}"], dtype=tensor.dtype)
    constant.attr["value"].tensor.CopyFrom(tensor)
    return constant.name


def _become(node: Message, op: str, inputs: list[str], **types: int) -> None:
    node.op = op
    node.input[:] = inputs
    node.ClearField("attr")
    for name, dtype in types.items():
        node.attr[name].type = dtype
