"""Any saved graph as a policy, from the names of its tensors."""

from __future__ import annotations

import dataclasses
import re
from pathlib import Path
from typing import Any, Mapping, Sequence

import numpy as np

from tfharness.errors import FeedError, ScopeError, warn
from tfharness.graph import checks
from tfharness.graph.compat import Message, Tensor, static_shape, v1
from tfharness.graph.saved.loading import load_graph
from tfharness.graph.saved.scope import SavedGraphScope
from tfharness.graph.scope import GraphScope
from tfharness.importers import network, noise, spaces, vec_normalize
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
        config, observations, actions = _describe(scope, request)
        if not config.row_by_row and not _takes_batches(config, observations, actions):
            config = dataclasses.replace(config, row_by_row=True)
        _try_out(config, observations, actions, rows=1)
    except (FeedError, ScopeError) as error:
        raise Unsupported(str(error)) from None
    weights = {}
    if isinstance(request.normalizer, Path):
        path = vec_normalize.find_normalizer(Path(scope.source), request.normalizer)
        for layer in vec_normalize.read_normalizer(path):
            if layer.weights["mean"].size != observations.encoded_size:
                raise Unsupported(f"{path} doesn't fit the observations {observations}.")
            bounds = {name: value for name, value in layer.options.items() if name != "kind"}
            config = dataclasses.replace(config, filter=bounds)
            weights = {f"filter/{k}": array.astype(float) for k, array in layer.weights.items()}
            facts = {**facts, "normalizer": request.normalizer.name}
    content = network.policy_content(GraphPolicy, observations, actions, config, weights)
    return Imported(GraphPolicy, content, facts)


def _describe(scope: SavedGraphScope, request: Request) -> tuple[GraphConfig, Space, Space]:
    input_words, output_words = _named_tensors(scope, request)
    action_leaves = len(request.actions.leaves) if request.actions else 1
    outputs = [_parse(scope, word, _OUTPUT_ROLES) for word in output_words]
    _fill_roles(outputs, ["action"] * action_leaves, "state")
    results = [item["tensor"] for item in outputs if item["role"] == "action"]
    next_states = [item["tensor"] for item in outputs if item["role"] != "action"]

    inputs = [_parse(scope, word, _INPUT_ROLES) for word in input_words]
    inputs += _unnamed_lengths(scope, inputs, [*results, *next_states])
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
    actions = request.actions.space if request.actions else _action_space(results[0])
    _check_actions(results, actions)
    specs = _input_specs(inputs, observations, actions)
    names = [tensor.name for tensor in (*results, *next_states)]
    data, _ = scope.extract([spec["name"] for spec in specs], names, frozen=True)
    definition = v1.GraphDef.FromString(data)
    _fix_defaults(definition)
    noise.remove(definition)
    graph = np.frombuffer(definition.SerializeToString(deterministic=True), np.uint8)
    row_by_row = any(spec["batch"][:1] != [-1] for spec in specs if spec["role"] != "constant")
    config = GraphConfig(graph, specs, names[: len(results)], names[len(results) :], row_by_row)
    return config, observations, actions


def _unnamed_lengths(
    scope: SavedGraphScope, inputs: list[dict[str, Any]], outputs: list[Tensor]
) -> list[dict[str, Any]]:
    """Return the sequence lengths that `outputs` need, and refuse any other unnamed placeholder."""
    needed = checks.ancestors(outputs, [item["tensor"] for item in inputs])
    unfed = [op for op in needed if op.type == "Placeholder" and op.name not in scope.blocked]
    others = sorted(op.outputs[0].name for op in unfed if not _LENGTHS.search(op.name))
    if others:
        raise Unsupported(
            f"its outputs also need {', '.join(others[:8])}. Add each to --inputs: as a state, "
            f"as ROLE=TENSOR, or with a constant, as in {others[0]}=0."
        )
    return [{"role": "seq_lens", "tensor": op.outputs[0]} for op in unfed]


def _fix_defaults(graph: Message) -> None:
    """Make unnamed placeholders keep their defaults, or ONNX would offer them as inputs."""
    for node in graph.node:
        if node.op == "PlaceholderWithDefault":
            dtype = node.attr["dtype"].type
            node.op = "Identity"
            node.ClearField("attr")
            node.attr["T"].type = dtype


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


def _action_space(action: Tensor) -> Space:
    op = action.op
    while op.type in ("Identity", "Squeeze", "Cast", "Reshape", "StridedSlice"):
        op = op.inputs[0].op
    is_choice = op.type in ("ArgMax", "Multinomial")
    shape = static_shape(op.inputs[0] if is_choice else action)
    if not shape or shape[-1] is None or not (is_choice or action.dtype.is_floating):
        raise Unsupported(f"{action.name} doesn't show the action's space. Pass --env.")
    if is_choice:
        return spaces.choices(shape[-1]).space
    warn(
        f"Assumed that {action.name} is a continuous action with no bounds. If it is a choice's "
        "logits, or has bounds, pass --env."
    )
    return spaces.unbounded_box(shape[-1]).space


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


def _takes_batches(config: GraphConfig, observations: Space, actions: Space) -> bool:
    """Whether a row's result is the same in a batch, which it isn't if time is the first axis."""
    try:
        together = _try_out(config, observations, actions, rows=3)
    except (FeedError, ScopeError):
        return False
    apart = _try_out(dataclasses.replace(config, row_by_row=True), observations, actions, rows=3)
    return together.shape == apart.shape and np.allclose(together, apart, atol=1e-4, equal_nan=True)


def _try_out(config: GraphConfig, observations: Space, actions: Space, rows: int) -> np.ndarray:
    """Act once on random observations, so that a graph that can't is refused at once."""
    with GraphScope() as scope:
        policy = GraphPolicy(scope, observations, actions, config)
        scope.initialize()
        rng = np.random.RandomState(0)
        obs = rng.uniform(size=(rows, observations.encoded_size)).astype(np.float32)
        step = policy.act_on_rows(obs, np.zeros((rows, policy.state_size), np.float32), None)
        return np.concatenate([actions.encode(step.action), step.state], axis=1)
