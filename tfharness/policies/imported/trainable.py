"""An imported network as the weights of one that our agents can train."""

from __future__ import annotations

import re
from typing import Any, Mapping

import numpy as np

from tfharness.config import ACTIVATIONS
from tfharness.errors import ConfigError
from tfharness.policies.neural import NeuralPolicy
from tfharness.rollout.actions import ActionCodec

_AGENTS = {"stochastic": "PPO", "deterministic": "TD3 or DDPG", "squashed": "SAC", "greedy": "DQN"}
_FOREIGN_LAYERS = {"convolution": "convolutions", "layer_norm": "a layer norm"}
_OUR_ORDER = re.compile(r"(columns )?(filter )*(dense activation )*(lstm )?dense ")
#: The imported statistics are part of the network, so they outweigh any later samples.
_NORMALIZER_COUNT = 1e12
_NO_FLOOR = 1e-30


def trainable_content(policy: NeuralPolicy, kind: str) -> dict[str, Any]:
    """Return a checkpoint's content, with the actor and the normalizer and no critic."""
    obstacle = _network_obstacle(policy, kind) or _action_obstacle(policy, kind)
    if obstacle:
        raise ConfigError(f"{_AGENTS[kind]} can't train on from this policy: {obstacle}.")
    found = policy.get_weights()
    layers: dict[str, list[dict[str, Any]]] = {}  # by kind, each one's options and weights
    for index, options in enumerate(policy.config.layers):
        prefix = f"{index}_{options['kind']}/"
        own = {key[len(prefix) :]: value for key, value in found.items() if key.startswith(prefix)}
        layers.setdefault(options["kind"], []).append({**options, **own})

    *hidden, head = layers["dense"]
    lstm = layers.get("lstm", [None])[0]
    settings: dict[str, Any] = {
        "hidden_sizes": [layer["units"] for layer in hidden],
        "activation": layers["activation"][0]["name"] if hidden else "tanh",
        "obs_clip": layers["filter"][-1].get("high") if "filter" in layers else None,
        "obs_min_std": _NO_FLOOR,
    }
    weights = _normalizer_and_first_layer(layers, (hidden or [lstm or head])[0], policy)
    for index, layer in enumerate(hidden):
        weights.update({f"actor/trunk/{index}/{part}": layer[part] for part in ("kernel", "bias")})

    size = policy.codec.continuous_size
    columns = np.arange(head["units"])
    if policy.config.stochastic and kind != "squashed":
        columns = np.delete(columns, np.s_[size : 2 * size])
    kernel = head["kernel"][:, columns]
    if kind == "stochastic":
        settings["rescale_actions"] = policy.config.rescale_actions
        # Where the spread depends on the observation, its bias stands in for it.
        log_std = head["bias"][size : 2 * size] if policy.config.stochastic else np.zeros(size)
        weights["actor/log_std"] = np.asarray(log_std, np.float32)
    if kind == "greedy":
        settings["dueling"] = False
    if lstm:
        settings["lstm_size"] = lstm["units"]
        for part in ("kernel", "recurrent_kernel", "bias"):
            weights[f"actor/lstm/{part}"] = lstm[part]
        # Our head also sees the LSTM's inputs, and starts by ignoring them.
        kernel = np.concatenate([np.zeros((len(lstm["kernel"]), len(columns)), np.float32), kernel])
    weights["actor/head/kernel"] = kernel
    weights["actor/head/bias"] = head["bias"][columns]
    description = {
        **policy.describe(),
        "kind": kind,
        "config": settings,
        "inputs": {"use_cnn": False},
    }
    return {"policy": description, "weights": weights}


def _normalizer_and_first_layer(
    layers: Mapping[str, list[dict[str, Any]]], first: dict[str, Any], policy: NeuralPolicy
) -> dict[str, np.ndarray]:
    """Return the normalizer's weights, and put the `first` kernel's rows in our column order."""
    size = policy.observation_space.encoded_size
    columns = layers["columns"][0]["columns"] if "columns" in layers else np.arange(size)
    kernel = np.zeros((size, first["kernel"].shape[1]), np.float32)
    kernel[columns] = first["kernel"]
    first["kernel"] = kernel
    mean, std = np.zeros(size), np.ones(size)
    for layer in layers.get("filter", ()):
        mean[columns] += std[columns] * layer["mean"]
        std[columns] *= layer["std"]
    return {
        "obs_norm/mean": mean,
        "obs_norm/variance": std**2,
        "obs_norm/count": np.array(_NORMALIZER_COUNT),
    }


def _network_obstacle(policy: NeuralPolicy, kind: str) -> str | None:
    config = policy.config
    for options in config.layers:
        if options["kind"] in _FOREIGN_LAYERS:
            return f"its network has {_FOREIGN_LAYERS[options['kind']]}"
        if options["kind"] == "filter" and (options.get("low") or 0) != -(options.get("high") or 0):
            return "it clips observations to a range that isn't symmetric"
        if options["kind"] != "lstm":
            continue
        if kind != "stochastic":
            return "it has an LSTM. Use PPO"
        if options.get("layer_norm"):
            return "its LSTM has a layer norm"
        if options["gates"] != "sigmoid":
            return f"its LSTM's gates use {options['gates']}, and ours use sigmoid"
        if options.get("extra_inputs"):
            return "it feeds the previous action or reward to its LSTM, and ours to the first layer"
    kinds = "".join(f"{options['kind']} " for options in config.layers)
    filters = [options for options in config.layers if options["kind"] == "filter"]
    if any("high" in options for options in filters[:-1]):
        return "it clips its observations twice"
    if any(options.get("truncate") for options in filters):
        return "it rounds its filtered observations to whole numbers"
    if not _OUR_ORDER.fullmatch(kinds):
        return "its layers aren't an MLP, or an MLP and then an LSTM"
    names = {options["name"] for options in config.layers if options["kind"] == "activation"}
    if len(names) > 1 or not names <= set(ACTIVATIONS):
        return f"it uses {' and '.join(sorted(names))}, and ours one of {', '.join(ACTIVATIONS)}"
    return None


def _action_obstacle(policy: NeuralPolicy, kind: str) -> str | None:
    config, codec = policy.config, ActionCodec(policy.action_space)
    is_rescaled = config.rescale_actions and (codec.centre.any() or (codec.radius != 1).any())
    if config.bounding and is_rescaled:
        return "RLlib maps its actions onto their bounds twice, and our policies do it once"
    if kind == "greedy":
        return "its outputs aren't Q-values" if config.stochastic or codec.continuous_size else None
    if kind == "stochastic" and config.bounding == "tanh":
        return "its actions go through a tanh. Use TD3 or DDPG"
    if kind != "stochastic" and config.bounding != "tanh":
        return "its actions don't go through a tanh. Use PPO"
    if kind == "squashed" and not config.stochastic:
        return "it has no spread of its own. Use TD3 or DDPG"
    return None
