"""Between an action space's own values and the two matrices that a network deals in."""

from __future__ import annotations

import numpy as np

from tfharness.spaces import LARGEST_WHOLE, Space, Value


class ActionCodec:
    """Lays all boxes of a space side by side as `continuous`, and all its choices as `choices`.

    With `rescale`, -1 and 1 stand for the ends of each box that has them. Choices count from 0.

    Attributes:
        continuous_size: The columns of `continuous`.
        counts: How many values each column of `choices` has.
        columns: Each leaf's columns, in `choices` if it is discrete and in `continuous` if not.
    """

    def __init__(self, space: Space, rescale: bool = True) -> None:
        self.space = space
        boxes = [leaf for leaf in space.leaves if not leaf.discrete]
        self.low = np.concatenate([np.zeros(0), *(_castable(leaf.low) for leaf in boxes)])
        self.high = np.concatenate([np.zeros(0), *(_castable(leaf.high) for leaf in boxes)])
        self.bounded = np.concatenate(
            [np.zeros(0, bool), *(np.ravel(leaf.bounded) for leaf in boxes)]
        )
        scaled = self.bounded & rescale
        low, high = np.where(scaled, self.low, -1), np.where(scaled, self.high, 1)
        self.centre, self.radius = (high + low) / 2, (high - low) / 2
        self.continuous_size = len(self.low)
        self.counts = np.concatenate([leaf.counts for leaf in space.leaves]).tolist()
        used = {True: 0, False: 0}
        self.columns = []
        for leaf in space.leaves:
            self.columns.append(slice(used[leaf.discrete], used[leaf.discrete] + leaf.low.size))
            used[leaf.discrete] += leaf.low.size

    def decode(self, continuous: np.ndarray, choices: np.ndarray) -> Value:
        """Returns a batch of actions, inside their bounds and in their dtypes."""
        if self.continuous_size:
            continuous = self.centre + self.radius * continuous
            continuous = np.minimum(np.maximum(continuous, self.low), self.high)
        leaves = []
        for leaf, columns in zip(self.space.leaves, self.columns):
            values = (choices if leaf.discrete else continuous)[:, columns]
            values = values.reshape(len(values), *leaf.shape)
            if leaf.discrete:
                values = values + leaf.low
            elif leaf.dtype.kind != "f":
                values = np.round(values)
            leaves.append(values.astype(leaf.dtype))
        return self.space.unflatten(leaves)

    def encode(self, actions: Value) -> tuple[np.ndarray, np.ndarray]:
        """Returns the `continuous` and the `choices` of a batch of actions."""
        values = self.space.flatten(actions)
        rows = len(values[0])
        continuous = np.empty((rows, self.continuous_size))
        choices = np.empty((rows, len(self.counts)), np.int32)
        for leaf, columns, value in zip(self.space.leaves, self.columns, values):
            if leaf.discrete:
                choices[:, columns] = (value - leaf.low).reshape(rows, leaf.low.size)
            else:
                continuous[:, columns] = value.reshape(rows, leaf.low.size)
        divisor = np.where(self.radius > 0, self.radius, 1)  # a box may be a single point
        return ((continuous - self.centre) / divisor).astype(np.float32), choices


def _castable(bound: np.ndarray) -> np.ndarray:
    """As floats. The largest int64 would round up as a float, and then wrap around when cast."""
    flat = bound.ravel().astype(float)
    return flat if bound.dtype.kind == "f" else np.clip(flat, -LARGEST_WHOLE, LARGEST_WHOLE)
