"""Initial weights drawn by NumPy, since TensorFlow's random ops differ between versions."""

from __future__ import annotations

from typing import Callable, Mapping, Sequence

import numpy as np

from tfharness.graph.checks import ancestors
from tfharness.graph.compat import Variable, static_shape


def fan_in_uniform(
    rng: np.random.RandomState, inputs: int, outputs: int, gain: float
) -> np.ndarray:
    """Draw an `[inputs, outputs]` kernel that multiplies the spread of its inputs by `gain`."""
    limit = gain * np.sqrt(3.0 / max(inputs, 1))
    return rng.uniform(-limit, limit, (inputs, outputs))


def _truncated_normal(rng: np.random.RandomState, shape: Sequence[int]) -> np.ndarray:
    values = np.array(rng.standard_normal(shape))
    while np.any(np.abs(values) > 2):
        values = np.where(np.abs(values) > 2, rng.standard_normal(shape), values)
    return values


_DRAWS: dict[str, Callable[..., np.ndarray]] = {
    "RandomUniform": np.random.RandomState.random_sample,
    "RandomNormal": np.random.RandomState.standard_normal,
    "RandomStandardNormal": np.random.RandomState.standard_normal,
    "TruncatedNormal": _truncated_normal,
}


def seeded_feeds(
    variables: Mapping[str, Variable], stream: Callable[[str], np.random.RandomState]
) -> dict[str, np.ndarray]:
    """Draw with NumPy what to feed in place of the random ops in the variables' initializers.

    This makes Keras layers and `get_variable` follow the scope's seed, on every TensorFlow.
    """
    feeds: dict[str, np.ndarray] = {}
    for name, variable in variables.items():
        rng = None
        for op in ancestors([variable.initializer]):
            draw = _DRAWS.get(op.type.replace("Stateless", "").replace("V2", ""))
            shape = static_shape(op.outputs[0]) if draw else None
            if draw and shape is not None and None not in shape:
                rng = rng or stream(name)
                feeds.setdefault(op.outputs[0].name, draw(rng, shape))
    return feeds
