"""Cutting out the part of a graph that some outputs need."""

from __future__ import annotations

from typing import Mapping, Sequence

import numpy as np

from tfharness.errors import ScopeError
from tfharness.graph import checks, compat
from tfharness.graph.compat import Graph, Message, Operation, Tensor, tf, v1
from tfharness.graph.saved.allowed_ops import called_by
from tfharness.graph.saved.rewriting import stand_in

#: Ops that pass a variable on, into a loop or a branch, and the op that does so for a value.
_CARRIERS = {
    "Enter": "Enter",
    "RefEnter": "Enter",
    "Switch": "Switch",
    "RefSwitch": "Switch",
    "Identity": "Identity",
    "RefIdentity": "Identity",
}


def subgraph(graph: Graph, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Message:
    """A `GraphDef` of the ops between `inputs`, which become placeholders, and `outputs`."""
    needed = {op.name for op in checks.ancestors(outputs, inputs)}
    whole = graph.as_graph_def(add_shapes=True)
    part = v1.GraphDef(versions=whole.versions)
    fed = {tensor.op.name: tensor.op for tensor in inputs}
    for node in whole.node:
        if node.name in needed:
            part.node.append(node)
        elif node.name in fed:
            types = [tensor.dtype.as_datatype_enum for tensor in fed[node.name].outputs]
            part.node.extend(stand_in(node, types))
    functions = {function.signature.name: function for function in whole.library.function}
    pending = list(part.node)
    while pending:
        node = pending.pop()
        _drop_defaults(node)
        for name in filter(functions.__contains__, called_by(node)):
            part.library.function.append(functions.pop(name))
            pending += part.library.function[-1].node_def
    return part


def freeze(graph_def: Message, graph: Graph, weights: Mapping[str, np.ndarray]) -> None:
    """Turn the variables of `graph_def`, a part of `graph`, into constants of these values."""
    nodes = {node.name: node for node in graph_def.node}
    for name, value in weights.items():
        constant = v1.make_tensor_proto(value)
        _become(nodes[name], "Const", dtype=v1.AttrValue(type=constant.dtype))
        nodes[name].attr["value"].tensor.CopyFrom(constant)
        _read_value(graph.get_operation_by_name(name), constant.dtype, nodes)


def _read_value(op: Operation, dtype: int, nodes: dict[str, Message]) -> None:
    """Make the ops that take a variable from `op` take a value of this `DataType`."""
    for user in (user for tensor in op.outputs for user in tensor.consumers()):
        node = nodes.get(user.name)
        if node is None or node.op != user.type:
            continue
        takes_variable = user.inputs[0].op is op and _is_variable(user.outputs[:1])
        if user.type in _CARRIERS and takes_variable:
            node.op = _CARRIERS[user.type]
            node.attr["T"].type = dtype
            node.attr.pop("_output_shapes", None)
            _read_value(user, dtype, nodes)
        elif user.type == "ReadVariableOp":
            _become(node, "Identity", T=v1.AttrValue(type=dtype))
        elif user.type == "ResourceGather" and not user.get_attr("batch_dims"):
            indices = v1.AttrValue(type=user.inputs[1].dtype.as_datatype_enum)
            _become(node, "Gather", Tparams=v1.AttrValue(type=dtype), Tindices=indices)
        elif op.outputs[0].dtype == tf.resource or any(a.is_ref for a in user.op_def.input_arg):
            raise ScopeError(
                f"This graph can't be frozen: {checks.label(user)}, a {user.type} op, needs "
                f"{checks.label(op)} to be a variable."
            )


def _is_variable(tensors: Sequence[Tensor]) -> bool:
    return any(t.dtype == tf.resource or t.dtype != t.dtype.base_dtype for t in tensors)


def _become(node: Message, op: str, **attributes: Message) -> None:
    node.op = op
    node.ClearField("attr")
    for key, value in attributes.items():
        node.attr[key].CopyFrom(value)


def _drop_defaults(node: Message) -> None:
    """Leave out attributes at their defaults, which an older TensorFlow may not know."""
    definition = compat.op_definition(node.op)
    for attribute in definition.attr if definition else ():
        value = node.attr.get(attribute.name)
        if attribute.HasField("default_value") and value == attribute.default_value:
            del node.attr[attribute.name]
