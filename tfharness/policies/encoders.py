"""Encoders, which turn a whole observation into features before the hidden layers."""

from __future__ import annotations

from typing import Callable, Sequence

import numpy as np

from tfharness.graph.compat import Tensor, tf
from tfharness.graph.initializers import fan_in_uniform
from tfharness.graph.layers import Dense, Module
from tfharness.graph.products import convolve, few_rows
from tfharness.graph.scope import GraphScope
from tfharness.policies.network import UserLayers
from tfharness.policies.observations import ObservationLayout
from tfharness.spaces import Space, Value

#: `encoder(scope, name, space)` returns a function from `(obs, training)` to `[rows, n]`.
Encoder = Callable[[GraphScope, str, Space], Callable[..., Tensor]]

#: Each layer's filters, kernel size and stride. The first is that of Mnih et al. 2015.
_LARGE_LAYERS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
_MEDIUM_LAYERS = ((16, 4, 2), (32, 3, 1))
_SMALL_LAYERS = ((16, 3, 1), (32, 3, 1))
_RELU_GAIN = np.sqrt(2)


class CNN(Module):
    """Convolutions and one dense layer, sized for the images of `space`."""

    def __init__(self, scope: GraphScope, name: str, space: Space) -> None:
        super().__init__(scope, name)
        self._channels_first = space.channels_first
        shape = (*space.shape[1:], space.shape[0]) if space.channels_first else space.shape
        self._shape = height, width, channels = (*shape, 1)[:3]
        layers = self.layers_for(space)
        self._layers = []
        for index, (filters, size, stride) in enumerate(layers):
            rng = self._stream(f"/{index}/kernel")
            values = fan_in_uniform(rng, size * size * channels, filters, _RELU_GAIN)
            kernel = self._variable(f"{index}/kernel", values.reshape(size, size, -1, filters))
            bias = self._variable(f"{index}/bias", np.zeros(filters))
            self._layers.append((kernel, bias, stride))
            height = (height - size) // stride + 1
            width = (width - size) // stride + 1
            channels = filters
        units = 512 if layers is _LARGE_LAYERS else 128
        flat_size = height * width * channels
        self._dense = Dense(scope, f"{name}/dense", flat_size, units, "relu", gain=_RELU_GAIN)
        self.variables += self._dense.variables

    @staticmethod
    def layers_for(space: Space) -> Sequence[tuple[int, int, int]]:
        """Returns each convolution's filters, size and stride, for the images of `space`."""
        side = min(space.shape[1:] if space.channels_first else space.shape[:2])
        return _LARGE_LAYERS if side >= 36 else _MEDIUM_LAYERS if side >= 16 else _SMALL_LAYERS

    def __call__(self, images: Tensor) -> Tensor:
        """Returns `[rows, n]` features of float images in their space's own shape."""
        if self._channels_first:
            images = tf.transpose(images, [0, 2, 3, 1])
        maps = tf.reshape(images, [-1, *self._shape])
        for kernel, bias, stride in self._layers:
            maps = tf.nn.relu(tf.nn.bias_add(convolve(maps, kernel, stride), bias))
        with few_rows():
            return self._dense(tf.reshape(maps, [-1, self._dense.input_size]))


def cnn_encoder(scope: GraphScope, name: str, space: Space) -> Callable[..., Tensor]:
    """The default `Encoder`: a CNN for each image, and the other leaves beside its features."""
    cnns = {
        index: CNN(scope, f"{name}/cnn_{index}", leaf)
        for index, leaf in enumerate(space.leaves)
        if leaf.is_image
    }

    def encode(obs: Value, training: bool) -> Tensor:
        features = [
            cnns[index](values) if index in cnns else tf.reshape(values, [-1, leaf.encoded_size])
            for index, (leaf, values) in enumerate(zip(space.leaves, space.flatten(obs)))
        ]
        return tf.concat(features, axis=1)

    return encode


class EncoderNetwork(Module):
    """An `Encoder` at work on a policy's `input_size` normalized columns and its images.

    Attributes:
        layers: The encoder's own function.
        output_size: The width of its features, with the previous action and reward after them.
        trainable: The variables that an optimizer should train.
    """

    def __init__(
        self,
        scope: GraphScope,
        name: str,
        encoder: Encoder,
        layout: ObservationLayout,
        input_size: int,
    ) -> None:
        super().__init__(scope, name)
        self._layout = layout
        with scope.build():
            before = scope.variables
            self.layers = UserLayers(name, "encoder", lambda: encoder(scope, name, layout.space))
            # Keras makes its variables on the first call, which also shows the width.
            leaves = layout.space.leaves
            images = [tf.zeros([1, *leaves[i].shape], tf.uint8) for i in layout.image_leaves]
            self.output_size: int = self(tf.zeros([1, input_size]), images).shape.as_list()[1]
            self.variables = [v for key, v in scope.variables.items() if key not in before]
        self.trainable = [variable for variable in self.variables if variable.trainable]

    def __call__(self, inputs: Tensor, images: Sequence[Tensor], training: bool = False) -> Tensor:
        """Returns `[rows, output_size]` features."""
        features = self.layers(self._layout.as_tensors(inputs, images), training)
        if inputs.shape.as_list()[1] == self._layout.size:
            return features
        return tf.concat([features, inputs[:, self._layout.size :]], axis=1)
