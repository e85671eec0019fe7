"""Prioritized replay (Schaul et al. 2016): the larger an error, the more often it is sampled."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np

_BLOCK = 128
_SMALLEST_ERROR = 1e-3


class Priorities:
    """A priority for each transition of a `ReplayBuffer`, which they are indexed like.

    Args:
        capacity: The buffer's.
        exponent: A priority is an error to this power. With 0 all are equal.
    """

    def __init__(self, capacity: int, exponent: float) -> None:
        self._capacity = capacity
        self._exponent = exponent
        # Sampling picks a block by its sum, and then a place in it.
        self._blocks = np.zeros((-(-capacity // _BLOCK), _BLOCK))
        self._values = self._blocks.reshape(-1)
        self._sums = np.zeros(len(self._blocks))
        self._highest = 1.0
        self._added = 0
        self._unset = 0  # the latest transitions, which get their priority when it is first needed

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, count: int = 1) -> None:
        """Gives new transitions the highest priority so far, so that each is soon sampled."""
        self._added += count
        self._unset += count

    def sample(
        self, size: int, rng: np.random.RandomState, importance: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns `size` indices, and weights that undo the share `importance` of the bias."""
        if not self._exponent:
            return rng.randint(len(self), size=size), np.ones(size)
        self._catch_up()
        blocks = _pick(self._sums[None, : -(-len(self) // _BLOCK)], rng.random_sample(size))
        places = blocks * _BLOCK + _pick(self._blocks[blocks], rng.random_sample(size))
        weights = self._values[places] ** -importance
        return (places + len(self) - self._added) % self._capacity, weights / weights.max()

    def update(self, indices: np.ndarray, errors: np.ndarray) -> None:
        """Sets the priorities at these indices from their latest errors."""
        if not self._exponent:
            return
        self._catch_up()
        values = (np.abs(errors).astype(float) + _SMALLEST_ERROR) ** self._exponent
        self._set((indices + self._added - len(self)) % self._capacity, values)
        self._highest = max(self._highest, float(values.max()))

    def get_state(self) -> dict[str, Any]:
        """Returns the priorities as values that a checkpoint can hold."""
        self._catch_up()
        return {"values": self._values[: len(self)], "highest": self._highest, "added": self._added}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Takes back what `get_state` gave, for the same capacity."""
        self._values[: len(state["values"])] = state["values"]
        self._sums = self._blocks.sum(axis=1)
        self._highest, self._added = state["highest"], state["added"]
        self._unset = 0

    def _catch_up(self) -> None:
        if self._unset:
            latest = np.arange(self._added - min(self._unset, self._capacity), self._added)
            self._set(latest % self._capacity, self._highest)
            self._unset = 0

    def _set(self, places: np.ndarray, values: np.ndarray | float) -> None:
        self._values[places] = values
        self._sums[places // _BLOCK] = self._blocks[places // _BLOCK].sum(axis=1)


def _pick(weights: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """For each draw from 0 to 1, a column by the weights of its row, or of the only row."""
    totals = weights.cumsum(axis=1)
    if len(totals) == 1:
        return np.searchsorted(totals[0], draws * totals[0, -1], side="right")
    return (totals <= (draws * totals[:, -1])[:, None]).sum(axis=1)
