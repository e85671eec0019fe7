"""The random numbers that `env.seed(n)` gave until gym 0.21."""

from __future__ import annotations

import hashlib
import numbers
import os
from typing import Any

import numpy as np


class Stream(np.random.RandomState):
    """NumPy's old generator, which also answers to the name that gym 0.23 calls."""

    integers = np.random.RandomState.randint

    def __reduce__(self) -> Any:
        return Stream, (), self.get_state()

    def __setstate__(self, state: Any) -> None:
        self.set_state(state)


def np_random(seed: int | None = None) -> tuple[Stream, int]:
    """A generator that starts from a hash of `seed`, and the seed."""
    if seed is None:
        seed = int.from_bytes(os.urandom(8), "little")
    if not isinstance(seed, numbers.Integral) or seed < 0:
        from gym.error import Error

        raise Error(f"A seed must be a whole number of 0 or more, not {seed!r}.")
    seed = int(seed) % 2**64
    words = np.frombuffer(hashlib.sha512(str(seed).encode()).digest()[:8], "<u4")
    return Stream(words if words[1] else words[:1]), seed


#: The stream that all spaces shared until gym 0.11.
shared = Stream(0)
