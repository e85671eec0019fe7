"""OpenAI Baselines: a joblib file of variables, with no spaces and no activation."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Mapping, NamedTuple

import numpy as np

from tfharness.errors import warn
from tfharness.importers import network, openai, spaces, vec_normalize
from tfharness.importers.network import Group, Imported, Layer
from tfharness.importers.reading.files import Unsupported
from tfharness.importers.reading.records import Data
from tfharness.importers.request import Request

_SCOPES = {
    "ppo2_model": "PPO2",
    "a2c_model": "A2C",
    "acer_model": "ACER",
    "acktr_model": "ACKTR",
    "pi": "TRPO",
    "deepq": "DQN",
}
_HIDDEN = re.compile(r"c[123]|fc1|mlp_fc\d+|LayerNorm(_\d+)?|(ln)?lstm")
_SLOT = re.compile(r"/(Adam|RMSProp|ExponentialMovingAverage|Momentum)(_\d+)?(:0)?$")
_IN_GRAPH_CLIP = 5.0
#: In version 0.1.5, PPO2 saved its MLP as a list: three layers, three more, and the log spread.
_LISTED_RANKS = [2, 1] * 6 + [2]


class _Actor(NamedTuple):
    algorithm: str
    hidden: list[Group]
    head: Group | None  # Baselines makes none if the last layer has the right width
    log_std: np.ndarray | None = None
    vec_normalize: tuple[Layer, ...] = ()  # if its statistics were saved with the model
    in_graph_filter: tuple[Layer, ...] = ()
    action_value: tuple[Group, ...] = ()  # the layers of DQN before its head, which use relu


def is_model(content: Data) -> bool:
    """Tell whether a pickle's content is nothing but variables, as Baselines saves them."""
    values = list(content.values()) if isinstance(content, dict) else content
    is_filled = isinstance(values, list) and len(values) > 0
    return is_filled and all(isinstance(value, (np.ndarray, np.generic)) for value in values)


def import_model(content: Data, path: Path, request: Request) -> Imported:
    """Return the policy whose variables were read from `path`."""
    request.refuse_unused("a model of Baselines", "normalizer", "activation")
    actor = _named_actor(content) if isinstance(content, dict) else _listed_actor(content)
    has_cnn = any(array.ndim == 4 for group in actor.hidden for array in group.values())
    cnn, hidden = (actor.hidden[:4], actor.hidden[4:]) if has_cnn else ([], actor.hidden)
    if not request.activation and isinstance(content, dict) and any("w" in g for g in hidden):
        raise Unsupported(
            "Baselines doesn't save its activation. Pass --activation (the default is tanh)."
        )
    first = actor.hidden[0]
    observations = request.observations or (
        _square_image(cnn)
        if cnn
        else spaces.unbounded_box(len(first.get("w", first.get("wx", ()))))
    )
    normalizer = None
    if not actor.vec_normalize or request.normalizer:
        may_have_one = not (has_cnn or observations.space.discrete)
        normalizer = vec_normalize.find_normalizer(
            path, request.normalizer, may_have_one=may_have_one, count_tells=True
        )
    from_file = vec_normalize.read_normalizer(normalizer, observations)
    dtype = observations.space.dtype
    placeholder = np.dtype(np.uint8) if dtype == np.int8 else dtype
    layers = [
        openai.as_fed(layer, placeholder)
        for layer in (from_file if normalizer else actor.vec_normalize)
    ]
    layers += actor.in_graph_filter
    if cnn:
        size = observations.space.low.size
        layers.append(network.observation_filter(np.zeros(size), np.full(size, 255.0)))
        layers += openai.nature_cnn(cnn, observations)
    layers += openai.hidden_layers(hidden, request.activation or "tanh")
    layers += openai.hidden_layers(list(actor.action_value), "relu")

    head = actor.head
    if head is None:
        width = [layer.options["units"] for layer in layers if "units" in layer.options][-1]
        head = {"kernel": np.eye(min(width, 4096)), "bias": np.zeros(width)}
    outputs = len(network.kernel_and_bias(head)[1])
    if actor.log_std is not None:
        head = network.with_fixed_spread(head, actor.log_std)
    layers.append(network.dense(head))

    is_box = actor.log_std is not None
    actions = request.actions or (spaces.unbounded_box if is_box else spaces.choices)(outputs)
    if not (request.observations and request.actions):
        warn(
            f"Baselines doesn't save its spaces. Assumed the observations {observations.space} and "
            f"the actions {actions.space}; to have the real ones, pass --env."
        )
    inside = "VecNormalize" if actor.vec_normalize else None
    facts = {
        "library": "Baselines",
        "algorithm": actor.algorithm,
        "normalizer": normalizer.name if normalizer else inside,
    }
    return network.assemble(
        layers, observations, actions, facts, stochastic=actor.algorithm != "DQN"
    )


def _square_image(cnn: list[Group]) -> spaces.ForeignSpace:
    """The smallest square image that these convolutions and their dense layer fit."""
    maps = round((len(cnn[3]["w"]) / cnn[2]["w"].shape[3]) ** 0.5)
    low = np.zeros((8 * maps + 28, 8 * maps + 28, cnn[0]["w"].shape[2]), np.uint8)
    return spaces.box(low, low + 255)


def _named_actor(variables: Mapping[str, Data]) -> _Actor:
    groups = network.group_by_layer({k: v for k, v in variables.items() if not _SLOT.search(k)})
    scope = next((s for s in _SCOPES if any(n.startswith(f"{s}/") for n in groups)), None)
    if scope is None:
        raise network.custom_network(list(groups))
    prefix = "deepq/q_func/" if scope == "deepq" else f"{scope}/pi/"
    own = {name[len(prefix) :]: group for name, group in groups.items() if name.startswith(prefix)}
    hidden: list[Group] = [group for name, group in own.items() if _HIDDEN.fullmatch(name)]
    values = [group for name, group in own.items() if name.startswith("action_value/")]
    known = "action_value/", "state_value/"
    unknown = [prefix + n for n in own if not (_HIDDEN.fullmatch(n) or n.startswith(known))]
    if unknown or not hidden:
        raise network.custom_network(unknown or list(groups))

    outside, in_graph = [], []
    if "ob_rms" in groups:  # its "std" holds the variance
        outside.append(openai.vec_normalize(groups["ob_rms"]["mean"], groups["ob_rms"]["std"]))
    if "runningsum" in groups.get(scope, {}):
        in_graph.append(openai.running_sums_filter(groups[scope], -_IN_GRAPH_CLIP, _IN_GRAPH_CLIP))
    last = groups.get(f"{scope}/pi", {})
    return _Actor(
        algorithm=_SCOPES[scope],
        hidden=hidden,
        head=values[-1] if values else last if "w" in last else None,
        log_std=last.get("logstd"),
        vec_normalize=tuple(outside),
        in_graph_filter=tuple(in_graph),
        action_value=tuple(values[:-1]),
    )


def _listed_actor(variables: list[Data]) -> _Actor:
    arrays = network.checked_arrays(variables)
    if [array.ndim for array in arrays] != _LISTED_RANKS:
        raise network.custom_network([str(array.shape) for array in arrays])
    first, second, head = ({"w": arrays[i], "b": arrays[i + 1]} for i in (0, 2, 4))
    return _Actor("PPO2", [first, second], head, arrays[-1])
