"""The loss of a batch of sequences."""

from __future__ import annotations

from typing import Any

from tensorflow.compat import v1

__all__ = ["sequence_loss"]


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Any:
    """The weighted cross-entropy of logits, `[batch, time, symbols]`.

    An average divides by the sum of the weights, and a "sum" by how many of them aren't 0.
    """
    averaged = [
        axis for axis, on in enumerate((average_across_batch, average_across_timesteps)) if on
    ]
    summed = [axis for axis, on in enumerate((sum_over_batch, sum_over_timesteps)) if on]
    if averaged and summed:
        raise ValueError("The loss can be averaged or summed, but not both.")
    loss_of = softmax_loss_function or v1.nn.sparse_softmax_cross_entropy_with_logits
    with v1.name_scope(name, "sequence_loss"):
        logits, targets, weights = map(v1.convert_to_tensor, (logits, targets, weights))
        for tensor, rank in ((logits, 3), (targets, 2), (weights, 2)):
            tensor.shape.assert_has_rank(rank)
        flat_logits = v1.reshape(logits, [-1, v1.shape(logits)[2]])
        losses = loss_of(labels=v1.reshape(targets, [-1]), logits=flat_logits)
        losses = v1.reshape(losses * v1.reshape(weights, [-1]), v1.shape(logits)[:2])
        axes = averaged or summed
        if not axes:
            return losses
        counts = weights if averaged else v1.cast(v1.not_equal(weights, 0), losses.dtype)
        return v1.div_no_nan(v1.reduce_sum(losses, axes), v1.reduce_sum(counts, axes))
