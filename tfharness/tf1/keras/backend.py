"""The names of Keras 2's backend that tf-keras lacks."""

from __future__ import annotations

import tensorflow as tf
from tensorflow.compat import v1

_K = v1.keras.backend
__all__ = [
    "control_dependencies",
    "identity",
    "image_dim_ordering",
    "is_tensor",
    "logsumexp",
    "set_image_dim_ordering",
    "size",
    "slice",
    "tf",
]

control_dependencies, identity, is_tensor = v1.control_dependencies, v1.identity, v1.is_tensor
logsumexp, size, slice = v1.reduce_logsumexp, v1.size, v1.slice


def image_dim_ordering() -> str:
    """Say where a picture's channels are, as Keras 1 did: "tf" for last, and "th" for first."""
    return "th" if _K.image_data_format() == "channels_first" else "tf"


def set_image_dim_ordering(dim_ordering: str) -> None:
    """Choose where a picture's channels are."""
    _K.set_image_data_format({"th": "channels_first", "tf": "channels_last"}[dim_ordering])
