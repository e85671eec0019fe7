"""The variables of a saved graph, and which saved value belongs to each."""

from __future__ import annotations

from typing import Iterator, Mapping

import numpy as np

from tfharness.graph import compat
from tfharness.graph.compat import Graph, Message, Tensor, Variable, tf, v1
from tfharness.graph.saved.rewriting import split_name

_ASSIGNMENTS = ("Assign", "AssignVariableOp")


def adopt_variables(graph: Graph, trainable: set[str]) -> dict[str, Variable]:
    """Make a `tf.Variable`, whose initializer does nothing, for each variable op of `graph`."""
    variables = {}
    nothing = tf.no_op()
    for op in graph.get_operations():
        if op.type not in compat.VARIABLE_OPS:
            continue
        is_resource = op.type == "VarHandleOp"
        value = op.outputs[0]
        if is_resource:
            dtype = op.get_attr("dtype")
            value = tf.raw_ops.ReadVariableOp(resource=value, dtype=dtype, name=f"{op.name}/value")
        variables[op.name] = compat.variable_from(
            variable_name=op.outputs[0].name,
            initializer_name=nothing.name,
            snapshot_name=value.name,
            is_resource=is_resource,
            trainable=op.name in trainable,
        )
        graph.add_to_collection(v1.GraphKeys.GLOBAL_VARIABLES, variables[op.name])
        if op.name in trainable:
            graph.add_to_collection(v1.GraphKeys.TRAINABLE_VARIABLES, variables[op.name])
    return variables


def names_in_collection(meta_graph: Message, key: str) -> set[str]:
    """The names of the variables in one of the saved collections."""
    if key not in meta_graph.collection_def:
        return set()
    entries = meta_graph.collection_def[key].bytes_list.value
    return {split_name(compat.VariableDef.FromString(entry).variable_name)[0] for entry in entries}


def initial_value(graph: Graph, name: str) -> Tensor | None:
    """What the graph's own initializer would assign to the variable `name`, if it has one."""
    for op in graph.get_operation_by_name(name).outputs[0].consumers():
        if op.type in _ASSIGNMENTS and op.name == f"{name}/Assign":
            return op.inputs[1]
    return None


def by_variable(meta_graph: Message, saved: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The saved values under the names of the variables that the graph's `Saver` restores.

    A `Saver` may store a variable under another name, or as a slice of a larger array. Its ops
    say how, so they are read here, and never run.
    """
    nodes = {node.name: node for node in meta_graph.graph_def.node}
    values = dict(saved)
    for assignment in _restoring_assignments(nodes, meta_graph.saver_def.restore_op_name):
        source, index = split_name(assignment.input[1])
        if nodes[source].op == "Identity":
            source, index = split_name(nodes[source].input[0])
        if nodes[source].op != "RestoreV2":
            continue
        key, part = (
            nodes[split_name(name)[0]].attr["value"].tensor.string_val[index].decode()
            for name in nodes[source].input[1:3]
        )
        if key in saved:
            values[split_name(assignment.input[0])[0]] = np.asarray(saved[key][_slices(part)])
    return values


def _restoring_assignments(nodes: Mapping[str, Message], restore_op: str) -> Iterator[Message]:
    """The assignments that `restore_op` groups together."""
    pending = [restore_op]
    seen = set()
    while pending:
        name = split_name(pending.pop())[0]
        if name in seen or name not in nodes:
            continue
        seen.add(name)
        if nodes[name].op in _ASSIGNMENTS:
            yield nodes[name]
        elif nodes[name].op == "NoOp":
            pending += nodes[name].input


def _slices(spec: str) -> tuple[slice, ...]:
    """Parse the whole's shape and each axis's start and length, as in `10 4 0,5:-`."""
    if not spec:
        return ()
    slices = []
    for axis in spec.split()[-1].split(":"):
        start, _, length = axis.partition(",")
        slices.append(slice(None) if axis == "-" else slice(int(start), int(start) + int(length)))
    return tuple(slices)
