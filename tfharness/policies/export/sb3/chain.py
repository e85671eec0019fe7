"""Any policy as a plain list of layers and a head, or the part of it that SB3 can't express."""

from __future__ import annotations

from typing import Any, Dict, NamedTuple

import numpy as np

from tfharness.errors import ConfigError
from tfharness.policies.deterministic import DeterministicPolicy
from tfharness.policies.encoders import CNN
from tfharness.policies.greedy import GreedyPolicy
from tfharness.policies.imported.chain import ImportedPolicy
from tfharness.policies.neural import NeuralPolicy
from tfharness.policies.squashed import SquashedPolicy
from tfharness.policies.stochastic import StochasticPolicy
from tfharness.policies.trainable import TrainablePolicy
from tfharness.spaces import Space

#: A layer's `kind`, options and weights, as `tfharness.policies.imported.layers` names them.
Layer = Dict[str, Any]


class Chain(NamedTuple):
    """A policy's actor.

    Attributes:
        algorithm: The name of the class that will train it.
        layers: Everything before the head, from the encoded observation on.
        head: The last layer. Its outputs are in the action's own units, or go through a tanh.
        log_std: A Gaussian's log spread, or for SAC the layer that gives it.
        head_sees_lstm_inputs: Whether the head gets the LSTM's inputs before its outputs.
    """

    algorithm: str
    layers: list[Layer]
    head: Layer
    log_std: Any = None
    head_sees_lstm_inputs: bool = False


def refusal(part: str) -> ConfigError:
    """Return the error for a policy that has this part."""
    return ConfigError(f"Stable-Baselines3 can't express this policy's {part}. Export it as ONNX.")


def chain_of(policy: NeuralPolicy) -> Chain:
    """Return a policy's actor, or raise a `ConfigError` that names what is in the way."""
    observations, actions = policy.observation_space, policy.action_space
    if actions.parts is not None:
        raise refusal("Dict or Tuple of actions")
    parts = observations.parts
    if isinstance(parts, tuple) or any(part.parts is not None for part in (parts or {}).values()):
        raise refusal("Tuple or nested Dict of observations")
    if any(
        leaf.discrete and (leaf.low.any() or leaf.low.ndim > 1)
        for leaf in (*observations.leaves, actions)
    ):
        raise refusal("choices that don't count from 0, or form a matrix")
    if not actions.discrete and not (actions.dtype.kind == "f" and actions.bounded.all()):
        raise refusal("Box of actions with whole numbers or no bounds (import it with --env)")
    if policy.mask_source:
        raise refusal("action mask")
    if isinstance(policy, TrainablePolicy):
        return _own_chain(policy)
    if isinstance(policy, ImportedPolicy):
        return _imported_chain(policy)
    raise refusal("saved graph, whose layers are unknown")


def _own_chain(policy: TrainablePolicy) -> Chain:
    if policy.network or policy.encoder or policy.cell:
        raise refusal("network, encoder or cell of your own")
    if policy.input_size > policy.layout.size:
        raise refusal("previous action or reward")
    weights, config = policy.get_weights(), policy.config

    def layer(kind: str, name: str, **options: Any) -> Layer:
        own = {
            key[len(name) + 1 :]: value
            for key, value in weights.items()
            if key.rpartition("/")[0] == name
        }
        return {"kind": kind, **options, **own}

    if not policy.layout.image_leaves:
        layers = [_normalizer(policy)]
    elif policy.observation_space.parts is not None:
        raise refusal("CNN inside a Dict")
    else:
        space, relu = policy.observation_space, {"kind": "activation", "name": "relu"}
        layers = _image_scaling(space)
        for index, (_, _, stride) in enumerate(CNN.layers_for(space)):
            layers += [layer("convolution", f"encoder/cnn_0/{index}", stride=stride), relu]
        layers += [layer("dense", "encoder/cnn_0/dense"), relu]
    for index in range(len(config.hidden_sizes)):
        layers += [
            layer("dense", f"actor/trunk/{index}"),
            {"kind": "activation", "name": config.activation},
        ]
    head = layer("dense", "actor/head")

    if isinstance(policy, StochasticPolicy):
        has_lstm = bool(policy.state_size)
        layers += [layer("lstm", "actor/lstm")] * has_lstm
        return _gaussian(
            policy,
            Chain(
                "RecurrentPPO" if has_lstm else "PPO",
                layers,
                head,
                weights["actor/log_std"],
                has_lstm,
            ),
        )
    if policy.state_size:
        raise refusal("LSTM in a DQN")
    if isinstance(policy, GreedyPolicy):
        return Chain("DQN", layers, _times(head, policy.dueling_matrix) if config.dueling else head)
    if isinstance(policy, SquashedPolicy):
        return Chain("SAC", layers, *_halves(head))
    assert isinstance(policy, DeterministicPolicy)
    if policy.codec.counts:
        raise refusal("choices in a TD3 or DDPG")
    return Chain("TD3" if config.critics > 1 else "DDPG", layers, head)


def _imported_chain(policy: ImportedPolicy) -> Chain:
    config, codec, weights = policy.config, policy.codec, policy.get_weights()
    layers = [
        {
            **options,
            **{
                key.partition("/")[2]: value
                for key, value in weights.items()
                if key.startswith(f"{index}_")
            },
        }
        for index, options in enumerate(config.layers)
    ]
    lstms = [layer for layer in layers if layer["kind"] == "lstm"]
    obstacles = {
        "LSTM with a layer norm": any(layer.get("layer_norm") for layer in lstms),
        "LSTM with hard_sigmoid gates": any(layer["gates"] != "sigmoid" for layer in lstms),
        "previous action or reward": config.previous_action or config.previous_reward,
        "activation after its last layer": layers[-1]["kind"] != "dense",
        "filter that rounds, or lies under a frame stack": any(
            layer.get("truncate") or layer.get("frames", 1) > 1 for layer in layers
        ),
        "actions, which RLlib maps onto their bounds twice": config.bounding
        and (codec.centre.any() or (codec.radius != 1).any()),
    }
    for part in filter(obstacles.get, obstacles):
        raise refusal(part)
    head, size = layers.pop(), codec.continuous_size
    if config.bounding == "tanh":
        if config.stochastic:
            return Chain("SAC", layers, *_halves(head))
        is_ddpg = policy.metadata.get("imported", {}).get("algorithm") == "DDPG"
        return Chain("DDPG" if is_ddpg else "TD3", layers, head)
    if codec.counts and not config.stochastic:
        return Chain("DQN", layers, head)
    log_std = np.zeros(size)
    if (
        size and config.stochastic
    ):  # where the spread depends on the observation, its bias stands in
        head, spread = _halves(head)
        log_std = spread["bias"]
    return _gaussian(policy, Chain("RecurrentPPO" if lstms else "PPO", layers, head, log_std))


def _normalizer(policy: TrainablePolicy) -> Layer:
    normalizer = policy.normalizer
    clip = np.where(normalizer.unclipped, np.inf, normalizer.clip or np.inf)
    return {
        "kind": "filter",
        "mean": normalizer.mean,
        "std": normalizer.divisor,
        "low": -clip,
        "high": clip,
    }


def _image_scaling(space: Space) -> list[Layer]:
    size, brightest = space.low.size, max(int(space.high.max()), 1)
    scaling = {"kind": "filter", "mean": np.zeros(size), "std": np.full(size, float(brightest))}
    if not space.channels_first:
        return [scaling, {"kind": "reshape", "to": (*space.shape, 1)[:3]}]
    columns = np.arange(size).reshape(space.shape).transpose(1, 2, 0)
    return [
        scaling,
        {"kind": "columns", "columns": columns.ravel()},
        {"kind": "reshape", "to": columns.shape},
    ]


def _gaussian(policy: NeuralPolicy, chain: Chain) -> Chain:
    """SB3's Gaussian is in the action's own units."""
    codec = policy.codec
    if not codec.continuous_size:
        return chain._replace(log_std=None)
    head = _times(chain.head, np.diag(codec.radius))
    head["bias"] = head["bias"] + codec.centre
    return chain._replace(head=head, log_std=chain.log_std + np.log(np.maximum(codec.radius, 1e-8)))


def _times(layer: Layer, matrix: np.ndarray) -> Layer:
    return {"kind": "dense", "kernel": layer["kernel"] @ matrix, "bias": layer["bias"] @ matrix}


def _halves(layer: Layer) -> tuple[Layer, Layer]:
    first, second = np.split(np.eye(len(layer["bias"])), 2, axis=1)
    return _times(layer, first), _times(layer, second)
