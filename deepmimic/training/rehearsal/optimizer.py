"""An optimizer that gets much further than Adam in the few steps that a rehearsal has."""

from __future__ import annotations

from typing import Any, Iterable, Mapping, Sequence

import numpy as np

from tfharness import GraphScope
from tfharness.toolkit import StochasticPolicy, Tensor, tf, v1

_MOMENTUM = 0.9
_VARIANCE_DECAY = 0.99
_COVARIANCE_DECAY = 0.95
_MAX_GRADIENT_NORM = 0.3
_WARMUP_STEPS = 20
#: How far each step moves the averages towards the variables.
_AVERAGING = 0.05
#: A kernel with more inputs than this gets plain Adam: its eigenvectors would cost too much.
_MAX_ROTATED_INPUTS = 600
_STEPS_PER_COVARIANCE = 4
_STEPS_PER_BASIS = 40


class Soap:
    """Adam in the eigenbasis of each kernel's gradients (Vyas et al. 2024), on the input side.

    A character's observations are strongly correlated, which slows Adam and doesn't slow this.

    Args:
        scope: Where the variables are. It must be building.
        name: The prefix of the optimizer's own variables.
        variables: What is trained, by name.
        loss: What is minimized.
        feeds: The placeholders that `loss` and `report` need, by name.
        report: A number that each step measures before it changes anything.
    """

    def __init__(
        self,
        scope: GraphScope,
        name: str,
        variables: Mapping[str, Tensor],
        loss: Tensor,
        feeds: Mapping[str, Tensor],
        report: Tensor,
    ) -> None:
        self._scope = scope
        self._averages = {key: f"{name}/{key}/average" for key in variables}
        rate = scope.placeholder(f"{name}/rate", [])
        tracks = scope.placeholder(f"{name}/tracks", [], np.int32)
        counter = scope.variable(f"{name}/steps", 0.0, trainable=False)
        count = counter.read_value() + 1
        unbias = tf.sqrt(1 - _VARIANCE_DECAY**count) / (1 - _MOMENTUM**count)
        size = rate * unbias * tf.minimum(1.0, count / _WARMUP_STEPS)
        share = tf.maximum(_AVERAGING, 1 / count)
        gradients = _clipped(tf.gradients(loss, list(variables.values())))

        steps = []
        bases = []
        for (key, variable), gradient in zip(variables.items(), gradients):
            slots = _Slots(scope, f"{name}/{key}", variable.shape.as_list())
            # No variable may change while another's gradient still has to read it.
            with tf.control_dependencies([report, *gradients]):
                steps += slots.step(variable, gradient, size, share)
            if slots.is_rotated:
                steps.append(slots.track_covariance(gradient, tracks))
                bases += slots.renew_basis()
        with tf.control_dependencies(steps):
            step = tf.group(v1.assign(counter, count))
        self._step = scope.function({**feeds, "rate": rate, "tracks": tracks}, (report, step))
        self._renew_bases = scope.function({}, tf.group(*bases))

    def descend(self, batches: Iterable[Mapping[str, Any]], rate: float) -> float:
        """Take a step on each batch of feeds, and return the mean of their reports."""
        reports = []
        for index, batch in enumerate(batches):
            tracks = index < _STEPS_PER_COVARIANCE or index % _STEPS_PER_COVARIANCE == 0
            report, _ = self._step(**batch, rate=rate, tracks=int(tracks))
            reports.append(report)
            if index % _STEPS_PER_BASIS == _STEPS_PER_COVARIANCE - 1:
                self._renew_bases()
        return float(np.mean(reports))

    def averages(self) -> dict[str, np.ndarray]:
        """The moving average of each variable, under its name. They are steadier than it is."""
        values = self._scope.get_weights(self._averages.values())
        return {key: values[slot] for key, slot in self._averages.items()}


def actor_variables(policy: StochasticPolicy) -> dict[str, Tensor]:
    """The variables of a policy's actor, by name, as `Soap` takes them."""
    return {
        name: variable
        for name, variable in policy.scope.variables.items()
        if any(variable is ours for ours in policy.actor_network.trainable)
    }


class _Slots:
    """What the optimizer keeps for one variable. The moments are in the rotated basis."""

    def __init__(self, scope: GraphScope, name: str, shape: Sequence[int]) -> None:
        def slot(part: str, value: np.ndarray) -> Tensor:
            return scope.variable(f"{name}/{part}", value, trainable=False)

        self._mean = slot("mean", np.zeros(shape))
        self._variance = slot("variance", np.zeros(shape))
        self._average = slot("average", np.zeros(shape))
        self._inputs = inputs = shape[0]
        self.is_rotated = len(shape) == 2 and inputs <= _MAX_ROTATED_INPUTS
        if self.is_rotated:
            self._basis = slot("basis", np.eye(inputs))
            self._covariance = slot("covariance", np.zeros((inputs, inputs)))

    def step(self, variable: Tensor, gradient: Tensor, size: Tensor, share: Tensor) -> list[Tensor]:
        if self.is_rotated:
            gradient = tf.matmul(self._basis, gradient, transpose_a=True)
        mean = _MOMENTUM * self._mean + (1 - _MOMENTUM) * gradient
        variance = _VARIANCE_DECAY * self._variance + (1 - _VARIANCE_DECAY) * tf.square(gradient)
        direction = mean * tf.math.rsqrt(variance + 1e-16)
        if self.is_rotated:
            direction = tf.matmul(self._basis, direction)
        value = variable - size * direction
        return [
            v1.assign(self._mean, mean),
            v1.assign(self._variance, variance),
            v1.assign(variable, value),
            v1.assign(self._average, self._average + share * (value - self._average)),
        ]

    def track_covariance(self, gradient: Tensor, tracks: Tensor) -> Tensor:
        """Where `tracks` is 0 it takes no column of the gradient, which costs next to nothing."""
        columns = gradient[:, : tracks * tf.shape(gradient)[1]]
        outer = tf.matmul(columns, columns, transpose_b=True)
        decay = tf.gather([1.0, _COVARIANCE_DECAY], tracks)
        return v1.assign(self._covariance, decay * self._covariance + outer)

    def renew_basis(self) -> list[Tensor]:
        # At a scale of about 1 and with no zero on its diagonal, the solver always converges.
        scaled = self._covariance / (tf.reduce_max(self._covariance) + 1e-30)
        _, basis = tf.linalg.eigh(scaled + 1e-6 * tf.eye(self._inputs))
        change = tf.matmul(basis, self._basis, transpose_a=True)
        mean = tf.matmul(change, self._mean)
        variance = tf.matmul(tf.square(change), self._variance)
        with tf.control_dependencies([mean, variance]):
            return [
                v1.assign(self._basis, basis),
                v1.assign(self._mean, mean),
                v1.assign(self._variance, variance),
            ]


def _clipped(gradients: Sequence[Tensor]) -> list[Tensor]:
    dense = [tf.convert_to_tensor(gradient) for gradient in gradients]
    norm = tf.sqrt(2 * tf.add_n([tf.nn.l2_loss(gradient) for gradient in dense]))
    shrink = _MAX_GRADIENT_NORM / tf.maximum(norm, _MAX_GRADIENT_NORM)
    return [gradient * shrink for gradient in dense]
