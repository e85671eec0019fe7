"""The densities of a policy's actions. Sampling is left to NumPy, outside the graph."""

from __future__ import annotations

import math
from typing import Sequence

from tfharness.graph.compat import Tensor, tf

#: Added to an illegal choice's logit. It is finite, since `0 * -inf` would be NaN.
_ILLEGAL = -1e30
_HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)


def split_outputs(
    outputs: Tensor, continuous_size: int, counts: Sequence[int], mask: Tensor = None
) -> list[Tensor]:
    """Returns the means, then each choice's logits. A `mask` has 0 for each illegal value."""
    mean, *logits = tf.split(outputs, [continuous_size, *counts], axis=1)
    if mask is not None:
        logits = list(map(masked, logits, tf.split(mask, list(counts), axis=1)))
    return [mean, *logits]


def masked(scores: Tensor, mask: Tensor = None) -> Tensor:
    """Returns logits or Q-values, with those that have 0 in the `mask` below all others."""
    return scores if mask is None else scores + (1 - mask) * _ILLEGAL


class ActionDistribution:
    """Independent Gaussians and categoricals. `outputs` holds the means, then each one's logits."""

    def __init__(
        self,
        outputs: Tensor,
        log_std: Tensor,
        continuous_size: int,
        counts: Sequence[int],
        mask: Tensor = None,
    ) -> None:
        self._size, self._counts = continuous_size, counts
        self.mean, *logits = split_outputs(outputs, continuous_size, counts, mask)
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
