"""From a saved graph to a frozen one that only acts, with its memory as inputs and outputs."""

from __future__ import annotations

from typing import Any, Collection, Mapping, NamedTuple, Sequence

import numpy as np

from tfharness.errors import FeedError, ScopeError
from tfharness.graph import checks, compat
from tfharness.graph.compat import Operation, Tensor, tf
from tfharness.graph.saved import extraction
from tfharness.graph.saved.loading import open_graph
from tfharness.graph.saved.rewriting import become
from tfharness.graph.saved.scope import SavedGraphScope, unsaved_message
from tfharness.importers.graphs import branches, noise
from tfharness.importers.graphs.editing import Nodes, is_random, make_constant, rank_of
from tfharness.importers.reading.files import Unsupported

_UPDATES = ("Assign", "AssignAdd", "AssignVariableOp", "AssignAddVariableOp")
#: A variable that is set from the result of one of these holds a statistic, and no memory.
_SUMMARIZING = ("Mean", "Sum", "Max", "Min", "FusedBatchNorm")


class Memory(NamedTuple):
    """A variable that the graph sets at each step, the op that does so, and its saved value."""

    variable: str
    update: Operation
    start: np.ndarray

    @property
    def names(self) -> tuple[str, str]:
        """The tensors that stand for it before and after a step, as distances from `start`."""
        return f"{self.variable}/state:0", f"{self.variable}/next_state:0"


class ActingGraph(NamedTuple):
    """What is left of a saved graph.

    Attributes:
        nodes: The graph, with its variables still in it.
        flags: What the flags of the pruned branches were taken to be, by their nodes' names.
        memories: The variables that became states.
        had_noise: Whether a draw was removed, so that the saved graph itself acts otherwise.
    """

    nodes: Nodes
    flags: dict[str, bool]
    memories: list[Memory]
    had_noise: bool


def acting_graph(
    scope: SavedGraphScope,
    inputs: Sequence[Tensor],
    constants: Mapping[str, Any],
    outputs: Sequence[Tensor],
) -> ActingGraph:
    """Return the part of the graph between `inputs` and `outputs`, of which the first is an action.

    `constants` has the values of those inputs, by name, that are the same at every step.
    """
    fed = {tensor.op.name for tensor in inputs if tensor.name not in constants}
    stated = {tensor.op.name for tensor in inputs} - fed
    memories = _memories(scope, inputs, fed, outputs)
    wanted = [*outputs, *(memory.update.inputs[1] for memory in memories)]
    nodes = Nodes(extraction.subgraph(scope.graph, inputs, wanted), compat.names(wanted))
    nodes.outputs = compat.names(outputs)
    for memory in memories:
        _make_state(nodes, memory)
    fed |= {nodes[memory.names[0]].name for memory in memories}

    def value_of(flag: str) -> bool | None:
        try:
            return bool(scope.run(f"{flag}:0", constants))
        except (FeedError, ScopeError, ValueError):
            return None

    # Dropout shows which way a flag trains, and its own mask must not be taken for a flag.
    nodes, flags = branches.prune(nodes, fed, stated, value_of, drawn=False)
    had_noise = any(map(is_random, nodes))
    noise.remove_dropout(nodes, fed)
    nodes, _ = branches.prune(nodes, fed, stated, value_of, drawn=True)
    noise.remove_sampling(nodes, fed)
    for node in branches.batch_statistics(nodes, fed):
        raise Unsupported(
            f"{node.name!r} normalizes by the batch, as batch norm does only while it trains, and "
            "no flag turns that off. Save the graph with training=False."
        )
    _fix_defaults(nodes)
    return ActingGraph(nodes.copy(), flags, memories, had_noise)


def frozen(scope: SavedGraphScope, nodes: Nodes, inputs: Sequence[str]) -> bytes:
    """Return the graph with the scope's variables as constants, or refuse what it may not run."""
    names = {node.name for node in nodes}
    if names & scope.unsaved & {node.name for node in nodes if node.op in compat.VARIABLE_OPS}:
        raise Unsupported(unsaved_message(names & scope.unsaved))
    weights = scope.get_weights(node.name for node in nodes if node.op in compat.VARIABLE_OPS)
    with open_graph(nodes.graph.SerializeToString(), weights, scope.source) as pruned:
        return pruned.extract(inputs, nodes.outputs, frozen=True)[0]


def scores_behind(nodes: Nodes, choice: str) -> str | None:
    """Return the tensor whose largest column is this choice, which a mask can then be laid on."""
    node = nodes[choice]
    while node.op in ("Identity", "Squeeze", "Cast", "Reshape", "ExpandDims"):
        node = nodes[node.input[0]]
    if node.op != "ArgMax" or nodes[node.input[1]].op != "Const":
        return None
    axis = int(tf.make_ndarray(nodes[node.input[1]].attr["value"].tensor))
    is_last = axis in (-1, (rank_of(nodes, node.input[0]) or 2) - 1)
    scores = node.input[0] if ":" in node.input[0] else f"{node.input[0]}:0"
    return scores if is_last and tf.as_dtype(node.attr["T"].type).is_floating else None


def _memories(
    scope: SavedGraphScope,
    inputs: Sequence[Tensor],
    fed: Collection[str],
    outputs: Sequence[Tensor],
) -> list[Memory]:
    memories = []
    for op in checks.ancestors(outputs, inputs):
        if op.type not in compat.VARIABLE_OPS:
            continue
        updates = [user for user in op.outputs[0].consumers() if user.type in _UPDATES]
        updates = [update for update in updates if _is_one_steps(update.inputs[1], inputs, fed)]
        if len(updates) > 1:
            raise Unsupported(f"it keeps a memory in {op.name!r}, which several ops set.")
        memories += [
            Memory(op.name, update, scope.get_weights([op.name])[op.name]) for update in updates
        ]
    return memories


def _is_one_steps(value: Tensor, inputs: Sequence[Tensor], fed: Collection[str]) -> bool:
    """Whether a value follows from the observation, with no sum over a batch on the way."""
    pending, seen = [value], set()
    while pending:
        op = pending.pop().op
        if op.name in fed:
            return True
        is_summary = op.type.startswith(_SUMMARIZING) and op.type not in ("Maximum", "Minimum")
        if op.name not in seen and not (is_summary or op.type == "Shape" or "gradients" in op.name):
            seen.add(op.name)
            pending += op.inputs
    return False


def _make_state(nodes: Nodes, memory: Memory) -> None:
    """Turn a variable into an input, and what it is set to into an output."""
    before, after = (name.partition(":")[0] for name in memory.names)
    dtype = tf.as_dtype(memory.start.dtype).as_datatype_enum
    become(nodes.add(before), "Placeholder", [], dtype=dtype)
    nodes[before].attr["shape"].shape.CopyFrom(tf.TensorShape(memory.start.shape).as_proto())
    start = nodes.add(f"{memory.variable}/start")
    make_constant(start, memory.start)
    become(nodes[memory.variable], "Add", [before, start.name], T=dtype)
    new = nodes.add(f"{memory.variable}/new")
    value = memory.update.inputs[1].name
    is_added = memory.update.type.startswith("AssignAdd")
    become(
        new, *(("Add", [memory.variable, value]) if is_added else ("Identity", [value])), T=dtype
    )
    become(nodes.add(after), "Sub", [new.name, start.name], T=dtype)
    for node in nodes.graph.node:
        if node.name == memory.update.name:
            become(node, "Identity", [new.name], T=dtype)
        elif node.op == "ReadVariableOp" and nodes[node.input[0]].name == memory.variable:
            is_later = f"^{memory.update.name}" in node.input
            become(node, "Identity", [new.name if is_later else memory.variable], T=dtype)
    nodes.outputs.append(memory.names[1])


def _fix_defaults(nodes: Nodes) -> None:
    """Make unnamed placeholders keep their defaults, or ONNX would offer them as inputs."""
    for node in nodes:
        if node.op == "PlaceholderWithDefault":
            if (rank_of(nodes, node.name) or 0) > 1:
                raise Unsupported(
                    f"{node.name}:0 has a default, and may be a state. Add it to --inputs: as a "
                    f"state, or with a constant, as in {node.name}:0=0."
                )
            become(node, "Identity", node.input, T=node.attr["dtype"].type)
