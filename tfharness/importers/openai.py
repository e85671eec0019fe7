"""What OpenAI Baselines and its fork, Stable-Baselines, have in common."""

from __future__ import annotations

import numpy as np

from tfharness.importers import network
from tfharness.importers.network import Group, Layer
from tfharness.importers.reading.files import Unsupported
from tfharness.importers.spaces import ForeignSpace

#: Our name for each of an LSTM's variables, in the order in which Stable-Baselines makes them.
LSTM_NAMES = {
    "wx": "kernel",
    "wh": "recurrent_kernel",
    "b": "bias",
    "gx": "input_gain",
    "bx": "input_bias",
    "gh": "recurrent_gain",
    "bh": "recurrent_bias",
    "gc": "cell_gain",
    "bc": "cell_bias",
}
#: The defaults of `VecNormalize`.
CLIP = 10.0
EPSILON = 1e-8
_CNN_STRIDES = 4, 2, 1


def hidden_layers(groups: list[Group], activation: str) -> list[Layer]:
    """Return dense layers with their layer norms and activations, and any LSTM among them."""
    layers: list[Layer] = []
    for group in groups:
        if "wx" in group:
            renamed = {LSTM_NAMES[name]: array for name, array in group.items()}
            layers.append(network.lstm(renamed, "ifog"))
        elif "gamma" in group:
            layers.insert(-1, network.layer_norm(group))  # before the last layer's activation
        else:
            layers += [network.dense(group), network.activation(activation)]
    return layers


def nature_cnn(groups: list[Group], observations: ForeignSpace) -> list[Layer]:
    """The network of the DQN paper, which uses relu whatever the policy's activation is."""
    kernels = [network.kernel_and_bias(group)[0].shape for group in groups]
    if [shape[:2] for shape in kernels[:3]] != [(8, 8), (4, 4), (3, 3)] or len(kernels[3]) != 2:
        raise network.custom_network(list(map(str, kernels)))
    layers = [Layer({"kind": "reshape", "to": observations.space.shape}, {})]
    for group, stride in zip(groups, _CNN_STRIDES):
        kernel, bias = network.kernel_and_bias(group)
        options = {"size": kernel.shape[:2], "stride": stride, "filters": kernel.shape[3]}
        layers.append(Layer({"kind": "convolution", **options}, {"kernel": kernel, "bias": bias}))
        layers.append(network.activation("relu"))
    return [*layers, network.dense(groups[3]), network.activation("relu")]


def vec_normalize(
    mean: np.ndarray,
    variance: np.ndarray,
    clip: float = CLIP,
    epsilon: float = EPSILON,
    frames: int = 1,
) -> Layer:
    """Return the filter that `VecNormalize` applies."""
    return network.observation_filter(
        mean, np.sqrt(variance + float(epsilon)), -clip, clip, frames=frames
    )


def as_fed(normalizer: Layer, dtype: np.dtype) -> Layer:
    """Return a `VecNormalize` whose result is fed to a placeholder of `dtype`, which may cut it."""
    if dtype.kind == "f":
        return normalizer
    if dtype.kind != "i":
        raise Unsupported(f"its network casts VecNormalize's negative numbers back to {dtype}.")
    return Layer({**normalizer.options, "truncate": True}, normalizer.weights)


def running_sums_filter(sums: Group, low: float, high: float) -> Layer:
    """Return the filter that some algorithms keep in their graph, in float32 as they have it."""
    mean = (sums["runningsum"] / sums["count"]).astype(np.float32)
    variance = (sums["runningsumsq"] / sums["count"]).astype(np.float32) - mean**2
    return network.observation_filter(mean, np.sqrt(np.maximum(variance, 1e-2)), low, high)
