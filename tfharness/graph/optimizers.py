"""Adam, with slots that have names of their own and so are the same in every checkpoint."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from tfharness.errors import ConfigError
from tfharness.graph.compat import (
    Tensor,
    Variable,
    portable_name,
    static_shape,
    tf,
    v1,
    without_deprecation_notices,
)
from tfharness.graph.layers import Module
from tfharness.graph.scope import GraphScope


class Adam(Module):
    """Trains `variables`, after scaling their gradients down to a joint `max_grad_norm`."""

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
        self._max_grad_norm, self._betas, self._epsilon = max_grad_norm, (beta1, beta2), epsilon
        # Running products, since `pow` rounds differently on each TensorFlow.
        self._powers = self._variable("beta_powers", self._betas, trainable=False)
        self._moments = [
            [
                self._variable(
                    f"{portable_name(variable)}/{moment}",
                    np.zeros(static_shape(variable)),
                    trainable=False,
                )
                for moment in "mv"
            ]
            for variable in self.trained
        ]

    def gradients(self, loss: Tensor) -> list[Tensor]:
        """One for each variable, unclipped. A variable that `loss` doesn't use gets zeros."""
        with self.scope.build(), without_deprecation_notices():
            found = tf.gradients(loss, self.trained)
            if all(gradient is None for gradient in found):
                raise ConfigError(f"The loss depends on none of the variables of {self.name!r}.")
            return [
                tf.zeros_like(variable) if gradient is None else tf.convert_to_tensor(gradient)
                for variable, gradient in zip(self.trained, found)
            ]

    def minimize(self, loss: Tensor, learning_rate: Tensor | float) -> Tensor:
        """The op that takes one step."""
        return self.apply(self.gradients(loss), learning_rate)

    def apply(self, gradients: Sequence[Tensor], learning_rate: Tensor | float) -> Tensor:
        with self.scope.build():
            if self._max_grad_norm is not None:
                norm = tf.sqrt(2 * tf.add_n([tf.nn.l2_loss(gradient) for gradient in gradients]))
                shrink = self._max_grad_norm / tf.maximum(norm, self._max_grad_norm)
                gradients = [gradient * shrink for gradient in gradients]
            powers = self._powers.read_value()
            first, second = tf.unstack(powers)
            settings = dict(beta1=self._betas[0], beta2=self._betas[1], epsilon=self._epsilon)
            settings.update(beta1_power=first, beta2_power=second, lr=learning_rate)
            # No variable may change while another's gradient still has to read it.
            with tf.control_dependencies([tf.group(gradients)]):
                steps = [
                    tf.raw_ops.ResourceApplyAdam(
                        var=variable.handle, m=m.handle, v=v.handle, grad=gradient, **settings
                    )
                    for variable, (m, v), gradient in zip(self.trained, self._moments, gradients)
                ]
            with tf.control_dependencies(steps):
                return tf.group(v1.assign(self._powers, powers * self._betas))
