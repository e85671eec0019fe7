"""The losses of Keras 2 that `tf.keras` defines in another way."""

from __future__ import annotations

from typing import Any

from tensorflow.compat import v1

__all__ = ["cosine", "cosine_proximity"]


def cosine_proximity(y_true: Any, y_pred: Any) -> Any:
    """Minus the cosine of the angle between the two."""
    return -v1.reduce_sum(v1.nn.l2_normalize(y_true, -1) * v1.nn.l2_normalize(y_pred, -1), -1)


cosine = cosine_proximity
