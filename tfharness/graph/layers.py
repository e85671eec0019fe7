"""Layers. A constructor makes the variables; a call makes the maths, as often as you like."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Callable, Iterator, Sequence, Union

import numpy as np

from tfharness.config import ACTIVATIONS
from tfharness.errors import ConfigError, check_integer
from tfharness.graph import checks, op_seeds
from tfharness.graph.compat import Tensor, Variable, static_shape, tf, v1
from tfharness.graph.initializers import fan_in_uniform
from tfharness.graph.scope import GraphScope
from tfharness.system import seeding

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

#: The name of a function in `tf.nn`, a function of your own, or None for no activation.
Activation = Union[str, Callable[[Tensor], Tensor], None]


class Module:
    """Something that owns named variables in one scope.

    Attributes:
        scope: where the variables live.
        name: the start of each variable's name, with that of any `variable_scope` in front.
        variables: all that it owns, in order of creation.
    """

    def __init__(self, scope: GraphScope, name: str) -> None:
        self.scope = scope
        with scope.build():
            self._variable_scope = v1.get_variable_scope()
        self._own_name = name
        self.name = f"{self._variable_scope.name}/{name}" if self._variable_scope.name else name
        self.variables: list[Variable] = []

    def _variable(
        self, name: str, value: ArrayLike, dtype: DTypeLike | None = None, trainable: bool = True
    ) -> Variable:
        variable = self.scope.scoped_variable(
            self._variable_scope, f"{self._own_name}/{name}", value, dtype, trainable
        )
        self.variables.append(variable)
        return variable

    def _stream(self, suffix: str = "") -> np.random.RandomState:
        return seeding.stream(self.scope.seed, "graph", self.name + suffix)

    @contextlib.contextmanager
    def _adding_ops(self) -> Iterator[None]:
        """Ops go under the module's name, so that a graph's picture and profile show its layers."""
        building = contextlib.nullcontext() if self._is_in_own_loop() else self.scope.build()
        with building, v1.name_scope(f"{self.name}/"):
            yield

    def _is_in_own_loop(self) -> bool:
        """On TF 2, the body of a loop or a branch is a graph inside the scope's."""
        is_nested = v1.get_default_graph().building_function
        return is_nested and op_seeds.outermost_graph() is self.scope.graph

    def _check_input(self, inputs: Tensor, size: int) -> None:
        if not self._is_in_own_loop():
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
        rng = self._stream("/kernel")
        self.kernel = self._variable("kernel", fan_in_uniform(rng, input_size, output_size, gain))
        self.bias = self._variable("bias", np.zeros(output_size))

    def __call__(self, inputs: Tensor) -> Tensor:
        """Map `[..., input_size]` to `[..., output_size]`. Another width is a `ConfigError`."""
        with self._adding_ops():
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
