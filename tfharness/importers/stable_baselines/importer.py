"""From a Stable-Baselines model to a chain of layers."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path
from typing import Mapping

import numpy as np

from tfharness.errors import FileError, warn
from tfharness.importers import network, openai, vec_normalize
from tfharness.importers.network import Group, Imported, Layer
from tfharness.importers.reading.files import (
    ZIP_START,
    Unsupported,
    first_bytes,
    load_pickle,
    read_bytes,
    reading,
)
from tfharness.importers.reading.records import Data, Record
from tfharness.importers.request import Request
from tfharness.importers.spaces import ForeignSpace, foreign_space
from tfharness.importers.stable_baselines import container
from tfharness.importers.stable_baselines.actor import Actor, listed_actor, named_actor
from tfharness.importers.stable_baselines.container import Model
from tfharness.policies.imported.layers import ACTIVATIONS

#: A model doesn't name its algorithm. The first of these settings that it has tells.
_ALGORITHMS = {
    "exploration_fraction": "DQN",
    "actor_lr": "DDPG",
    "policy_delay": "TD3",
    "target_noise_clip": "TD3",
    "target_entropy": "SAC",
    "noptepochs": "PPO2",
    "timesteps_per_actorbatch": "PPO1",
    "max_kl": "TRPO",
    "kfac_clip": "ACKTR",
    "replay_ratio": "ACER",
    "vf_coef": "A2C",
}
_FAMILIES = {"DQN": "DQN", "DDPG": "continuous", "TD3": "continuous", "SAC": "continuous"}
_STANDARD_POLICY = re.compile(r"stable_baselines\.\w+\.policies\.\w+")
#: The zoo's own classes change only the layers' sizes and norms, which the variables show.
_ZOO_POLICY = re.compile(r"(utils\.){1,2}Custom(DQN|SAC|Mlp)Policy")
_STOCK_NETWORK = re.compile(r"stable_baselines\.\w+\.policies\.\w*(FeedForward|Lstm|Mlp|Cnn)Policy")
_STANDARD_OPTIONS = {
    *("layers", "net_arch", "act_fun", "n_lstm", "layer_norm", "dueling", "reg_weight"),
    *("feature_extraction", "cnn_extractor"),
}


def import_model(model: Model, path: Path, request: Request) -> Imported:
    """Return the policy of the model that was read from `path`."""
    request.refuse_unused(
        "a model of Stable-Baselines", "normalizer", "activation", "scale_observations"
    )
    settings = model.settings
    algorithm = _algorithm(model)
    if algorithm is None:
        raise Unsupported("its algorithm isn't one of Stable-Baselines 2.")
    family = _FAMILIES.get(algorithm, "actor-critic")
    observations, actions = request.agreeing_spaces(
        foreign_space(settings["observation_space"]), foreign_space(settings["action_space"])
    )
    options = _policy_options(settings)
    is_standard = bool(_STANDARD_POLICY.fullmatch(settings["policy"].name))
    if isinstance(model.variables, dict):
        actor = named_actor(model.variables, family)
    else:
        outputs = len(actions.input_columns())
        actor = listed_actor(model.variables, algorithm, outputs, options if is_standard else None)
    default = "tanh" if family == "actor-critic" else "relu"
    activation = request.activation or _activation(settings["policy"], options, default)
    has_cnn = any(array.ndim == 4 for group in actor.hidden for array in group.values())
    is_scaled = _is_scaled(settings["policy"], options, family, has_cnn, observations, request)

    space, zoo_settings = observations.space, vec_normalize.zoo_settings(path)
    normalizer = vec_normalize.find_normalizer(
        path,
        request.normalizer,
        may_have_one=not (space.discrete or space.is_image),
        is_of_same_run=lambda other: _algorithm_in(other) == algorithm,
        count_tells=isinstance(model.variables, list),
    )
    placeholder = np.dtype(np.int32) if space.discrete else space.dtype
    layers = [
        openai.as_fed(layer, placeholder)
        for layer in vec_normalize.read_normalizer(normalizer, observations, zoo_settings)
    ]
    if is_scaled:
        layers += _scaling(observations)
    if algorithm == "DDPG":
        layers.append(_ddpg_filter(model, observations))
    if has_cnn:
        layers += openai.nature_cnn(actor.hidden[:4], observations)
    layers += openai.hidden_layers(actor.hidden[4:] if has_cnn else actor.hidden, activation)
    layers.append(network.dense(_head(actor)))

    wrapper = re.search(r"env_wrapper\W+([\w.]{1,100})", zoo_settings)
    if wrapper:
        warn(f"{path} was trained inside {wrapper.group(1)}. Wrap your environment the same way.")
    facts = {
        "library": "Stable-Baselines 2",
        "algorithm": algorithm,
        "normalizer": normalizer.name if normalizer else None,
    }
    return network.assemble(
        layers,
        observations,
        actions,
        facts,
        # A spread that isn't trained isn't saved, which leaves only the mean.
        stochastic=actor.spread is not None
        or (family == "actor-critic" and actions.space.discrete),
        bounding="tanh" if family == "continuous" else None,
    )


def _algorithm(model: Model) -> str | None:
    if isinstance(model.variables, dict) and "target/values_fn/qf2/fc0/bias:0" in model.variables:
        return "TD3"  # whose first version saved no setting of its own
    return next((name for key, name in _ALGORITHMS.items() if key in model.settings), None)


def _algorithm_in(path: Path) -> str | None:
    with contextlib.suppress(FileError), reading(path):
        if first_bytes(path).startswith(ZIP_START):
            return _algorithm(container.from_zip(read_bytes(path)))
        return _algorithm(container.from_pickle(load_pickle(path)))
    return None


def _policy_options(settings: Mapping[str, Data]) -> dict[str, Data]:
    options = {k: v for k, v in (settings.get("policy_kwargs") or {}).items() if v is not None}
    extractor = options.get("cnn_extractor")
    if extractor and extractor.name != "stable_baselines.common.policies.nature_cnn":
        raise network.custom_network(["of its own cnn_extractor"])
    unknown = sorted(map(str, set(options) - _STANDARD_OPTIONS))
    if unknown:
        raise Unsupported(f"its policy_kwargs has {unknown[0]!r:.60}, whose effect is unknown.")
    return options


def _activation(policy: Record, options: Mapping[str, Data], default: str) -> str:
    function = options.get("act_fun")
    if function is not None:
        is_tensorflows = function.args is None and function.name.startswith("tensorflow")
        if not (is_tensorflows and function.kind in ACTIVATIONS):
            raise Unsupported(
                f"its activation is a function of your own ({function.name}). Pass --activation."
            )
        return function.kind
    if not _is_known(policy):
        raise _hidden_by(policy, "its activation", f"--activation (the default is {default})")
    return default


def _is_scaled(
    policy: Record,
    options: Mapping[str, Data],
    family: str,
    has_cnn: bool,
    observations: ForeignSpace,
    request: Request,
) -> bool:
    """The library's own classes scale what their CNN gets, and nothing else."""
    if request.scale_observations is not None:
        return request.scale_observations
    # A class from the main script is pickled whole, with its bases among the arguments.
    bases = [base for arg in policy.args or () if isinstance(arg, tuple) for base in arg]
    names = [base.name for base in bases if isinstance(base, Record)]
    if _is_known(policy):
        return has_cnn
    if bases:
        has_stock_network = any(map(_STOCK_NETWORK.fullmatch, names))
    else:  # the other families' variables have the stock network's layout only if it made them
        has_stock_network = family != "actor-critic" or bool({"net_arch", "layers"} & set(options))
    if has_stock_network or not _scaling(observations):
        return has_cnn
    raise _hidden_by(policy, "its scale= argument", "--scale-observations yes or no")


def _is_known(policy: Record) -> bool:
    return any(pattern.fullmatch(policy.name) for pattern in (_STANDARD_POLICY, _ZOO_POLICY))


def _hidden_by(policy: Record, what: str, flag: str) -> Unsupported:
    name = next((arg for arg in policy.args or () if isinstance(arg, str)), policy.name)
    return Unsupported(
        f"its policy is a custom class, {name[:100]}, so {what} isn't saved. Pass {flag}, or save "
        "its graph with tf.train.Saver and import that."
    )


def _scaling(observations: ForeignSpace) -> list[Layer]:
    low, high = observations.space.low.astype(float), observations.space.high.astype(float)
    if observations.space.discrete or not np.isfinite([low, high]).all() or (low == high).all():
        return []
    return [network.observation_filter(low, np.where(high > low, high - low, 1))]


def _head(actor: Actor) -> Group:
    if actor.spread is None:
        return actor.head
    if isinstance(actor.spread, np.ndarray):
        return network.with_fixed_spread(actor.head, actor.spread)
    return network.side_by_side(actor.head, actor.spread)


def _ddpg_filter(model: Model, observations: ForeignSpace) -> Layer:
    """DDPG clips observations even when it doesn't normalize them."""
    low, high = model.settings["observation_range"]
    if not model.settings["normalize_observations"]:
        size = len(observations.input_columns())
        return network.observation_filter(np.zeros(size), np.ones(size), low, high)
    variables = model.variables
    arrays = variables.values() if isinstance(variables, dict) else variables
    sums = [array for array in arrays if array.dtype == np.float64]
    if len(sums) < 3:
        raise Unsupported(
            "it normalized its observations, and that version of DDPG didn't save the statistics."
        )
    names = "runningsum", "runningsumsq", "count"
    return openai.running_sums_filter(dict(zip(names, sums)), low, high)
