"""Taking dropout and sampling out of a graph, so that it gives the mean or the likeliest choice."""

from __future__ import annotations

from typing import Collection

import numpy as np

from tfharness.graph.compat import Message, tf
from tfharness.graph.saved.rewriting import become
from tfharness.importers.graphs.editing import Nodes, data_inputs, is_random, make_constant, pass_on
from tfharness.importers.reading.files import Unsupported

#: What stands in for each draw. With equal uniform draws, the Gumbel trick gives the mode.
_CENTRES = {"RandomStandardNormal": 0.0, "TruncatedNormal": 0.0, "RandomUniform": 0.5}
#: These turn a draw into a decision, which has no centre.
_DECIDING = {"Floor", "Round", "Ceil", "Sign", "Less", "LessEqual", "Greater", "GreaterEqual"}


def remove_dropout(nodes: Nodes, fed: Collection[str]) -> None:
    """Bypass each product of a rescaled tensor and a random mask."""

    def is_mask(tensor: str) -> bool:
        behind = nodes.values_behind(tensor)
        is_drawn = any(node.op == "RandomUniform" for node in behind)
        decides = nodes[tensor].op in ("Cast", *_DECIDING)
        return decides and is_drawn and not any(node.name in fed for node in behind)

    for node in list(nodes):
        inputs = data_inputs(node)
        if node.op not in ("Mul", "Select", "SelectV2"):
            continue
        for mask, kept in (inputs[:2], inputs[1::-1])[: 2 if node.op == "Mul" else 1]:
            if nodes[kept].op in ("Mul", "RealDiv", "Div") and is_mask(mask):
                sources = [name for name in data_inputs(nodes[kept]) if nodes.reads(name, fed)]
                is_zeroed = node.op == "Mul" or not any(
                    map(is_random, nodes.values_behind(inputs[2]))
                )
                if (
                    len(sources) == 1
                    and is_zeroed
                    and _scales_by_chance(nodes, kept, sources[0], mask)
                ):
                    pass_on(node, sources[0])
                    break


def remove_sampling(nodes: Nodes, fed: Collection[str]) -> None:
    """Replace each draw by its centre.

    Raises:
        Unsupported: A draw has no centre.
    """
    drawing = [node for node in nodes if is_random(node)]
    for node in nodes if drawing else ():
        if node.op in _DECIDING and not nodes.reads(node.name, fed):
            _refuse([draw for draw in nodes.values_behind(node.name) if is_random(draw)])
    _refuse([node for node in drawing if node.op not in (*_CENTRES, "Multinomial")])
    for node in drawing:
        _replace(nodes, node)


def _scales_by_chance(nodes: Nodes, kept: str, source: str, mask: str) -> bool:
    """Dropout's factor comes from where the mask's chance does, unless TF 2 folded it."""
    (factor,) = set(data_inputs(nodes[kept])) - {source}
    behind = nodes.values_behind(factor)
    shared = {node.name for node in behind} & {node.name for node in nodes.values_behind(mask)}
    return bool(shared) or all("dropout" in node.name.lower() for node in behind)


def _refuse(draws: list[Message]) -> None:
    if draws:
        raise Unsupported(
            f"its action depends on the {draws[0].op} op {draws[0].name!r}, in a way that has no "
            "noiseless form. With --outputs, name a tensor from before that."
        )


def _replace(nodes: Nodes, node: Message) -> None:
    first_input, first_type = node.input[0], node.attr["T"].type

    def constant(value: np.ndarray) -> str:
        source, added = nodes[first_input], nodes.add(f"{node.name}/noiseless")
        make_constant(added, value, [] if source.op == "Placeholder" else [source.name])
        return added.name

    if node.op == "Multinomial":
        dtype = node.attr["output_dtype"].type or tf.int64.as_datatype_enum
        axis, best = constant(np.array(1, np.int32)), nodes.add(f"{node.name}/likeliest")
        become(best, "ArgMax", [first_input, axis], T=first_type, output_type=dtype)
        become(node, "ExpandDims", [best.name, axis], T=dtype)
    else:
        dtype = node.attr["dtype"].type
        centre = constant(np.array(_CENTRES[node.op], tf.as_dtype(dtype).as_numpy_dtype))
        become(node, "Fill", [first_input, centre], T=dtype, index_type=first_type)
