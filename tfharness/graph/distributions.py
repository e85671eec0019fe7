"""The densities of a policy's actions. Sampling is left to NumPy, outside the graph."""

from __future__ import annotations

import math
from typing import Sequence

from tfharness.graph.compat import Tensor, tf

_HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)


class ActionDistribution:
    """Independent Gaussians and categoricals. `outputs` holds the means, then each one's logits."""

    def __init__(
        self, outputs: Tensor, log_std: Tensor, continuous_size: int, counts: Sequence[int]
    ) -> None:
        self._size, self._counts = continuous_size, counts
        self.mean, *logits = tf.split(outputs, [continuous_size, *counts], axis=1)
        self.log_std = log_std
        self.log_chances = [tf.nn.log_softmax(part) for part in logits]

    def log_prob(self, continuous: Tensor, choices: Tensor) -> Tensor:
        """Returns the log density of each row's action, `[rows]`."""
        terms = [
            tf.reduce_sum(tf.one_hot(choices[:, index], count) * self.log_chances[index], axis=1)
            for index, count in enumerate(self._counts)
        ]
        if self._size:
            deviations = (continuous - self.mean) * tf.exp(-self.log_std)
            constant = tf.reduce_sum(self.log_std) + self._size * _HALF_LOG_TAU
            terms.append(-0.5 * tf.reduce_sum(tf.square(deviations), axis=1) - constant)
        return tf.add_n(terms)

    def mean_entropy(self) -> Tensor:
        """Returns the entropy of a whole action, averaged over the rows."""
        terms = [-tf.reduce_mean(tf.reduce_sum(tf.exp(p) * p, axis=1)) for p in self.log_chances]
        if self._size:
            terms.append(tf.reduce_sum(self.log_std) + self._size * (0.5 + _HALF_LOG_TAU))
        return tf.add_n(terms)
