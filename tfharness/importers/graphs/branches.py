"""Pruning the branches of a graph that only serve training or exploration.

Names don't say which way a flag such as `is_training` or `deterministic` should go. So each is
tried both ways, and the way is taken that leaves fewer draws, updates and statistics of the batch.
"""

from __future__ import annotations

import math
from typing import Callable, Collection, Mapping

import numpy as np

from tfharness.graph.compat import Message, tf
from tfharness.graph.saved.rewriting import become, split_name
from tfharness.importers.graphs.editing import (
    Nodes,
    data_inputs,
    is_random,
    make_constant,
    pass_on,
    rank_of,
)

#: The ops that branch, and which input of each is its condition.
_CONDITIONS = {"Switch": 1, "RefSwitch": 1, "Select": 0, "SelectV2": 0}
#: These give their first input on, so that many conditions may be one flag.
_PASSING = {"Identity", "Enter", "Switch", "Squeeze", "LogicalNot"}


def prune(
    nodes: Nodes,
    fed: Collection[str],
    stated: Collection[str],
    value_of: Callable[[str], bool | None],
    drawn: bool,
) -> tuple[Nodes, dict[str, bool]]:
    """Return the graph without its branches for training, and the value of each flag in that.

    Args:
        nodes: The graph.
        fed: The nodes whose values change from step to step.
        stated: The nodes that the user gave a constant for, which decides their branches.
        value_of: Gives a flag's value in the saved graph, or None if it has none.
        drawn: Whether to settle the conditions that are drawn at random, or the fixed ones.
    """
    chosen: dict[str, bool] = {}
    for flag in _flags(nodes, fed, drawn):
        if flag not in {node.name for node in nodes}:
            continue  # it was inside a branch that is gone
        ways = {value: _with_flag(nodes, flag, value) for value in (False, True)}
        costs = {value: _cost(way, fed) for value, way in ways.items()}
        if costs[False] != costs[True] and (drawn or not nodes.reads(flag, stated)):
            value: bool | None = costs[True] < costs[False]
        else:
            value = None if drawn else value_of(flag)
        if value is not None:
            nodes, chosen[flag] = ways[value], value
    return nodes, chosen


def batch_statistics(nodes: Nodes, fed: Collection[str]) -> list[Message]:
    """Return the nodes that normalize by the batch, as batch norm does while it trains."""
    users = nodes.users()

    def has_variance(mean: Message) -> bool:
        near = [*users[mean.name], *(far for user in users[mean.name] for far in users[user.name])]
        return any(node.op in ("SquaredDifference", "Sub") for node in near)

    return [
        node
        for node in nodes
        if (
            node.op.startswith("FusedBatchNorm")
            and ("is_training" not in node.attr or node.attr["is_training"].b)
        )
        or (node.op == "Mean" and _is_over_rows(nodes, node) and has_variance(node))
        if nodes.reads(node.name, fed)
        if not _is_layer_norm(nodes, node)
    ]


def _is_over_rows(nodes: Nodes, mean: Message) -> bool:
    axes = nodes[mean.input[1]]
    is_matrix = (rank_of(nodes, mean.input[0]) or 0) > 1
    return (
        is_matrix
        and axes.op == "Const"
        and 0 in np.ravel(tf.make_ndarray(axes.attr["value"].tensor))
    )


def _is_layer_norm(nodes: Nodes, node: Message) -> bool:
    """Keras makes a layer norm of the fused op, on a reshaped input and with no learned scale."""
    return node.op != "Mean" and nodes[node.input[1]].op == "Fill"


def _flags(nodes: Nodes, fed: Collection[str], drawn: bool) -> list[str]:
    """The sources of the conditions that are `drawn`, or else are the same at every step."""
    flags = []
    for name in dict.fromkeys(_source(nodes, node)[0] for node in nodes if node.op in _CONDITIONS):
        behind = nodes.behind([name])
        is_drawn = any(map(is_random, nodes.values_behind(name))) and not nodes.reads(name, fed)
        is_fixed = not any(node.name in fed or node.op.endswith("NextIteration") for node in behind)
        if is_drawn == drawn and (drawn or (is_fixed and not rank_of(nodes, name))):
            flags.append(name)
    return flags


def _source(nodes: Nodes, branching: Message) -> tuple[str, bool]:
    """The node that a condition comes from, and whether it is negated on the way."""
    node, negated = nodes[branching.input[_CONDITIONS[branching.op]]], False
    while node.op in _PASSING:
        negated ^= node.op == "LogicalNot"
        node = nodes[node.input[0]]
    return node.name, negated


def _cost(nodes: Nodes, fed: Collection[str]) -> float:
    if not nodes.reads(nodes.outputs[0], fed):
        return math.inf  # a random action alone
    signs = [node for node in nodes if is_random(node) or node.op.startswith("Assign")]
    return len(signs) + len(batch_statistics(nodes, fed))


def _with_flag(nodes: Nodes, flag: str, value: bool) -> Nodes:
    nodes = nodes.copy()
    taken = {}
    for node in nodes:
        if node.op in _CONDITIONS:
            source, negated = _source(nodes, node)
            if source == flag:
                taken[node.name] = int(value != negated)
    switches = {name: way for name, way in taken.items() if nodes[name].op.endswith("Switch")}
    dead = _dead(nodes, switches)
    for node in nodes:
        inputs = [name for name in node.input if not _is_dead(name, dead, switches)]
        # What read a switch's second output reads its only one.
        inputs = [
            split_name(name)[0] if name[0] != "^" and split_name(name)[0] in switches else name
            for name in inputs
        ]
        if node.name in dead:
            continue
        if node.name in switches:
            become(
                node,
                "RefIdentity" if node.op == "RefSwitch" else "Identity",
                inputs[:1],
                T=node.attr["T"].type,
            )
        elif node.name in taken:
            pass_on(node, inputs[2 - taken[node.name]])
        elif node.op == "Merge" and len(inputs) < len(node.input):
            pass_on(node, inputs[0])
        else:
            node.input[:] = inputs
    if switches:
        make_constant(nodes[flag], np.array(value))
    return nodes


def _dead(nodes: Nodes, switches: Mapping[str, int]) -> set[str]:
    """The nodes that never run if each of these switches always takes the given way."""
    users = nodes.users()
    dead: set[str] = set()
    pending = [user for name in switches for user in users[name]]
    while pending:
        node = pending.pop()
        gone = [_is_dead(name, dead, switches) for name in node.input]
        if node.op == "Merge":  # it needs one input. A loop's needs the one from outside.
            gone = [
                all(
                    _is_dead(name, dead, switches)
                    for name in data_inputs(node)
                    if nodes[name].op != "NextIteration"
                )
            ]
        if any(gone) and node.name not in dead:
            dead.add(node.name)
            pending += users[node.name]
    return dead


def _is_dead(tensor: str, dead: Collection[str], switches: Mapping[str, int]) -> bool:
    name, index = split_name(tensor)
    return name in dead or (not tensor.startswith("^") and switches.get(name, index) != index)
