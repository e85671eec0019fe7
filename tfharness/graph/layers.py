"""Layers. A constructor makes the variables; a call makes the maths, as often as you like."""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable, Sequence, Union

import numpy as np

from tfharness.config import ACTIVATIONS
from tfharness.errors import ConfigError, check_integer
from tfharness.graph import checks
from tfharness.graph.compat import Tensor, Variable, static_shape, tf
from tfharness.graph.initializers import fan_in_uniform
from tfharness.graph.scope import GraphScope

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

#: The name of a function in `tf.nn`, a function of your own, or None for no activation.
Activation = Union[str, Callable[[Tensor], Tensor], None]


class Module:
    """Something that owns named variables in one scope.

    Attributes:
        scope: where the variables live.
        name: the start of each variable's name.
        variables: all that it owns, in order of creation.
    """

    def __init__(self, scope: GraphScope, name: str) -> None:
        self.scope = scope
        self.name = name
        self.variables: list[Variable] = []

    def _variable(
        self, name: str, value: ArrayLike, dtype: DTypeLike | None = None, trainable: bool = True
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
    """A layer that computes `activation(inputs @ kernel + bias)` over the last axis.

    Args:
        scope: where the variables go. Its seed decides the kernel.
        name: the variables are called `name/kernel` and `name/bias`.
        input_size: the number of features that go in.
        output_size: the number of features that come out.
        activation: a name such as "relu" or "tanh", a function, or None.
        gain: the spread of the outputs at the start, as a multiple of that of the inputs.

    Attributes:
        kernel: shape `[input_size, output_size]`.
        bias: shape `[output_size]`, zero at the start.
        variables: the kernel and the bias.

    Raises:
        ConfigError: a size or the activation isn't valid.
        ScopeError: the name is taken, or the scope is initialized or closed.
    """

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
        """Map `[..., input_size]` to `[..., output_size]`. Another width is a `ConfigError`."""
        with self.scope.build():
            self._check_input(inputs, self.input_size)
            outputs = tf.nn.bias_add(project(inputs, self.kernel), self.bias)
            return self._activation(outputs) if self._activation else outputs


class MLP(Module):
    """A stack of `Dense` layers.

    Args:
        scope: where the variables go. Its seed decides the kernels.
        name: the layers are called `name/0`, `name/1` and so on.
        input_size: the number of features that go in.
        sizes: the width of each layer, the last one included.
        activation: follows each layer but the last; a name such as "tanh", a function, or None.
        output_activation: follows the last layer.
        output_gain: scales the last layer's initial kernel.

    Attributes:
        layers: the `Dense` layers, in order.
        output_size: the width of the last layer, or `input_size` if there is none.
        variables: every kernel and bias.

    Raises:
        ConfigError: a size or an activation isn't valid.
        ScopeError: the name is taken, or the scope is initialized or closed.
    """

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
        self.layers: list[Dense] = []
        self.input_size = self.output_size = input_size
        for index, size in enumerate(sizes):
            is_last = index == len(sizes) - 1
            after = output_activation if is_last else activation
            gain = output_gain if is_last else 1.0
            if index > 0 and activation == "relu":
                gain *= np.sqrt(2)  # a ReLU halves the variance
            layer = Dense(scope, f"{name}/{index}", self.output_size, size, after, gain=gain)
            self.layers.append(layer)
            self.variables += layer.variables
            self.output_size = size

    def __call__(self, inputs: Tensor) -> Tensor:
        """Map `[..., input_size]` to `[..., output_size]`. Another width is a `ConfigError`."""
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
