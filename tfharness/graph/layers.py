"""Layers. A constructor makes the variables; a call makes the maths, as often as you like."""

from __future__ import annotations

from typing import Any, Callable, Sequence, Union

import numpy as np

from tfharness.config import ACTIVATIONS
from tfharness.errors import ConfigError, check_integer
from tfharness.graph import checks
from tfharness.graph.compat import Tensor, Variable, static_shape, tf
from tfharness.graph.initializers import fan_in_uniform
from tfharness.graph.scope import GraphScope

Activation = Union[str, Callable[[Tensor], Tensor], None]


class Module:
    """Something that owns named variables in one scope."""

    def __init__(self, scope: GraphScope, name: str) -> None:
        self.scope, self.name = scope, name
        self.variables: list[Variable] = []

    def _variable(
        self, name: str, value: Any, dtype: Any = None, trainable: bool = True
    ) -> Variable:
        variable = self.scope.variable(f"{self.name}/{name}", value, dtype, trainable=trainable)
        self.variables.append(variable)
        return variable

    def _check_input(self, inputs: Tensor, size: int) -> None:
        checks.own_element(self.scope.graph, inputs)
        shape = static_shape(inputs)
        if shape and shape[-1] not in (None, size):
            raise ConfigError(
                f"{self.name!r} takes {size} features, but {checks.label(inputs)} has {shape[-1]}."
            )


class Dense(Module):
    """`activation(inputs @ kernel + bias)` over the last axis."""

    def __init__(
        self,
        scope: GraphScope,
        name: str,
        input_size: int,
        output_size: int,
        activation: Activation = None,
        *,
        gain: float = 1.0,
    ) -> None:
        super().__init__(scope, name)
        self.input_size = check_integer(f"The input size of {name!r}", input_size)
        self.output_size = check_integer(f"The output size of {name!r}", output_size, 1)
        self._activation = _resolve(activation)
        rng = scope.stream(f"{name}/kernel")
        self.kernel = self._variable("kernel", fan_in_uniform(rng, input_size, output_size, gain))
        self.bias = self._variable("bias", np.zeros(output_size))

    def __call__(self, inputs: Tensor) -> Tensor:
        with self.scope.build():
            self._check_input(inputs, self.input_size)
            outputs = tf.nn.bias_add(project(inputs, self.kernel), self.bias)
            return self._activation(outputs) if self._activation else outputs


class MLP(Module):
    """Dense layers of the given `sizes`. The last has `output_activation`, by default none."""

    def __init__(
        self,
        scope: GraphScope,
        name: str,
        input_size: int,
        sizes: Sequence[int],
        activation: Activation = "relu",
        *,
        output_activation: Activation = None,
        output_gain: float = 1.0,
    ) -> None:
        super().__init__(scope, name)
        self.layers = []
        self.input_size = self.output_size = input_size
        for index, size in enumerate(sizes):
            last = index == len(sizes) - 1
            after, gain = (output_activation, output_gain) if last else (activation, 1.0)
            if index and activation == "relu":
                gain *= np.sqrt(2)  # a ReLU halves the variance
            layer = Dense(scope, f"{name}/{index}", self.output_size, size, after, gain=gain)
            self.layers.append(layer)
            self.variables += layer.variables
            self.output_size = size

    def __call__(self, inputs: Tensor) -> Tensor:
        for layer in self.layers:
            inputs = layer(inputs)
        return inputs


def project(inputs: Tensor, kernel: Variable) -> Tensor:
    """`inputs @ kernel` over the last axis of inputs of any rank."""
    rank = inputs.shape.ndims
    return tf.matmul(inputs, kernel) if rank in (2, None) else tf.tensordot(inputs, kernel, 1)


def _resolve(activation: Activation) -> Callable[[Tensor], Tensor] | None:
    if activation is None or callable(activation):
        return activation
    if activation not in ACTIVATIONS:
        raise ConfigError(
            f"Unknown activation {activation!r}. Use one of {', '.join(ACTIVATIONS)}."
        )
    return getattr(tf.nn, activation)
