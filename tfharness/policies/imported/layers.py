"""The layers of other libraries' networks, each computed as its library computes it."""

from __future__ import annotations

import abc
from typing import Any, Callable, Mapping, Sequence, Tuple

import numpy as np

from tfharness.errors import ConfigError, check_integer, check_number
from tfharness.graph.compat import Tensor, tf

#: The shape of one row of a batch.
Shape = Tuple[int, ...]
Weights = Mapping[str, Tensor]

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda x: x,
    "tanh": tf.tanh,
    "relu": tf.nn.relu,
    "relu6": tf.nn.relu6,
    "leaky_relu": tf.nn.leaky_relu,
    "elu": tf.nn.elu,
    "selu": tf.nn.selu,
    "sigmoid": tf.sigmoid,
    "hard_sigmoid": lambda x: tf.clip_by_value(0.2 * x + 0.5, 0.0, 1.0),  # as in Keras 2
    "softplus": tf.nn.softplus,
    "softsign": tf.nn.softsign,
    "swish": lambda x: x * tf.sigmoid(x),
}
_LSTM_NORM_EPSILON = 1e-5


class Layer:
    """Made from the shape of its input and its options, which settle the shapes of its weights.

    Attributes:
        output_shape: The shape of one row of its result.
        weight_shapes: The shape of each weight, by name.
        dtype: The dtype of its weights.
    """

    dtype: type = np.float32

    def __init__(self, output_shape: Shape, **weight_shapes: Shape) -> None:
        self.output_shape = output_shape
        self.weight_shapes = weight_shapes


class Transform(Layer, abc.ABC):
    """A layer with no memory."""

    @abc.abstractmethod
    def __call__(self, inputs: Tensor, weights: Weights) -> Tensor:
        """Return the outputs for a batch."""


class Columns(Transform):
    """Picks columns, to put a flat observation in the library's order."""

    def __init__(self, shape: Shape, columns: np.ndarray) -> None:
        self._columns = np.asarray(columns, np.int32).ravel()
        check_integer("A column", int(self._columns.min()))
        check_integer("A column", int(self._columns.max()), 0, shape[0] - 1)
        super().__init__((len(self._columns),))

    def __call__(self, inputs: Tensor, weights: Weights) -> Tensor:
        """Return the columns."""
        return tf.gather(inputs, self._columns, axis=1)


class Filter(Transform):
    """`clip((inputs - mean) / std, low, high)`, in float64 as libraries do it in NumPy.

    With `truncate`, the result is cut to whole numbers. The inputs may be a stack of `frames`,
    oldest first, which was filled up with zeros after the filter: those stay zeros.
    """

    dtype = np.float64

    def __init__(
        self,
        shape: Shape,
        low: float | None = None,
        high: float | None = None,
        truncate: bool = False,
        frames: int = 1,
    ) -> None:
        super().__init__(shape, mean=shape, std=shape)
        self._low = low if low is None else check_number("A filter's bound", low)
        self._high = high if high is None else check_number("A filter's bound", high)
        self._truncate = truncate
        self._frames = check_integer("A filter's frames", frames, 1, shape[0])

    def __call__(self, inputs: Tensor, weights: Weights) -> Tensor:
        """Return the filtered inputs."""
        values = (tf.cast(inputs, tf.float64) - weights["mean"]) / weights["std"]
        values = tf.cast(values, tf.float32)
        if self._low is not None:
            values = tf.maximum(values, float(self._low))
        if self._high is not None:
            values = tf.minimum(values, float(self._high))
        if self._truncate:
            values = tf.sign(values) * tf.floor(tf.abs(values))
        return values * self._filled(inputs) if self._frames > 1 else values

    def _filled(self, inputs: Tensor) -> Tensor:
        """1 in the newest frame, and in every frame from the first that isn't all zeros."""
        frame = np.arange(self.output_shape[0]) * self._frames // self.output_shape[0]
        so_far = (frame[:, None] <= frame).astype(np.float32)
        newest = (frame == frame[-1]).astype(np.float32)
        return tf.sign(tf.matmul(tf.abs(tf.cast(inputs, tf.float32)), so_far) + newest)


class Reshape(Transform):
    """Gives each row another shape."""

    def __init__(self, shape: Shape, to: Sequence[int]) -> None:
        super().__init__(tuple(check_integer("A size", size, 1) for size in to))
        if np.prod(self.output_shape, dtype=float) != np.prod(shape):
            raise ConfigError(f"Rows of shape {shape} can't become {self.output_shape}.")

    def __call__(self, inputs: Tensor, weights: Weights) -> Tensor:
        """Return the reshaped rows."""
        return tf.reshape(inputs, [-1, *self.output_shape])


class Convolution(Transform):
    """A convolution of images with channels last, and no padding."""

    def __init__(self, shape: Shape, size: Sequence[int], stride: int, filters: int) -> None:
        if len(shape) != 3 or len(size) != 2:
            raise ConfigError(f"A convolution needs an image, not observations of shape {shape}.")
        self._stride = check_integer("A convolution's stride", stride, 1)
        check_integer("A convolution's filters", filters, 1)
        sides = [
            (side - check_integer("A convolution's size", width, 1, side)) // stride + 1
            for side, width in zip(shape, size)
        ]
        super().__init__((*sides, filters), kernel=(*size, shape[2], filters), bias=(filters,))

    def __call__(self, inputs: Tensor, weights: Weights) -> Tensor:
        """Return the feature maps."""
        strides = [1, self._stride, self._stride, 1]
        return tf.nn.bias_add(
            tf.nn.conv2d(inputs, weights["kernel"], strides, "VALID"), weights["bias"]
        )


class Dense(Transform):
    """`inputs @ kernel + bias`, with each row flattened first."""

    def __init__(self, shape: Shape, units: int) -> None:
        self._width = int(np.prod(shape))
        check_integer("A layer's units", units, 1)
        super().__init__((units,), kernel=(self._width, units), bias=(units,))

    def __call__(self, inputs: Tensor, weights: Weights) -> Tensor:
        """Return the outputs."""
        rows = inputs if inputs.shape.ndims == 2 else tf.reshape(inputs, [-1, self._width])
        return tf.nn.bias_add(tf.matmul(rows, weights["kernel"]), weights["bias"])


class LayerNorm(Transform):
    """Whitens each row by its own mean and variance."""

    def __init__(self, shape: Shape, epsilon: float) -> None:
        super().__init__(shape, gain=shape, bias=shape)
        self._epsilon = check_number("A layer norm's epsilon", epsilon, 0)

    def __call__(self, inputs: Tensor, weights: Weights) -> Tensor:
        """Return the whitened rows."""
        return _layer_norm(inputs, weights["gain"], weights["bias"], self._epsilon)


class Activation(Transform):
    """One of `ACTIVATIONS`."""

    def __init__(self, shape: Shape, name: str) -> None:
        super().__init__(shape)
        self._function = activation_function(name)

    def __call__(self, inputs: Tensor, weights: Weights) -> Tensor:
        """Return the activations."""
        return self._function(inputs)


class LSTM(Layer):
    """One step, with gates in Keras's order and the state `[h, c]`.

    It takes `extra_inputs` more columns than the layer before it gives: the previous action and
    reward. With `layer_norm`, both products and the cell are normalized, as in Baselines.
    """

    def __init__(
        self,
        shape: Shape,
        units: int,
        gates: str = "sigmoid",
        layer_norm: bool = False,
        extra_inputs: int = 0,
    ) -> None:
        self.units = check_integer("An LSTM's units", units, 1)
        self.extra_inputs = check_integer("An LSTM's extra inputs", extra_inputs)
        self._gate = activation_function(gates)
        self._layer_norm = layer_norm
        shapes: dict[str, Shape] = {
            "kernel": (shape[0] + extra_inputs, 4 * units),
            "recurrent_kernel": (units, 4 * units),
            "bias": (4 * units,),
        }
        if layer_norm:
            for part, size in (("input", 4 * units), ("recurrent", 4 * units), ("cell", units)):
                shapes[f"{part}_gain"] = shapes[f"{part}_bias"] = (size,)
        super().__init__((units,), **shapes)

    def __call__(self, inputs: Tensor, state: Tensor, weights: Weights) -> tuple[Tensor, Tensor]:
        """Return the output and the next state."""

        def normalized(values: Tensor, part: str) -> Tensor:
            if not self._layer_norm:
                return values
            gain, bias = weights[f"{part}_gain"], weights[f"{part}_bias"]
            return _layer_norm(values, gain, bias, _LSTM_NORM_EPSILON)

        h, c = tf.split(state, 2, axis=1)
        gates = (
            normalized(tf.matmul(inputs, weights["kernel"]), "input")
            + normalized(tf.matmul(h, weights["recurrent_kernel"]), "recurrent")
            + weights["bias"]
        )
        write, keep, candidate, read = tf.split(gates, 4, axis=1)
        c = self._gate(keep) * c + self._gate(write) * tf.tanh(candidate)
        h = self._gate(read) * tf.tanh(normalized(c, "cell"))
        return h, tf.concat([h, c], axis=1)


_KINDS: dict[str, Callable[..., Layer]] = {
    "columns": Columns,
    "filter": Filter,
    "reshape": Reshape,
    "convolution": Convolution,
    "dense": Dense,
    "layer_norm": LayerNorm,
    "activation": Activation,
    "lstm": LSTM,
}


def make_layers(input_size: int, options: Sequence[Mapping[str, Any]]) -> dict[str, Layer]:
    """Return the layers by name, from each one's `kind` and other options. No op is made."""
    layers = {}
    shape: Shape = (input_size,)
    for index, own in enumerate(options):
        arguments = {name: value for name, value in own.items() if name != "kind"}
        layer = layers[f"{index}_{own['kind']}"] = _KINDS[own["kind"]](shape, **arguments)
        shape = layer.output_shape
    return layers


def activation_function(name: str) -> Callable[[Tensor], Tensor]:
    """Return the function of this name, or raise a `ConfigError` that lists the known ones."""
    if not isinstance(name, str) or name not in ACTIVATIONS:
        raise ConfigError(
            f"The activation {name!r:.60} is unknown. These are known: {', '.join(ACTIVATIONS)}."
        )
    return ACTIVATIONS[name]


def _layer_norm(inputs: Tensor, gain: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    centred = inputs - tf.reduce_mean(inputs, axis=1, keepdims=True)
    variance = tf.reduce_mean(centred * centred, axis=1, keepdims=True)
    return centred / tf.sqrt(variance + epsilon) * gain + bias
