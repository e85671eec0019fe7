"""Finding the losses that a user's layers add: regularizers, `add_loss` and TF 1's collections."""

from __future__ import annotations

import collections
from typing import Any, Callable, Sequence

from tfharness.graph import checks, compat, patches
from tfharness.graph.compat import Tensor, tf, v1

_COLLECTIONS = v1.GraphKeys.REGULARIZATION_LOSSES, v1.GraphKeys.LOSSES


def collected() -> list[Tensor]:
    """Return what is in the default graph's collections of losses."""
    return [loss for key in _COLLECTIONS for loss in v1.get_collection(key)]


class LossFinder:
    """Calls one function again and again, and says which losses count for each call.

    A loss on weights alone may be added once, when they are made, or anew by every call. A loss on
    activations counts only for the call that added it.

    Args:
        standing: the losses that were added when the function itself was made.
    """

    def __init__(self, standing: Sequence[Tensor]) -> None:
        self._standing = list(standing)
        self._on_weights: list[Tensor] | None = None
        self._seen: set[str] = set()

    def call(
        self, function: Callable[..., Tensor], inputs: Any, **options: object
    ) -> tuple[Tensor, Tensor]:
        """Return the function's result, and the sum of its losses or None."""
        self._seen.update(compat.names(collected()))
        with patches.noting_keras_layers() as layers:
            result = function(inputs, **options)
        # TF 1's own layers put theirs in the collections.
        own = [loss for layer in layers if not hasattr(layer, "_scope") for loss in layer.losses]
        found = {loss.name: loss for loss in [*collected(), *own]}
        new = [loss for name, loss in found.items() if name not in self._seen]
        self._seen.update(found)
        if self._on_weights is None:
            sources = {tensor.op for tensor in tf.nest.flatten(inputs)}
            self._on_weights = [
                loss for loss in new if sources.isdisjoint(checks.ancestors([loss]))
            ]
        again = list(map(_form, new)) if self._on_weights else []
        losses = [
            *self._standing,
            *new,
            *(loss for loss in self._on_weights if _form(loss) not in again),
        ]
        return result, tf.add_n([tf.reduce_sum(loss) for loss in losses]) if losses else None


def _form(loss: Tensor) -> collections.Counter[str]:
    """What a loss is made of, which is the same for one that is added again."""
    ops = checks.ancestors([loss])
    return collections.Counter(op.name if op.type in compat.VARIABLE_OPS else op.type for op in ops)
