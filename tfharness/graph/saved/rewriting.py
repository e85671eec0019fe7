"""Changes to a `GraphDef`, made before TensorFlow sees it."""

from __future__ import annotations

import collections
from typing import Iterable, Mapping, Sequence

from tfharness.graph import compat
from tfharness.graph.compat import Message, tf, v1
from tfharness.graph.saved.allowed_ops import Screen

_FLOAT = tf.float32.as_datatype_enum
_MAX_TENSORS_OF_ONE_OP = 100_000
_MAX_NESTED_BRANCHES = 8
#: What each op that takes a variable becomes if it is given a constant.
_ON_CONSTANTS = {
    "RefSwitch": "Switch",
    "RefEnter": "Enter",
    "Assign": "Identity",
    "AssignAdd": "Add",
    "AssignSub": "Sub",
}


def without_forbidden_ops(graph_def: Message) -> tuple[Message, dict[str, str]]:
    """Copy a graph, with placeholders in the place of every op that isn't allowed.

    What follows such an op stays usable, by feeding the op's outputs.

    Returns:
        The copy, and the type of the forbidden op behind each replaced node, by the node's name.
    """
    functions = {function.signature.name: function for function in graph_def.library.function}
    screen = Screen(functions)
    verdicts = {node.name: screen.forbidden_in_node(node) for node in graph_def.node}
    if len(verdicts) < len(graph_def.node):
        raise ValueError("two ops have the same name")
    blocked = {name: op for name, op in verdicts.items() if op is not None}

    copy = v1.GraphDef(versions=graph_def.versions)
    copy.library.function.extend(
        function for name, function in functions.items() if screen.forbidden_in(name) is None
    )
    copy.node.extend(node for node in graph_def.node if node.name not in blocked)
    for node in [*copy.node, *(n for function in copy.library.function for n in function.node_def)]:
        _drop_placement(node)

    _mend_updates_of_constants(copy)
    read_types = _types_read_from(blocked, copy.node, functions)
    for node in graph_def.node:
        if node.name in blocked:
            definition = _definition(node.op, functions)
            outputs = _types(node, definition, "output_arg") if definition else []
            copy.node.extend(stand_in(node, outputs or read_types[node.name]))
    return copy, blocked


def stand_in(node: Message, types: Sequence[int]) -> list[Message]:
    """Make placeholders of these `DataType`s that go by the names of `node`'s outputs."""
    shapes = node.attr["_output_shapes"].list.shape if "_output_shapes" in node.attr else []
    placeholders = []
    for index, dtype in enumerate(types or [_FLOAT]):
        placeholder = v1.NodeDef(name=f"{node.name}/stand_in_{index}", op="Placeholder")
        placeholder.attr["dtype"].type = tf.as_dtype(dtype).base_dtype.as_datatype_enum
        shape = shapes[index] if index < len(shapes) else tf.TensorShape(None).as_proto()
        placeholder.attr["shape"].shape.CopyFrom(shape)
        placeholders.append(placeholder)
    if len(placeholders) == 1:
        placeholders[0].name = node.name
        return placeholders
    outputs = v1.NodeDef(name=node.name, op="IdentityN", input=compat.names(placeholders))
    outputs.attr["T"].list.type.extend(item.attr["dtype"].type for item in placeholders)
    return [*placeholders, outputs]


def split_name(tensor_name: str) -> tuple[str, int]:
    """The node's name and the output's index, from `name`, `name:1` or `^name`."""
    name, _, index = tensor_name.lstrip("^").partition(":")
    return name, int(index or 0)


def become(node: Message, op: str, inputs: Sequence[str], **types: int) -> None:
    """Make `node` another op, with these inputs and with `DataType`s as its attributes."""
    node.op = op
    node.input[:] = list(inputs)
    node.ClearField("attr")
    for name, dtype in types.items():
        node.attr[name].type = dtype


def _mend_updates_of_constants(graph_def: Message) -> None:
    """Freezing leaves in the ops that updated a variable, as batch norm's do. They become sums."""
    nodes = {node.name: node for node in graph_def.node}
    for node in graph_def.node:
        source = node
        for _ in range(_MAX_NESTED_BRANCHES):
            if source.op in _ON_CONSTANTS and source.input:
                source = nodes.get(split_name(source.input[0])[0], node)
        if node.op in _ON_CONSTANTS and source.op in ("Const", "Switch", "Enter", "Identity"):
            op = _ON_CONSTANTS[node.op]
            if op in ("Switch", "Enter"):
                node.op = op
            else:
                become(node, op, node.input[op == "Identity" :], T=node.attr["T"].type)


def _drop_placement(node: Message) -> None:
    """Remove devices, and settings that would choose another kernel, executor or optimizer."""
    # `debug_name` does nothing, and an older TensorFlow would refuse it.
    node.device = ""
    for key in list(node.attr):
        private = key.startswith("_") and key != "_output_shapes"
        if private or key in ("config", "config_proto", "executor_type", "debug_name"):
            del node.attr[key]


def _types_read_from(
    blocked: Mapping[str, str], nodes: Iterable[Message], functions: Mapping[str, Message]
) -> dict[str, list[int]]:
    """The output types of ops that this TensorFlow doesn't know, from the ops that read them."""
    types: dict[str, list[int]] = collections.defaultdict(list)
    for node in nodes:
        sources = [split_name(name) for name in node.input if not name.startswith("^")]
        if not any(name in blocked for name, _ in sources):
            continue
        wanted = _types(node, _definition(node.op, functions), "input_arg")
        for (name, index), dtype in zip(sources, wanted):
            if name in blocked:
                types[name] += [_FLOAT] * (_checked_count(index + 1) - len(types[name]))
                types[name][index] = dtype
    return types


def _definition(op: str, functions: Mapping[str, Message]) -> Message | None:
    definition = compat.op_definition(op)
    return functions[op].signature if definition is None and op in functions else definition


def _types(node: Message, definition: Message, side: str) -> list[int]:
    """The `DataType` of each of a node's inputs or outputs."""
    attributes = {attribute.name: attribute.default_value for attribute in definition.attr}
    attributes.update(node.attr)
    types: list[int] = []
    for argument in getattr(definition, side):
        if argument.type_list_attr:
            types += attributes[argument.type_list_attr].list.type
            continue
        dtype = attributes[argument.type_attr].type if argument.type_attr else argument.type
        count = attributes[argument.number_attr].i if argument.number_attr else 1
        types += [dtype] * _checked_count(count)
    return types


def _checked_count(count: int) -> int:
    if count > _MAX_TENSORS_OF_ONE_OP:
        raise ValueError(f"an op claims {count:,} tensors")
    return count
