"""Making the model with Stable-Baselines3 itself, and giving it a policy's weights."""

from __future__ import annotations

import importlib
import inspect
import io
import itertools
import types
import warnings
from typing import Any

import numpy as np

from tfharness.errors import ConfigError
from tfharness.policies.export.sb3.chain import Chain, Layer, chain_of, refusal
from tfharness.policies.export.serving import MARK
from tfharness.policies.neural import NeuralPolicy
from tfharness.spaces import Space
from tfharness.system.files import PathLike, atomic_path

_CRITIC_SIZES = {
    "PPO": [64, 64],
    "RecurrentPPO": [64, 64],
    "SAC": [256, 256],
    "TD3": [400, 300],
    "DDPG": [400, 300],
}


class _FromSource:
    """Is pickled as an expression over a module's text. A class would be one Python's bytecode."""

    def __init__(self, module: types.ModuleType, expression: str) -> None:
        self._arguments = {
            "source": inspect.getsource(module),
            "expression": expression,
            "scope": {"__name__": "exported_policy"},
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return eval, ("exec(source, scope) or eval(expression, scope)", self._arguments)


def write_sb3(policy: NeuralPolicy, path: PathLike) -> str:
    """Write a zip, and return the class whose `load` opens it. Its critics are new."""
    chain = chain_of(policy)
    package = "sb3_contrib" if chain.algorithm == "RecurrentPPO" else "stable_baselines3"
    try:
        algorithm = getattr(importlib.import_module(package), chain.algorithm)
        from tfharness.policies.export.sb3 import modules
    except ImportError:
        raise ConfigError(
            "Writing for Stable-Baselines3 needs Python 3.10 or later, and our extra. In the "
            "project's folder: pip install '.[sb3]'"
        ) from None
    front, lstm, hidden, activation = _parts(chain, modules)
    observations = policy.observation_space
    specs, size = _specs(front, observations.encoded_size)
    options = {
        "features_extractor_class": modules.Extractor,
        "features_extractor_kwargs": {
            "layers": specs,
            "size": size,
            "transposed": _transposed(observations),
        },
        "normalize_images": False,
        "activation_fn": modules.ACTIVATIONS[activation],
        **_sizes(chain, hidden, lstm),
    }
    name = ("MultiInput" if observations.parts else "Mlp") + ("LstmPolicy" if lstm else "Policy")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        kind = modules.lstm_policy_with_shortcut() if chain.head_sees_lstm_inputs else name
        model = algorithm(kind, _env_of(policy), policy_kwargs=options, device="cpu")
    _set_weights(model.policy, chain, front, lstm, hidden)

    model.policy_kwargs["features_extractor_class"] = _FromSource(modules, "Extractor")
    if activation == "leaky_relu":
        model.policy_kwargs["activation_fn"] = _FromSource(modules, "LeakyReLU")
    if chain.head_sees_lstm_inputs:
        model.policy_class = _FromSource(modules, "lstm_policy_with_shortcut()")
    model.origin = MARK
    data = io.BytesIO()
    model.save(data)
    with atomic_path(path) as temporary:
        temporary.write_bytes(data.getvalue())
    return f"{package}.{chain.algorithm}"


def _parts(chain: Chain, modules: Any) -> tuple[list[Layer], Layer | None, list[Layer], str]:
    """The extractor's layers, the LSTM, and the dense layers and activation of SB3's own MLP."""
    layers = list(chain.layers)
    hidden: list[Layer] = []
    names = {layer["name"] for layer in layers if layer["kind"] == "activation"}
    if not names <= set(modules.ACTIVATIONS):
        raise refusal(f"activation {min(names - set(modules.ACTIVATIONS))}")
    activation = layers[-1]["name"] if layers and layers[-1]["kind"] == "activation" else "tanh"
    while [layer.get("name", layer["kind"]) for layer in layers[-2:]] == ["dense", activation]:
        if any(layer["kind"] == "convolution" for layer in layers[-4:-2]):
            break  # SB3's MLP takes flat features
        hidden.insert(0, layers[-2])
        del layers[-2:]
    lstm = layers.pop() if layers and layers[-1]["kind"] == "lstm" else None
    if any(layer["kind"] == "lstm" for layer in layers):
        raise refusal("layers after its LSTM")
    return layers, lstm, hidden, activation


def _specs(layers: list[Layer], size: int) -> tuple[list[list[Any]], int]:
    """Each layer as `Extractor` takes it, and the width of the last."""
    specs: list[list[Any]] = []
    for layer in layers:
        kind, arguments = layer["kind"], [size]
        if kind == "activation":
            kind, arguments = layer["name"], []
        elif kind == "reshape":
            arguments = [tuple(map(int, layer["to"]))]  # type: ignore[list-item]
        elif kind == "convolution":
            side, _, channels, filters = layer["kernel"].shape
            arguments = [channels, filters, side, layer["stride"]]
        elif kind == "dense":
            arguments = list(layer["kernel"].shape)
        elif kind == "columns":
            arguments = [len(layer["columns"])]
        elif kind == "layer_norm":
            arguments = [size, layer["epsilon"]]
        size = arguments[-1] if kind in ("dense", "columns") else size
        specs.append([kind, *arguments])
    return specs, size


def _sizes(chain: Chain, hidden: list[Layer], lstm: Layer | None) -> dict[str, Any]:
    sizes = [len(layer["bias"]) for layer in hidden]
    if chain.algorithm == "DQN":
        return {"net_arch": sizes}
    critic = "vf" if chain.algorithm.endswith("PPO") else "qf"
    options = {
        "net_arch": {"pi": sizes, critic: _CRITIC_SIZES[chain.algorithm]},
        "share_features_extractor": False,
    }
    return {**options, "lstm_hidden_size": len(lstm["recurrent_kernel"])} if lstm else options


def _transposed(observations: Space) -> list[str]:
    """SB3 puts the channels of these images first."""
    return [
        key
        for key, leaf in (observations.parts or {"": observations}).items()
        if leaf.dtype == np.uint8 and len(leaf.shape) == 3 and np.argmin(leaf.shape) > 0
        if not leaf.discrete and not leaf.low.any() and (leaf.high == 255).all()
    ]


def _env_of(policy: NeuralPolicy) -> Any:
    import gymnasium

    def convert(space: Space) -> Any:
        if space.parts is not None:
            return gymnasium.spaces.Dict([(key, convert(space.parts[key])) for key in space.order])
        if not space.discrete:
            return gymnasium.spaces.Box(space.low, space.high, dtype=space.dtype.type)
        if _is_binary(space):
            return gymnasium.spaces.MultiBinary(space.low.size)
        return (
            gymnasium.spaces.MultiDiscrete(space.counts)
            if space.shape
            else gymnasium.spaces.Discrete(space.counts[0])
        )

    env: Any = gymnasium.Env()
    env.observation_space, env.action_space = (
        convert(policy.observation_space),
        convert(policy.action_space),
    )
    return env


def _is_binary(space: Space) -> bool:
    return bool(
        space.discrete and space.shape and space.dtype == np.int8 and (space.high == 1).all()
    )


def _set_weights(
    model: Any, chain: Chain, front: list[Layer], lstm: Layer | None, hidden: list[Layer]
) -> None:
    import torch

    def load(module: Any, values: dict[str, Any]) -> None:
        module.load_state_dict(
            {name: torch.tensor(np.array(value)) for name, value in values.items()}
        )

    for extractor in (module for module in model.modules() if type(module).__name__ == "Extractor"):
        for module, layer in zip(extractor.layers, front):
            load(module, _state_of(layer))
    head, dense = chain.head, [*hidden, chain.head]
    if chain.algorithm == "DQN":
        networks = [model.q_net.q_net, model.q_net_target.q_net]
    elif chain.algorithm == "SAC":
        networks, dense = (
            [[*model.actor.latent_pi, model.actor.mu, model.actor.log_std]],
            [*dense, chain.log_std],
        )
    elif chain.algorithm.endswith("PPO"):
        networks = [[*model.mlp_extractor.policy_net, model.action_net]]
        if model.action_net.out_features < len(head["bias"]):  # a bit has one logit, for 1
            dense[-1] = {
                **head,
                **{
                    name: head[name][..., 1::2] - head[name][..., ::2]
                    for name in ("kernel", "bias")
                },
            }
        if chain.log_std is not None:
            model.log_std.data[:] = torch.tensor(chain.log_std)
    else:
        networks = [model.actor.mu, model.actor_target.mu]
    for network in networks:
        linear = (module for module in network if isinstance(module, torch.nn.Linear))
        for module, layer in itertools.zip_longest(linear, dense):
            load(module, _state_of(layer))
    if lstm:
        load(model.lstm_actor, _state_of(lstm))


def _state_of(layer: Layer) -> dict[str, Any]:
    """A layer's weights, with PyTorch's names and axes."""
    kind = layer["kind"]
    if kind == "filter":
        mean, everywhere = layer["mean"].astype(np.float32), np.ones(len(layer["mean"]))
        bounds = {
            "low": layer.get("low", -np.inf) * everywhere,
            "high": layer.get("high", np.inf) * everywhere,
        }
        return {"mean": mean, "mean_rest": layer["mean"] - mean, "std": layer["std"], **bounds}
    if kind == "lstm":
        kernels = {"weight_ih_l0": layer["kernel"].T, "weight_hh_l0": layer["recurrent_kernel"].T}
        return {**kernels, "bias_ih_l0": layer["bias"], "bias_hh_l0": 0 * layer["bias"]}
    if kind in ("dense", "convolution"):
        axes = (1, 0) if kind == "dense" else (3, 2, 0, 1)
        return {"weight": layer["kernel"].transpose(axes), "bias": layer["bias"]}
    if kind == "layer_norm":
        return {"weight": layer["gain"], "bias": layer["bias"]}
    return {"columns": layer["columns"]} if kind == "columns" else {}
