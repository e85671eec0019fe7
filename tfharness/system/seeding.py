"""Named random streams derived from one seed.

All randomness comes from NumPy's `RandomState`, whose output is frozen across NumPy versions.
That is what makes a run the same on every TensorFlow.
"""

from __future__ import annotations

import hashlib
from typing import Any, Mapping

import numpy as np

from tfharness.errors import check_integer


def derive_seed(seed: int, *names: object) -> int:
    """Return a 31-bit seed that depends on `seed` and `names` alone, which every gym accepts."""
    path = "/".join(map(str, (check_integer("seed", seed), *names)))
    return int.from_bytes(hashlib.sha256(path.encode()).digest()[:4], "little") >> 1


def stream(seed: int, *names: object) -> np.random.RandomState:
    """Return the stream called `names`. Drawing from one stream never shifts another."""
    return np.random.RandomState(derive_seed(seed, *names))


def get_stream_state(rng: np.random.RandomState) -> dict[str, Any]:
    """Return where a stream is, in values that a checkpoint can hold."""
    state: Any = rng.get_state()
    return dict(zip(("keys", "position", "has_gauss", "gauss"), state[1:]))


def set_stream_state(rng: np.random.RandomState, state: Mapping[str, Any]) -> None:
    """Put a stream back where `get_stream_state` found it."""
    rng.set_state(("MT19937", state["keys"], state["position"], state["has_gauss"], state["gauss"]))
