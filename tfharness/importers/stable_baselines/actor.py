"""Which of a model's variables are its actor's, whether or not they have names."""

from __future__ import annotations

import itertools
import re
from typing import Mapping, NamedTuple, Sequence

import numpy as np

from tfharness.importers.network import Group, custom_network, group_by_layer
from tfharness.importers.openai import LSTM_NAMES
from tfharness.importers.reading.files import Unsupported
from tfharness.importers.reading.records import Data

_MAX_UNNAMED_LAYERS = 32
_CNN = r"c[123]|features"
#: For each kind of model: where its actor is, its layers, its heads, and what it doesn't need.
_NAMES = {
    "actor-critic": ("model/", rf"{_CNN}|(shared|pi)_fc\d+|lstm1", r"pi", r"vf|q|vf_fc\d+"),
    "DQN": ("deepq/model/action_value/", rf"{_CNN}|(fully_connected|LayerNorm)(_\d+)?", "", ""),
    "continuous": ("model/pi/", rf"{_CNN}|fc\d+|LayerNorm(_\d+)?", r"pi|dense(_1)?", ""),
}


class Actor(NamedTuple):
    """An actor's layers in order, and its head. SAC's `spread` is a layer, the others' an array."""

    hidden: list[Group]
    head: Group
    spread: Group | np.ndarray | None = None


def named_actor(variables: Mapping[str, Data], family: str) -> Actor:
    """Return the actor of a model whose variables have names."""
    prefix, hidden_name, head_name, unused_name = _NAMES[family]
    # A CNN's last layer, with "w" and "b", shares the name "fc1" with a later one.
    apart = {re.sub(r"/fc1/([wb]:0)$", r"/features/\1", k): v for k, v in variables.items()}
    groups = group_by_layer(apart)
    own = {k[len(prefix) :]: group for k, group in groups.items() if f"{k}/".startswith(prefix)}
    hidden: list[Group] = [group for name, group in own.items() if re.fullmatch(hidden_name, name)]
    heads: list[Group] = [
        group for name, group in own.items() if name and re.fullmatch(head_name, name)
    ]
    known = "|".join(filter(None, (hidden_name, head_name, unused_name)))
    unknown = [prefix + name for name in own if not re.fullmatch(known, name)]
    if family == "DQN" and hidden:
        heads = [hidden.pop()]
    if unknown or not heads:
        raise custom_network(unknown or list(groups))
    return Actor(hidden, heads[0], heads[1] if len(heads) > 1 else heads[0].get("logstd"))


def listed_actor(
    arrays: Sequence[np.ndarray], algorithm: str, outputs: int, options: Mapping[str, Data] | None
) -> Actor:
    """Return the actor of a model whose variables are a list, in the order of their making.

    Args:
        arrays: The variables.
        algorithm: The model's algorithm.
        outputs: The width of the actor's head.
        options: The arguments of a standard policy, or None for a custom class.
    """
    groups = _group_by_shape([array for array in arrays if array.ndim and array.itemsize == 4])
    if algorithm not in ("DQN", "DDPG", "TD3", "SAC"):
        return _listed_actor_critic(groups, outputs, options)
    dense = [i for i, group in enumerate(groups) if _is_dense(group)]
    has_cnn = groups[0]["w"].ndim == 4
    if options is None:
        head = next((i for i in dense[1 if has_cnn else 0 :] if _width(groups[i]) == outputs), None)
    else:
        depth = 0 if has_cnn and algorithm == "DQN" else len(options.get("layers") or (64, 64))
        head = dense[depth + 1 if has_cnn else depth]
    if head is None:
        raise custom_network([str(_shape(group)) for group in groups])
    return Actor(groups[:head], groups[head], groups[head + 1] if algorithm == "SAC" else None)


def _listed_actor_critic(
    groups: list[Group], outputs: int, options: Mapping[str, Data] | None
) -> Actor:
    """The hidden layers come first, then the value's head, the policy's, and any log spread."""
    widths = [_width(group) if _is_dense(group) else None for group in groups]
    heads = [i for i in range(1, len(groups)) if widths[i - 1 : i + 1] == [1, outputs]]
    if not heads or heads[0] > _MAX_UNNAMED_LAYERS:
        raise custom_network([str(_shape(group)) for group in groups])
    hidden, value_head, head = groups[: heads[0] - 1], groups[heads[0] - 1], groups[heads[0]]
    spread = groups[heads[0] + 1].get("logstd") if heads[0] + 1 < len(groups) else None

    has_lstm = any("wx" in group for group in hidden)
    readings = [
        (shared, actor)
        for shared, actor, critic in _splits(hidden, interleaved=not has_lstm)
        if _is_chain([*shared, *actor, head]) and _is_chain([*shared, *critic, value_head])
        if not (actor and critic) or _shape(actor[0])[0] == _shape(critic[0])[0]
        if all(map(_is_dense, [*actor, *critic]))
    ]
    if options is not None:
        depths = _stated_depths(options, hidden, has_lstm)
        readings = [pair for pair in readings if tuple(map(len, pair)) == depths]
    if not readings:
        raise custom_network([str(_shape(group)) for group in hidden])
    if len({tuple(map(id, [*shared, *actor])) for shared, actor in readings}) > 1:
        raise Unsupported(
            "its variables have no names, and their shapes don't tell the actor's layers from the "
            "critic's. Load it in Stable-Baselines 2.10, and save it again."
        )
    shared, actor = readings[0]
    return Actor([*shared, *actor], head, spread)


def _splits(
    hidden: list[Group], interleaved: bool
) -> list[tuple[list[Group], list[Group], list[Group]]]:
    """Every way to read the layers as shared ones, the actor's own and the critic's own."""
    splits = []
    for shared, depth in itertools.product(range(len(hidden) + 1), repeat=2):
        rest = hidden[shared:]
        if depth > len(rest):
            continue
        paired = 2 * min(depth, len(rest) - depth) if interleaved else 0
        actor, critic = rest[0:paired:2], rest[1:paired:2]
        end = paired + depth - len(actor)
        splits.append((hidden[:shared], actor + rest[paired:end], critic + rest[end:]))
    return splits


def _stated_depths(
    options: Mapping[str, Data], hidden: list[Group], has_lstm: bool
) -> tuple[int, int]:
    """How many layers are shared, and how many the actor's own, by the policy's arguments."""
    architecture = options.get("net_arch")
    if not all(_is_dense(group) or "wx" in group for group in hidden):  # a CNN is all shared
        return len(hidden), 0
    if architecture is None:
        return (len(hidden), 0) if has_lstm else (0, len(options.get("layers", (64, 64))))
    shared = list(itertools.takewhile(lambda item: not isinstance(item, dict), architecture))
    split = architecture[len(shared)] if len(shared) < len(architecture) else {}
    return len(shared), len(split.get("pi", ()))


def _group_by_shape(arrays: list[np.ndarray]) -> list[Group]:
    groups: list[Group] = []
    while arrays:
        first, *rest = arrays[:9]
        ranks = [array.ndim for array in rest]
        if first.ndim == 1:
            names = ["beta", "gamma"]
        elif first.ndim == 4 or ranks[:1] == [1]:
            names = ["w", "b"]
        elif ranks[:2] == [2, 1] and first.shape[1] == rest[0].shape[1] == 4 * len(rest[0]):
            names = list(LSTM_NAMES)[: 9 if ranks[2:3] == [1] else 3]
        else:
            names = ["logstd"]
        groups.append(dict(zip(names, arrays)))
        arrays = arrays[len(names) :]
    return groups


def _is_chain(groups: list[Group]) -> bool:
    """Whether each layer takes what the one before it gives. Convolutions aren't compared."""
    flat = [group for group in groups if _is_dense(group) or "wx" in group]
    return all(_width(a) == _shape(b)[0] for a, b in zip(flat, flat[1:]))


def _is_dense(group: Group) -> bool:
    return "w" in group and group["w"].ndim == 2


def _shape(group: Group) -> tuple[int, ...]:
    return next(iter(group.values())).shape


def _width(group: Group) -> int:
    return len(group["wh"]) if "wh" in group else _shape(group)[-1]
