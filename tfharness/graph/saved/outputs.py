"""Guessing a graph's outputs, which only a SavedModel's signatures name."""

from __future__ import annotations

import re
from typing import Collection, Mapping

from tfharness.graph import compat
from tfharness.graph.compat import Graph, Operation, Tensor

_BOOKKEEPING_TYPES = re.compile(r"Assign|Apply|Scatter|Summary|Assert|Shape|Size$|Rank$|NoOp")
_BOOKKEEPING_NAMES = re.compile(r"(^|/)(gradients|global_norm|clip_by_global_norm|save)(_\d+)?/")
_LOOP_PLUMBING = re.compile(r"Enter|Switch|Merge|NextIteration|LoopCond|TensorArray|TensorList")
_RANDOM_TYPES = re.compile(r"Random|Multinomial|TruncatedNormal")
#: Stands among an op's sources for "some weights".
_WEIGHTS = ""


def likely_outputs(graph: Graph, inputs: Collection[str]) -> list[Tensor]:
    """The tensors at which a computation from the ops named in `inputs` ends.

    One ends where nothing goes on without another input or a random draw. So a policy's mean
    counts, although the sampled action and the loss are computed from it. Those that need the
    fewest inputs come first, and scalars last.
    """
    sources = _sources(graph, inputs)
    ends = [
        tensor
        for op, needed in sources.items()
        if op.name not in inputs and not needed.isdisjoint(inputs) and not _is_plumbing(op)
        for tensor in op.outputs
        if _is_data(tensor) and not any(sources.get(user) == needed for user in tensor.consumers())
    ]
    learned = [tensor for tensor in ends if _WEIGHTS in sources[tensor.op]]
    return sorted(learned or ends, key=lambda t: (t.shape.ndims == 0, len(sources[t.op])))


def _sources(graph: Graph, inputs: Collection[str]) -> Mapping[Operation, frozenset[str]]:
    """For each op of the forward pass, the inputs and random ops that it depends on."""
    ops = graph.get_operations()
    sources = {op: _own_sources(op, inputs) for op in ops}
    bookkeeping = {op for op in ops if _is_bookkeeping(op)}
    pending = ops[::-1]
    while pending:  # a loop's ops are visited again until nothing changes
        op = pending.pop()
        for user in (user for tensor in op.outputs for user in tensor.consumers()):
            follows = op in bookkeeping and not re.match("Shape|Size|Rank|Assert", op.type)
            newly_bookkeeping = follows and user not in bookkeeping
            if newly_bookkeeping:
                bookkeeping.add(user)
            if newly_bookkeeping or not sources[op] <= sources[user]:
                sources[user] |= sources[op]
                pending.append(user)
    return {op: needed for op, needed in sources.items() if op not in bookkeeping}


def _own_sources(op: Operation, inputs: Collection[str]) -> frozenset[str]:
    if op.name in inputs or _RANDOM_TYPES.search(op.type):
        return frozenset([op.name])
    is_matrix = op.type == "Const" and len(compat.static_shape(op.outputs[0]) or ()) >= 2
    return frozenset([_WEIGHTS] if is_matrix or op.type in compat.VARIABLE_OPS else [])


def _is_bookkeeping(op: Operation) -> bool:
    if op.type.startswith(("TensorArray", "TensorList")):
        return bool(_BOOKKEEPING_NAMES.search(op.name))
    return bool(_BOOKKEEPING_TYPES.search(op.type) or _BOOKKEEPING_NAMES.search(op.name))


def _is_plumbing(op: Operation) -> bool:
    in_loop = re.search(r"(^|/)while(_\d+)?/", op.name) and op.type != "Exit"
    return bool(in_loop or _LOOP_PLUMBING.search(op.type))


def _is_data(tensor: Tensor) -> bool:
    return tensor.dtype.is_floating or tensor.dtype.is_integer or tensor.dtype.is_bool
