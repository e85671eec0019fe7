"""Any saved graph as a policy, from the names of its tensors."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from pathlib import Path
from typing import Any, Mapping, Sequence

import numpy as np

from tfharness.errors import FeedError, ScopeError, warn
from tfharness.graph import checks
from tfharness.graph.compat import Tensor, static_shape
from tfharness.graph.saved.loading import load_graph, open_graph
from tfharness.graph.saved.scope import SavedGraphScope
from tfharness.importers import network, spaces, vec_normalize
from tfharness.importers.graphs import checking
from tfharness.importers.graphs.acting import ActingGraph, acting_graph, frozen, scores_behind
from tfharness.importers.graphs.editing import Nodes
from tfharness.importers.network import Imported
from tfharness.importers.reading.files import Unsupported
from tfharness.importers.request import Request
from tfharness.policies.imported.graph import GraphConfig, GraphPolicy
from tfharness.spaces import Space

_INPUT_ROLES = "obs", "state", "seq_lens", "prev_action", "prev_reward"
_OUTPUT_ROLES = "action", "state", "next_state"
_LENGTHS = re.compile(r"(?i)seq(uence)?_?len")


def import_graph(path: Path, request: Request) -> Imported:
    """Return the policy that the named tensors of the graph at `path` make."""
    request.refuse_unused("a saved graph", "inputs", "outputs", "normalizer")
    with load_graph(path) as scope:
        return policy_from_scope(scope, request, {"library": "saved graph", "algorithm": None})


def policy_from_scope(
    scope: SavedGraphScope, request: Request, facts: dict[str, str | None]
) -> Imported:
    """Return the policy that the named tensors of an open graph make."""
    try:
        config, observations, actions = _checked_config(scope, request)
    except (FeedError, ScopeError) as error:
        raise Unsupported(str(error)) from None
    weights = {}
    if isinstance(request.normalizer, Path):
        path = vec_normalize.find_normalizer(Path(scope.source), request.normalizer)
        for layer in vec_normalize.read_normalizer(path, spaces.foreign_space(observations)):
            if layer.weights["mean"].size != observations.encoded_size:
                raise Unsupported(f"{path} doesn't fit the observations {observations}.")
            bounds = {name: value for name, value in layer.options.items() if name != "kind"}
            config = dataclasses.replace(config, filter=bounds)
            weights = {f"filter/{k}": array.astype(float) for k, array in layer.weights.items()}
            facts = {**facts, "normalizer": request.normalizer.name}
    content = network.policy_content(GraphPolicy, observations, actions, config, weights)
    return Imported(GraphPolicy, content, facts)


def _checked_config(scope: SavedGraphScope, request: Request) -> tuple[GraphConfig, Space, Space]:
    input_words, output_words = _named_tensors(scope, request)
    action_leaves = len(request.actions.leaves) if request.actions else 1
    outputs = [_parse(scope, word, _OUTPUT_ROLES) for word in output_words]
    _fill_roles(outputs, ["action"] * action_leaves, "state")
    results = [item["tensor"] for item in outputs if item["role"] == "action"]
    next_states = [item["tensor"] for item in outputs if item["role"] != "action"]

    inputs = [_parse(scope, word, _INPUT_ROLES) for word in input_words]
    constants = {
        item["tensor"].name: _constant(item) for item in inputs if item["role"] == "constant"
    }
    acting = acting_graph(
        scope, [item["tensor"] for item in inputs], constants, [*results, *next_states]
    )
    inputs += _unnamed_lengths(scope, inputs, acting, [*results, *next_states])
    for item in inputs:
        if item["role"] is None and _LENGTHS.search(item["tensor"].name):
            item["role"] = "seq_lens"
    observed = sum(item["role"] in (None, "obs", "state") for item in inputs) - len(next_states)
    _fill_roles(inputs, ["obs"] * observed, "state")
    obs = [item["tensor"] for item in inputs if item["role"] == "obs"]
    states = [item["tensor"] for item in inputs if item["role"] == "state"]
    leaves = len(request.observations.leaves) if request.observations else 1
    if len(obs) not in (1, leaves) or len(states) != len(next_states) or not results:
        raise Unsupported(
            f"its named tensors make {len(obs)} observations and {len(states)} states as inputs, "
            f"and {len(results)} actions and {len(next_states)} states as outputs. Give each "
            "state in both --inputs and --outputs, and --env for a nested observation."
        )

    observations = request.observations.space if request.observations else _box_of(obs[0], states)
    actions = request.actions.space if request.actions else _action_space(scope, acting.nodes)
    _check_actions(results, actions)
    nodes = acting.nodes
    for index, leaf in enumerate(actions.leaves):
        if leaf.discrete and not leaf.shape and leaf.low == 0:
            scores = scores_behind(nodes, nodes.outputs[index])
            if scores and _width_of(scope, scores) == leaf.encoded_size:
                nodes.outputs[index] = scores
    needed = {node.name for node in nodes}
    specs = _input_specs(
        [item for item in inputs if item["role"] != "constant" or item["tensor"].op.name in needed],
        observations,
        actions,
    )
    for memory in acting.memories:
        shape, dtype = list(memory.start.shape), memory.start.dtype.name
        specs.append(
            {"role": "state", "name": memory.names[0], "dtype": dtype, "batch": [], "shape": shape}
        )
    data = frozen(scope, nodes, [spec["name"] for spec in specs])
    row_by_row = any(spec["batch"][:1] != [-1] for spec in specs if spec["role"] != "constant")
    names = nodes.outputs
    config = GraphConfig(
        np.frombuffer(data, np.uint8),
        specs,
        names[: len(results)],
        names[len(results) :],
        row_by_row,
    )
    if not row_by_row and not checking.takes_batches(config, observations, actions):
        config = dataclasses.replace(config, row_by_row=True)
    with (
        open_graph(data, {}, scope.source) if acting.had_noise else contextlib.nullcontext(scope)
    ) as source:
        checking.require_same_steps(source, acting, config, observations, actions)
    return config, observations, actions


def _constant(item: Mapping[str, Any]) -> np.ndarray:
    shape = [size or 1 for size in static_shape(item["tensor"]) or ()]
    return np.full(shape, item["value"], item["tensor"].dtype.base_dtype.as_numpy_dtype)


def _unnamed_lengths(
    scope: SavedGraphScope, inputs: list[dict[str, Any]], acting: ActingGraph, outputs: list[Tensor]
) -> list[dict[str, Any]]:
    """Return the sequence lengths that the graph needs, and refuse any other unnamed input."""
    named = {item["tensor"].op.name for item in inputs}
    if any(node.name in scope.blocked and node.name not in named for node in acting.nodes):
        scope.function(
            {item["tensor"].name: item["tensor"] for item in inputs}, outputs
        )  # it says why not
    named.update(acting.nodes[memory.names[0]].name for memory in acting.memories)
    unfed = [
        f"{node.name}:0"
        for node in acting.nodes
        if node.op == "Placeholder"
        and node.name not in named
        and node.name.rpartition("/stand_in_")[0] not in named
    ]
    others = sorted(name for name in unfed if not _LENGTHS.search(name))
    if others:
        raise Unsupported(
            f"its outputs also need {', '.join(others[:8])}. Add each to --inputs: as a state, "
            f"as ROLE=TENSOR, or with a constant, as in {others[0]}=0."
        )
    return [{"role": "seq_lens", "tensor": _tensor(scope, name)} for name in unfed]


def _width_of(scope: SavedGraphScope, name: str) -> int | None:
    return (static_shape(_tensor(scope, name)) or (None,))[-1]


def _named_tensors(scope: SavedGraphScope, request: Request) -> tuple[Sequence[str], Sequence[str]]:
    """What the user named, or else a SavedModel's only input and only output."""
    signature = scope.signatures.get("serving_default") or {"inputs": {}, "outputs": {}}
    named = []
    for words, side in ((request.inputs, "inputs"), (request.outputs, "outputs")):
        known = signature[side]
        words = words or (list(known.values()) if len(known) == 1 else [])
        if not words:
            raise Unsupported(
                "a saved graph doesn't say which tensors are the observation and the action. Name "
                f"them with --inputs (it has {', '.join(list(scope.inputs)[:8])}) and --outputs "
                f"(likely among {', '.join(list(scope.outputs)[:8])}). `tfharness inspect` shows "
                "their shapes."
            )
        named.append(["=".join(_by_key(word.split("="), known)) for word in words])
    return named[0], named[1]


def _by_key(parts: list[str], signature: Mapping[str, str]) -> list[str]:
    """Put tensors' names in the place of a signature's keys. A role in front stays as it is."""
    is_role = len(parts) > 1 and parts[0] in (*_INPUT_ROLES, *_OUTPUT_ROLES)
    return [p if is_role and not i else signature.get(p, p) for i, p in enumerate(parts)]


def _parse(scope: SavedGraphScope, word: str, roles: Sequence[str]) -> dict[str, Any]:
    """Read "name", "role=name" or "name=number"."""
    left, equals, right = word.partition("=")
    if not equals:
        return {"role": None, "tensor": _tensor(scope, left)}
    try:
        value = float({"true": "1", "false": "0"}.get(right.lower(), right))
    except ValueError:
        if left not in roles:
            raise Unsupported(f"{left!r} isn't a role. Use one of {', '.join(roles)}.") from None
        return {"role": left, "tensor": _tensor(scope, right)}
    return {"role": "constant", "tensor": _tensor(scope, left), "value": value}


def _tensor(scope: SavedGraphScope, name: str) -> Tensor:
    return checks.own_element(scope.graph, name if ":" in name else f"{name}:0")


def _fill_roles(items: list[dict[str, Any]], first: list[str], rest: str) -> None:
    """Give those with no role the `first` roles that aren't yet taken, and then `rest`."""
    first = first[sum(item["role"] in first for item in items) :]
    for item in items:
        if item["role"] is None:
            item["role"] = first.pop() if first else rest


def _input_specs(
    inputs: list[dict[str, Any]], observations: Space, actions: Space
) -> list[dict[str, Any]]:
    """Describe each input as `GraphConfig` has it."""
    is_split = sum(item["role"] == "obs" for item in inputs) == len(observations.leaves)
    leaves = iter(enumerate(observations.leaves))
    specs = []
    for item in inputs:
        tensor = item["tensor"]
        spec = {key: value for key, value in item.items() if key != "tensor"}
        widths = None
        if item["role"] == "obs" and is_split:
            spec["leaf"], leaf = next(leaves)
            widths = {leaf.low.size, leaf.encoded_size}
        elif item["role"] == "obs":
            widths = {observations.encoded_size}
        elif item["role"] == "prev_action":
            if len({leaf.discrete for leaf in actions.leaves}) > 1:
                raise Unsupported("a previous action of mixed kinds isn't supported.")
            widths = {sum(leaf.low.size for leaf in actions.leaves)}
        elif item["role"] in ("prev_reward", "seq_lens"):
            widths = {1}
        batch, shape = _split_axes(tensor, widths, item["role"])
        dtype = tensor.dtype.base_dtype.name
        specs.append({**spec, "name": tensor.name, "dtype": dtype, "batch": batch, "shape": shape})
    return specs


def _split_axes(tensor: Tensor, widths: set[int] | None, role: str) -> tuple[list[int], list[int]]:
    """Return the sizes of a tensor's batch and time axes, and the shape of one value."""
    shape = static_shape(tensor)
    if shape is None:
        if role == "state":
            raise Unsupported(f"{tensor.name} has no shape, so the size of its state is unknown.")
        return ([], []) if widths is None else ([-1], [] if role == "seq_lens" else [max(widths)])
    if role == "state" and not (shape[:1] == (None,) and _known(shape[1:]) is not None):
        # Any axis may be the batch's, so one row carries the whole tensor.
        if shape.count(None) > 1:
            raise Unsupported(f"{tensor.name} has the shape {list(shape)}, so its size is unknown.")
        return [], [size or 1 for size in shape]
    for axes in (1, 2, 0) if role != "constant" or None in shape else (0,):
        own = _known(shape[axes:])
        if axes > len(shape) or own is None:
            continue
        if widths is None or int(np.prod(own)) in widths:
            return [size or unknown for size, unknown in zip(shape[:axes], (-1, 1))], own
    needed = f", and needs {max(widths)} numbers in each row" if widths else ""
    raise Unsupported(f"{tensor.name}, the {role}, has the shape {list(shape)}{needed}.")


def _known(shape: Sequence[int | None]) -> list[int] | None:
    """Return the sizes, or None if any of them isn't known."""
    sizes = [size for size in shape if size is not None]
    return sizes if len(sizes) == len(shape) else None


def _box_of(obs: Tensor, states: Sequence[Tensor]) -> Space:
    shape = static_shape(obs) or (None,)
    has_time = len(shape) > 2 and (bool(states) or shape[1] is None)
    own = _known(shape[2:] if has_time else shape[1:] or shape)
    if own is None:
        raise Unsupported(f"{obs.name} doesn't show the observation's shape. Pass --env.")
    flat = spaces.unbounded_box(int(np.prod(np.array(own, float)))).space
    return Space(flat.low.reshape(own), flat.high.reshape(own))


def _action_space(scope: SavedGraphScope, nodes: Nodes) -> Space:
    action = _tensor(scope, nodes.outputs[0])
    scores = scores_behind(nodes, action.name)
    width = _width_of(scope, scores or action.name)
    if width is None or not (scores or action.dtype.is_floating):
        raise Unsupported(f"{action.name} doesn't show the action's space. Pass --env.")
    if scores:
        return spaces.choices(width).space
    warn(
        f"Assumed that {action.name} is a continuous action with no bounds. If it is a choice's "
        "logits, or has bounds, pass --env."
    )
    return spaces.unbounded_box(width).space


def _check_actions(results: Sequence[Tensor], actions: Space) -> None:
    if len(results) != len(actions.leaves):
        raise Unsupported(f"the actions {actions} need {len(actions.leaves)} output tensors.")
    for tensor, leaf in zip(results, actions.leaves):
        width = leaf.encoded_size if tensor.dtype.is_floating else leaf.low.size
        shape = static_shape(tensor)
        if shape is None or shape[-1:] == (None,) or (width == 1 and len(shape) < 2):
            continue
        ends = [_known(shape[axes:]) for axes in range(len(shape))]
        if not any(end and np.prod(end) == width for end in ends):
            raise Unsupported(
                f"{tensor.name} has the shape {list(shape)}, and the actions {leaf} need {width} "
                "numbers in each row."
            )
