"""A `GraphDef` that can be asked what depends on what, and cut down."""

from __future__ import annotations

import collections
from typing import Callable, Collection, Iterable, Iterator

import numpy as np

from tfharness.graph.compat import Message, v1
from tfharness.graph.saved.rewriting import become, split_name

#: These read no value of their input.
_SHAPE_OPS = {"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"}


class Nodes:
    """The nodes of a graph that `outputs` need, by name. Changes to them change the graph."""

    def __init__(self, graph: Message, outputs: Iterable[str]) -> None:
        self.graph = graph
        self.outputs = list(outputs)
        self._by_name = {node.name: node for node in graph.node}

    def __getitem__(self, tensor: str) -> Message:
        return self._by_name[split_name(tensor)[0]]

    def __iter__(self) -> Iterator[Message]:
        return iter(self.behind(self.outputs))

    def copy(self) -> Nodes:
        """Return a copy that has only the placeholders, and the nodes that are needed."""
        needed = {node.name for node in self}
        graph = v1.GraphDef(versions=self.graph.versions, library=self.graph.library)
        graph.node.extend(
            node for node in self.graph.node if node.name in needed or node.op == "Placeholder"
        )
        return Nodes(graph, self.outputs)

    def behind(
        self,
        tensors: Iterable[str],
        follow: Callable[[Message], Iterable[str]] = lambda node: node.input,
    ) -> list[Message]:
        """Return the nodes of these tensors, and all that `follow` leads to from them."""
        found: dict[str, Message] = {}
        pending = list(tensors)
        while pending:
            node = self[pending.pop()]
            if node.name not in found:
                found[node.name] = node
                pending += follow(node)
        return list(found.values())

    def values_behind(self, tensor: str) -> list[Message]:
        """Return the nodes whose values, and not only their shapes, decide this tensor."""
        return self.behind(
            [tensor], lambda node: [] if node.op in _SHAPE_OPS else data_inputs(node)
        )

    def reads(self, tensor: str, names: Collection[str]) -> bool:
        """Tell whether a tensor depends on the values of any of these nodes."""
        return any(node.name in names for node in self.values_behind(tensor))

    def users(self) -> dict[str, list[Message]]:
        """Return the nodes that take each node's outputs, by its name."""
        users = collections.defaultdict(list)
        for node in self:
            for name in node.input:
                users[split_name(name)[0]].append(node)
        return users

    def add(self, name: str) -> Message:
        """Add a node, which has only a name so far."""
        self._by_name[name] = self.graph.node.add(name=name)
        return self._by_name[name]


def data_inputs(node: Message) -> list[str]:
    """Return a node's inputs, without those that it only waits for."""
    return [name for name in node.input if not name.startswith("^")]


def is_random(node: Message) -> bool:
    """Tell whether a node draws random numbers."""
    return node.op.startswith(("Random", "Multinomial")) or "TruncatedNormal" in node.op


def make_constant(node: Message, value: np.ndarray, after: Iterable[str] = ()) -> None:
    """Make `node` a constant. Waiting for the nodes in `after` keeps it in their loop."""
    tensor = v1.make_tensor_proto(value)
    become(node, "Const", [f"^{name}" for name in after], dtype=tensor.dtype)
    node.attr["value"].tensor.CopyFrom(tensor)


def pass_on(node: Message, tensor: str) -> None:
    """Make `node` give this tensor as it is."""
    become(node, "Identity", [tensor], T=node.attr["T"].type)


def rank_of(nodes: Nodes, tensor: str) -> int | None:
    """Return a tensor's rank, if the graph has recorded it."""
    node, index = nodes[tensor], split_name(tensor)[1]
    shapes = node.attr["_output_shapes"].list.shape if "_output_shapes" in node.attr else []
    if node.op == "Placeholder" and "shape" in node.attr:
        shapes = [node.attr["shape"].shape]
    return (
        len(shapes[index].dim) if index < len(shapes) and not shapes[index].unknown_rank else None
    )
