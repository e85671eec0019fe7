"""Saved variables under the names, and in the layouts, that a scope has them."""

from __future__ import annotations

import re
from typing import Iterable, Mapping

import numpy as np
from google.protobuf.message import DecodeError

from tfharness.errors import CheckpointError
from tfharness.graph import compat
from tfharness.graph.compat import Variable, v1
from tfharness.graph.saved_files import require_saved_graph
from tfharness.system.files import PathLike

#: What cells called their variables before TF 1.2.
_OLD_NAMES = {"weights": "kernel", "biases": "bias"}


def as_in_scope(
    saved: Mapping[str, np.ndarray],
    variables: Mapping[str, Variable],
    rename: Mapping[str, str],
    former_names: Mapping[str, str],
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Return the saved values by their new names, and the saved name behind each of those.

    Raises:
        CheckpointError: A start in `rename` matches nothing, or two values get one name.
    """
    for start in rename:
        if not any(key.startswith(start) for key in saved):
            raise CheckpointError(f"rename has {start!r}, and no saved name starts so.")
    moved = {
        old: new for new, old in former_names.items() if new not in saved and old not in variables
    }
    sources: dict[str, str] = {}
    for key in saved:
        start = max((start for start in rename if key.startswith(start)), key=len, default="")
        name = rename.get(start, "") + key[len(start) :]
        layer, _, part = name.rpartition("/")
        newer = f"{layer}/{_OLD_NAMES.get(part)}"
        if compat.without_cell_level(newer) in variables and name not in variables:
            name = newer
        name = moved.get(name, name)
        if sources.setdefault(name, key) != key:
            raise CheckpointError(f"Both {sources[name]!r} and {key!r} would become {name!r}.")
    values = {name: saved[key] for name, key in sources.items()}
    for name in list(values):
        _split_v1_lstm(values, name, variables)
    return values, sources


def require_same_gates(
    variables: Mapping[str, Variable],
    restored: Iterable[str],
    sources: Mapping[str, str],
    path: PathLike,
) -> None:
    """Refuse a Keras LSTM or GRU whose gates had another activation, as they do across versions."""
    by_portable_name = {
        compat.without_cell_level(name): (name, key) for name, key in sources.items()
    }
    for name in restored:
        if (
            not name.endswith("/recurrent_kernel")
            or name not in by_portable_name
            or "simple_rnn" in name
        ):
            continue
        ours, (renamed, theirs) = variables[name].op.name, by_portable_name[name]
        ours_hard = _has_hard_gates(compat.names(variables[name].graph.get_operations()), ours)
        theirs_hard = _saved_gates_are_hard(path, theirs)
        if theirs_hard is None:  # only TF 2 gives the cell a level in the name
            theirs_hard = (
                ours_hard if renamed == ours else theirs == compat.without_cell_level(theirs)
            )
        if ours_hard != theirs_hard:
            saved, own = ("hard_sigmoid", "sigmoid") if theirs_hard else ("sigmoid", "hard_sigmoid")
            raise CheckpointError(
                f"The gates of {theirs.rpartition('/')[0]!r} in {path} use {saved}, and this "
                f'scope\'s use {own}. Make it a Keras layer with recurrent_activation="{saved}".'
            )


def _split_v1_lstm(
    values: dict[str, np.ndarray], name: str, variables: Mapping[str, Variable]
) -> None:
    """TF 1's cell has one kernel over the input and h, gates i, g, f, o, and adds 1 to f."""
    layer, _, part = name.rpartition("/")
    recurrent = variables.get(compat.without_cell_level(f"{layer}/recurrent_kernel"))
    if (
        part != "kernel"
        or recurrent is None
        or f"{layer}/recurrent_kernel" in values
        or f"{layer}/bias" not in values
    ):
        return
    units, gates = recurrent.shape.as_list()
    if gates == 4 * units and values[name].shape[1:] == values[f"{layer}/bias"].shape == (gates,):
        order = np.arange(gates).reshape(4, units)[[0, 2, 1, 3]].ravel()
        kernel, bias = values[name][:, order], values[f"{layer}/bias"][order]
        values[name], values[f"{layer}/recurrent_kernel"] = kernel[:-units], kernel[-units:]
        values[f"{layer}/bias"] = bias + np.repeat([0, 1, 0, 0], units).astype(bias.dtype)


def _saved_gates_are_hard(path: PathLike, variable: str) -> bool | None:
    graph = require_saved_graph(path).graph
    if graph is None or graph.suffix != ".meta":
        return None
    try:
        nodes = v1.MetaGraphDef.FromString(graph.read_bytes()).graph_def.node
    except (OSError, DecodeError):
        return None
    return _has_hard_gates((node.name for node in nodes), variable)


def _has_hard_gates(op_names: Iterable[str], variable: str) -> bool:
    """`hard_sigmoid` is the only part of such a layer that clips."""
    layer = compat.without_cell_level(variable).rpartition("/")[0].rpartition("/")[2]
    inside = re.compile(rf"(^|/){re.escape(layer)}(_\d+)?/.*clip_by_value")
    return any(inside.search(name) and "gradients" not in name for name in op_names)
