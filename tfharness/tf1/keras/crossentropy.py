"""The cross-entropies of Keras 2.2, which take probabilities as they are.

Later ones go back from probabilities to their logits. That differs where they saturate, and gives
another gradient for targets that don't add up to 1, such as the advantages of a policy gradient.
"""

from __future__ import annotations

from typing import Any

from tensorflow.compat import v1

__all__ = ["binary_crossentropy", "categorical_crossentropy", "sparse_categorical_crossentropy"]
Tensor = Any


def categorical_crossentropy(
    target: Tensor, output: Tensor, from_logits: bool = False, axis: int = -1
) -> Tensor:
    """The cross-entropy of rows of probabilities."""
    if from_logits:
        return v1.nn.softmax_cross_entropy_with_logits_v2(target, output, axis)
    output = output / v1.reduce_sum(output, axis, True)
    return -v1.reduce_sum(target * v1.log(_clipped(output)), axis)


def sparse_categorical_crossentropy(
    target: Tensor, output: Tensor, from_logits: bool = False, axis: int = -1, **unused: Any
) -> Tensor:
    """The same, with each target as the number of its class."""
    logits = output if from_logits else v1.log(_clipped(output))
    order = list(range(logits.shape.ndims))
    order.append(order.pop(axis))
    logits = v1.transpose(logits, order)
    labels = v1.reshape(v1.cast(target, v1.int64), v1.shape(logits)[:-1])
    return v1.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)


def binary_crossentropy(target: Tensor, output: Tensor, from_logits: bool = False) -> Tensor:
    """The cross-entropy of each probability."""
    logits = output if from_logits else v1.log(_clipped(output) / (1 - _clipped(output)))
    return v1.nn.sigmoid_cross_entropy_with_logits(labels=target, logits=logits)


def _clipped(probabilities: Tensor) -> Tensor:
    probabilities = v1.convert_to_tensor(probabilities)
    epsilon = v1.constant(v1.keras.backend.epsilon(), probabilities.dtype)
    return v1.clip_by_value(probabilities, epsilon, 1 - epsilon)
