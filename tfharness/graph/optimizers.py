"""Adam, with slots that have names of their own and so are the same in every checkpoint."""

from __future__ import annotations

from typing import Any, Iterable, Sequence

import numpy as np

from tfharness.errors import ConfigError
from tfharness.graph.compat import (
    Operation,
    Tensor,
    Variable,
    is_reference,
    portable_name,
    tf,
    v1,
    without_deprecation_notices,
)
from tfharness.graph.debugging import BAD_GRADIENT
from tfharness.graph.layers import Module
from tfharness.graph.scope import GraphScope


class Adam(Module):
    """The Adam optimizer, with the same slot names and arithmetic on every TensorFlow.

    A step whose gradients aren't finite changes nothing, and raises a `NonFiniteError`.

    Args:
        scope: where the slots go.
        name: the slots of a variable `w` are called `name/w/m` and `name/w/v`.
        variables: the float32 variables to train.
        max_grad_norm: if given, all gradients are scaled down together to at most this norm.
        beta1: the decay of the gradients' running mean.
        beta2: the decay of the running mean of their squares.
        epsilon: added to the divisor.

    Attributes:
        trained: the variables that it trains.
        variables: its own slots, and nothing else.

    Raises:
        ScopeError: the name is taken, or the scope is initialized or closed.
    """

    def __init__(
        self,
        scope: GraphScope,
        name: str,
        variables: Sequence[Variable],
        *,
        max_grad_norm: float | None = None,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
    ) -> None:
        super().__init__(scope, name)
        self.trained = list(variables)
        self._max_grad_norm = max_grad_norm
        self._betas = (beta1, beta2)
        self._epsilon = epsilon
        # Running products, since `pow` rounds differently on each TensorFlow.
        self._powers = self._variable("beta_powers", self._betas, trainable=False)
        self._moments = [
            (self._slot(variable, "m"), self._slot(variable, "v")) for variable in self.trained
        ]

    def gradients(self, loss: Tensor) -> list[Tensor]:
        """Add the ops for the gradients of `loss`, unclipped.

        Args:
            loss: a scalar tensor.

        Returns:
            One tensor for each trained variable, in its shape; zeros if `loss` doesn't use it.

        Raises:
            ConfigError: `loss` uses none of the variables.
        """
        with self.scope.build(), without_deprecation_notices():
            found = tf.gradients(loss, self.trained)
            if all(gradient is None for gradient in found):
                raise ConfigError(f"The loss depends on none of the variables of {self.name!r}.")
            return [
                tf.zeros_like(variable) if gradient is None else tf.convert_to_tensor(gradient)
                for variable, gradient in zip(self.trained, found)
            ]

    def minimize(self, loss: Tensor, learning_rate: Tensor | float) -> Operation:
        """Make the op that takes one step down `loss`.

        Args:
            loss: a scalar tensor.
            learning_rate: a number or a scalar tensor.

        Returns:
            The op to run for each step.

        Raises:
            ConfigError: `loss` uses none of the variables.
        """
        return self.apply(self.gradients(loss), learning_rate)

    def apply(self, gradients: Sequence[Tensor], learning_rate: Tensor | float) -> Operation:
        """Make the op that takes one step along given gradients.

        Args:
            gradients: one for each trained variable, as `gradients()` returns them.
            learning_rate: a number or a scalar tensor.

        Returns:
            The op to run for each step.
        """
        with self._adding_ops():
            halved_square = tf.add_n([tf.nn.l2_loss(gradient) for gradient in gradients])
            is_finite = tf.debugging.check_numerics(halved_square, BAD_GRADIENT)
            if self._max_grad_norm is not None:
                norm = tf.sqrt(2 * halved_square)
                shrink = self._max_grad_norm / tf.maximum(norm, self._max_grad_norm)
                gradients = [gradient * shrink for gradient in gradients]
            powers = self._powers.read_value()
            first, second = tf.unstack(powers)
            settings = dict(beta1=self._betas[0], beta2=self._betas[1], epsilon=self._epsilon)
            settings.update(beta1_power=first, beta2_power=second, lr=learning_rate)
            # No variable may change while another's gradient still has to read it.
            with tf.control_dependencies([is_finite, tf.group(gradients)]):
                steps = [
                    _step(variable, m, v, grad=gradient, **settings)
                    for variable, (m, v), gradient in zip(self.trained, self._moments, gradients)
                ]
            with tf.control_dependencies(steps):
                return tf.group(v1.assign(self._powers, powers * self._betas))

    def _slot(self, variable: Variable, moment: str) -> Variable:
        zeros = np.zeros(variable.shape.as_list())
        name = f"{self.name}/{portable_name(variable)}/{moment}"
        # TensorFlow's op needs the slots to be of the same kind as the variable.
        slot = self.scope.variable(name, zeros, trainable=False, reference=is_reference(variable))
        self.variables.append(slot)
        return slot


class TargetNetworks:
    """Copies of networks that follow them slowly, as the targets of Q-learning do.

    Args:
        scope: where the ops go.
        pairs: each target's module, with the module that it follows.

    Attributes:
        copy: a function with no arguments that makes the targets equal to the networks.
    """

    def __init__(self, scope: GraphScope, pairs: Iterable[tuple[Any, Any]]) -> None:
        self._scope = scope
        self._pairs = [
            pair for target, source in pairs for pair in zip(target.variables, source.variables)
        ]
        with scope.build():
            copies = tf.group([v1.assign(target, source) for target, source in self._pairs])
        self.copy = scope.function({}, copies)

    def follow(self, share: float, after: Sequence[Operation | Tensor] = ()) -> Operation:
        """Make the op that moves the targets by `share` of the way, once `after` has run."""
        with self._scope.build(), tf.control_dependencies(after):
            return tf.group(
                [
                    # Statistics, such as BatchNorm's, are averages already.
                    _move_towards(target, source, share)
                    if target.trainable
                    else v1.assign(target, source.read_value())
                    for target, source in self._pairs
                ]
            )


def _move_towards(target: Variable, source: Variable, share: float) -> Operation:
    gap = target.read_value() - source.read_value()
    if is_reference(target):
        return tf.raw_ops.ApplyGradientDescent(var=target, alpha=share, delta=gap).op
    return tf.raw_ops.ResourceApplyGradientDescent(var=target.handle, alpha=share, delta=gap)


def _step(variable: Variable, m: Variable, v: Variable, **inputs: Tensor | float) -> Operation:
    if is_reference(variable):
        return tf.raw_ops.ApplyAdam(var=variable, m=m, v=v, **inputs).op
    return tf.raw_ops.ResourceApplyAdam(var=variable.handle, m=m.handle, v=v.handle, **inputs)
