"""Taking the sampling out of a graph, so that it gives the mean action or the likeliest choice."""

from __future__ import annotations

import numpy as np

from tfharness.errors import warn
from tfharness.graph.compat import Message, tf, v1

#: What stands in for each draw. With equal uniform draws, the Gumbel trick gives the mode.
_CENTRES = {"RandomStandardNormal": 0.0, "TruncatedNormal": 0.0, "RandomUniform": 0.5}
_REPLACED = {*_CENTRES, "RandomUniformInt", "Multinomial"}
_RANDOM = "Random", "ParameterizedTruncatedNormal"


def remove(graph: Message) -> None:
    """Replace each draw by its centre. Warn of that, and of any random op that stays."""
    nodes = list(graph.node)
    fed = {node.name for node in nodes if node.op == "Placeholder"}
    drawing = [node for node in nodes if node.op in _REPLACED]
    if drawing:
        warn(
            f"The action is sampled, by the {drawing[0].op} op {drawing[0].name!r}. The policy "
            "leaves the noise out: normal draws are 0, uniform ones 0.5, and choices the likeliest."
        )
    for node in drawing:
        _replace(graph, node, fed)
    staying = [node for node in nodes if node.op.startswith(_RANDOM)]
    if staying:
        warn(
            f"The action depends on the {staying[0].op} op {staying[0].name!r}, so it may be "
            "random. For no noise, name a tensor from before that op."
        )


def _replace(graph: Message, node: Message, fed: set[str]) -> None:
    first_input, first_type = node.input[0], node.attr["T"].type

    def constant(value: np.ndarray) -> str:
        tensor = v1.make_tensor_proto(value)
        added = graph.node.add(name=f"{node.name}/noiseless")
        # Waiting for the input puts the constant in the same loop. A placeholder is in none.
        source = first_input.partition(":")[0]
        _become(added, "Const", [] if source in fed else [f"^{source}"], dtype=tensor.dtype)
        added.attr["value"].tensor.CopyFrom(tensor)
        return added.name

    if node.op == "Multinomial":
        dtype = node.attr["output_dtype"].type or tf.int64.as_datatype_enum
        axis = constant(np.array(1, np.int32))
        best = graph.node.add(name=f"{node.name}/likeliest")
        _become(best, "ArgMax", [first_input, axis], T=first_type, output_type=dtype)
        _become(node, "ExpandDims", [best.name, axis], T=dtype)
    elif node.op == "RandomUniformInt":  # the random action of epsilon-greedy: take the lowest
        dtype = node.attr["Tout"].type
        _become(node, "Fill", list(node.input[:2]), T=dtype, index_type=first_type)
    else:
        dtype = node.attr["dtype"].type
        centre = constant(np.array(_CENTRES[node.op], tf.as_dtype(dtype).as_numpy_dtype))
        _become(node, "Fill", [first_input, centre], T=dtype, index_type=first_type)


def _become(node: Message, op: str, inputs: list[str], **types: int) -> None:
    node.op = op
    node.input[:] = inputs
    node.ClearField("attr")
    for name, dtype in types.items():
        node.attr[name].type = dtype
