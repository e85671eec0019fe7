"""What every importer makes of a checkpoint: a list of layers, checked against the spaces."""

from __future__ import annotations

import dataclasses
from typing import Any, Iterable, Mapping, NamedTuple, Sequence

import numpy as np

from tfharness.importers.reading.arrays import numbers
from tfharness.importers.reading.files import Unsupported
from tfharness.importers.reading.limits import MAX_ARRAYS, MAX_BYTES, LimitError
from tfharness.importers.reading.records import Data
from tfharness.importers.spaces import ForeignSpace
from tfharness.policies.imported.chain import ImportedPolicy, checked_layers
from tfharness.policies.imported.config import ImportedConfig
from tfharness.spaces import Space

#: The variables of one layer, by the last part of their names.
Group = Mapping[str, np.ndarray]


class Layer(NamedTuple):
    """A layer of `tfharness.policies.imported.layers`: its `kind` and options, and its weights."""

    options: Mapping[str, Any]
    weights: Mapping[str, np.ndarray]


class Imported(NamedTuple):
    """An importer's result.

    Attributes:
        policy_type: The class that `content` describes.
        content: What a checkpoint of the policy holds.
        facts: The `library`, the `algorithm`, and whatever else is known of its origin.
    """

    policy_type: type[Any]
    content: dict[str, Any]
    facts: dict[str, str | None]


def checked_arrays(values: Iterable[Data]) -> list[np.ndarray]:
    """Return a model's variables, if they are arrays and within the limits."""
    arrays = list(values)
    if len(arrays) > MAX_ARRAYS:
        raise LimitError(f"holds more than the limit of {MAX_ARRAYS:,} arrays")
    if not all(isinstance(array, (np.ndarray, np.generic)) for array in arrays):
        raise TypeError("a variable isn't an array")
    if sum(array.nbytes for array in arrays) > MAX_BYTES:
        raise LimitError(f"unpacks to more than the limit of {MAX_BYTES // 2**20:,} MB")
    return [np.asarray(array) for array in arrays]


def group_by_layer(variables: Mapping[str, Data]) -> dict[str, dict[str, np.ndarray]]:
    """Turn `{"a/b/w:0": array}` into `{"a/b": {"w": array}}`, keeping the order."""
    groups: dict[str, dict[str, np.ndarray]] = {}
    for name, array in zip(variables, checked_arrays(variables.values())):
        layer, _, part = name[:200].partition(":")[0].rpartition("/")
        groups.setdefault(layer, {})[part] = array
    return groups


def custom_network(names: Sequence[str]) -> Unsupported:
    """Return the refusal of a network that has these layers."""
    return Unsupported(
        f"it has a custom network, with the layers {', '.join(names[:4])}. Save its graph with "
        "tf.train.Saver, and import that with --inputs and --outputs."
    )


def kernel_and_bias(group: Group) -> tuple[np.ndarray, np.ndarray]:
    """Return a layer's two arrays, under whichever names its library gave them."""
    for kernel, bias in (("w", "b"), ("kernel", "bias"), ("weights", "biases")):
        if kernel in group:
            return group[kernel], group[bias].ravel()
    raise ValueError("a layer has no kernel")


def dense(group: Group) -> Layer:
    """Return a dense layer."""
    kernel, bias = kernel_and_bias(group)
    return Layer({"kind": "dense", "units": kernel.shape[1]}, {"kernel": kernel, "bias": bias})


def activation(name: str) -> Layer:
    """Return an activation."""
    return Layer({"kind": "activation", "name": name}, {})


def layer_norm(group: Group, epsilon: float = 1e-12) -> Layer:
    """Return a layer norm. The default `epsilon` is that of `tf.contrib.layers`."""
    weights = {"gain": group["gamma"], "bias": group["beta"]}
    return Layer({"kind": "layer_norm", "epsilon": epsilon}, weights)


def observation_filter(
    mean: np.ndarray,
    std: np.ndarray,
    low: float | None = None,
    high: float | None = None,
    **more: object,
) -> Layer:
    """Return `clip((obs - mean) / std, low, high)` over the flat observation."""
    if not (np.asarray(std) > 0).all():
        raise ValueError("a normalizer's spread isn't above 0")
    options: dict[str, Any] = {"kind": "filter", **more}
    for name, bound in (("low", low), ("high", high)):
        if bound is not None and np.isfinite(float(bound)):
            options[name] = float(bound)
    return Layer(options, {"mean": np.ravel(mean), "std": np.ravel(std)})


def lstm(weights: Group, gate_order: str, gates: str = "sigmoid", extra_inputs: int = 0) -> Layer:
    """Return an LSTM whose `weights` have our names, and gates in an order such as "ifog"."""
    units = len(weights["recurrent_kernel"])
    reordered = dict(weights)
    for name, array in weights.items():
        if not name.startswith("cell_"):
            parts = dict(zip(gate_order, np.split(array, 4, axis=-1)))
            reordered[name] = np.concatenate([parts[gate] for gate in "ifgo"], axis=-1)
    options = {"kind": "lstm", "units": units, "gates": gates, "extra_inputs": extra_inputs}
    return Layer({**options, "layer_norm": "cell_gain" in weights}, reordered)


def side_by_side(*groups: Group) -> Group:
    """Return one dense layer whose outputs are those of several that share their input."""
    kernels, biases = zip(*map(kernel_and_bias, groups))
    return {"kernel": np.concatenate(kernels, axis=1), "bias": np.concatenate(biases)}


def with_fixed_spread(means: Group, log_std: np.ndarray) -> Group:
    """Return a head that gives `log_std` after the means, whatever the observation."""
    kernel, _ = kernel_and_bias(means)
    spread = {"kernel": np.zeros((len(kernel), log_std.size)), "bias": log_std}
    return side_by_side(means, spread)


def assemble(
    layers: Sequence[Layer],
    observations: ForeignSpace,
    actions: ForeignSpace,
    facts: dict[str, str | None],
    **settings: Any,
) -> Imported:
    """Check the layers against the spaces and each other. `settings` are `ImportedConfig`'s.

    The last dense layer's outputs are in the library's order: leaf by leaf, a Box's means and then
    its log spreads, a choice's logits, or one logit for each bit of a MultiBinary.
    """
    layers = list(layers)
    columns = observations.input_columns()
    if not np.array_equal(columns, np.arange(observations.space.encoded_size)):
        layers.insert(0, Layer({"kind": "columns", "columns": columns}, {}))
    last = max(i for i, layer in enumerate(layers) if layer.options["kind"] == "dense")
    layers[last] = _reorder_head(layers[last], actions, settings["stochastic"])

    config = ImportedConfig([layer.options for layer in layers], **settings)
    weights: dict[str, np.ndarray] = {}
    made = checked_layers(observations.space, actions.space, config)
    for layer, (name, expected) in zip(layers, made.items()):
        for part, shape in expected.weight_shapes.items():
            array = numbers(layer.weights[part], f"the weight {name}/{part}")
            if array.shape != shape:
                raise Unsupported(
                    f"with the observations {observations.space}, its {layer.options['kind']} "
                    f"layer needs a {part} of shape {shape}, and has {array.shape}. Check the "
                    "environment, its wrappers and the normalizer."
                )
            weights[f"{name}/{part}"] = array.astype(expected.dtype)
    content = policy_content(ImportedPolicy, observations.space, actions.space, config, weights)
    return Imported(ImportedPolicy, content, facts)


def as_rounded(mean: np.ndarray, spread: np.ndarray, observations: ForeignSpace) -> np.ndarray:
    """Return a filter's mean, with that of a constant feature rounded as we will see the feature.

    An environment may give float64 where its space says float32. The filter would then blow the
    mere rounding up by its tiny divisor.
    """
    space = observations.space
    if space.parts is not None or space.dtype != np.float32:
        return mean
    rounded = np.asarray(mean, np.float32)
    return np.where(spread < np.spacing(np.abs(rounded)) / 100, rounded, mean)


def policy_content(
    policy_type: type[Any],
    observation_space: Space,
    action_space: Space,
    config: Any,
    weights: Mapping[str, np.ndarray],
) -> dict[str, Any]:
    """Return what a checkpoint of such a policy holds."""
    description = {
        "kind": policy_type.kind,
        "observation_space": observation_space.get_state(),
        "action_space": action_space.get_state(),
        "config": dataclasses.asdict(config),
        "custom_network": False,
        "inputs": {"mask_source": None},
        "metadata": {},
    }
    return {"policy": description, "weights": weights}


def _reorder_head(head: Layer, actions: ForeignSpace, stochastic: bool) -> Layer:
    """Put all means first, then all log spreads, then all logits, each in our order of leaves."""
    kernel, bias = kernel_and_bias(head.weights)
    zero_column = len(bias)  # added below: a bit's logit is that of 1, against 0 for 0
    means, spreads, logits = {}, {}, {}
    used = 0
    for leaf, is_binary in actions.leaves:
        own = used + np.arange(leaf.low.size if is_binary else leaf.encoded_size)
        used += len(own)
        if is_binary:
            logits[id(leaf)] = np.stack([np.full_like(own, zero_column), own], axis=1).ravel()
        elif leaf.discrete:
            logits[id(leaf)] = own
        else:
            means[id(leaf)] = own
            if stochastic:
                spreads[id(leaf)] = own + len(own)
                used += len(own)
    if used != len(bias):
        raise Unsupported(
            f"its network has {len(bias)} outputs, and the actions {actions.space} need {used}. "
            "Check the environment."
        )
    ours = list(map(id, actions.space.leaves))
    order = np.concatenate(
        [part[k] for part in (means, spreads, logits) for k in ours if k in part]
    )
    padded = np.pad(kernel, [(0, 0), (0, 1)], "constant")
    return dense({"kernel": padded[:, order], "bias": np.append(bias, 0)[order]})
