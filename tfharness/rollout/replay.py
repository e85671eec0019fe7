"""A ring of transitions that reads like a list, oldest first."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np

from tfharness.errors import ConfigError, check_integer
from tfharness.rollout.batch import Batch, Index, table_of
from tfharness.spaces import Space, SpaceLike, Value
from tfharness.system import nest
from tfharness.system.files import PathLike
from tfharness.system.machine import require_memory


class ReplayBuffer:
    """Keeps the newest transitions, as arrays in the spaces' own dtypes.

    An index, a slice, a list of indices or a mask gives a `Batch`, which is a copy. Index 0 is
    the oldest transition.

    Args:
        observation_space: The space of the observations.
        action_space: The space of the actions.
        capacity: How many transitions to keep.

    Attributes:
        capacity: How many transitions it keeps.
        nbytes: The memory that it takes when it is full.

    Raises:
        ConfigError: A full buffer wouldn't fit in the free memory.
    """

    def __init__(
        self, observation_space: SpaceLike, action_space: SpaceLike, capacity: int
    ) -> None:
        self.capacity = check_integer("capacity", capacity, 1)
        self._spaces = Space.of(observation_space), Space.of(action_space)
        row_bytes = sum(leaf.nbytes for _, leaf in nest.named_leaves(self._allocate(1), ""))
        self.nbytes = row_bytes * self.capacity
        require_memory(self.nbytes, f"A replay buffer of {capacity:,}", "Lower replay_capacity.")
        self._arrays = self._allocate(self.capacity)
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    def __getitem__(self, index: Index) -> Batch:
        size = len(self)
        if isinstance(index, slice):
            index = np.arange(*index.indices(size))
        index = np.asarray(index)
        if index.dtype == bool and index.shape == (size,):
            index = np.flatnonzero(index)
        if index.size and (
            index.dtype.kind not in "iu" or not -size <= index.min() <= index.max() < size
        ):
            raise IndexError(
                f"The replay buffer holds {size:,} transitions; {index} isn't among them."
            )
        rows = (index.astype(np.int64) % max(size, 1) + self._added - size) % self.capacity
        return Batch(**nest.map_leaves(lambda array: array.take(rows, 0), self._arrays))

    def __repr__(self) -> str:
        return f"{table_of(self, len(self))}, with room for {self.capacity:,}"

    def add(
        self,
        obs: Value,
        action: Value,
        reward: float,
        next_obs: Value,
        terminated: bool,
        truncated: bool = False,
    ) -> None:
        """Stores a copy of one transition, in place of the oldest if the buffer is full.

        Raises:
            SpaceError: An observation or the action doesn't fit its space.
        """
        observations, actions = self._spaces
        transition = {
            "obs": observations.conform(obs, "obs"),
            "action": actions.conform(action, "action"),
            "reward": float(reward),
            "next_obs": observations.conform(next_obs, "next_obs"),
            "terminated": bool(terminated),
            "truncated": bool(truncated),
        }
        row = self._added % self.capacity
        nest.map_leaves(
            lambda array, value: array.__setitem__(row, value), self._arrays, transition
        )
        self._added += 1

    def sample(self, size: int, rng: np.random.RandomState | None = None) -> Batch:
        """Draws `size` transitions uniformly, with replacement.

        Raises:
            ConfigError: The buffer is empty.
        """
        if not len(self):
            raise ConfigError("Can't sample from an empty replay buffer. Take some steps first.")
        return self[
            (rng or np.random.RandomState()).randint(len(self), size=check_integer("size", size))
        ]

    def to_npz(self, path: PathLike) -> None:
        """Writes every transition, as `Batch.to_npz` does."""
        self[:].to_npz(path)

    def to_csv(self, path: PathLike) -> None:
        """Writes every transition, as `Batch.to_csv` does."""
        self[:].to_csv(path)

    def get_state(self) -> dict[str, Any]:
        """Returns the contents for a checkpoint. They are views, so saving copies nothing."""
        rows = nest.take(self._arrays, slice(len(self)))
        return {"capacity": self.capacity, "added": self._added, "rows": rows}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Takes back what `get_state` gave. A smaller buffer keeps the newest transitions."""
        size = len(state["rows"]["reward"])
        kept = min(size, self.capacity)
        order = (np.arange(size - kept, size) + state["added"] - size) % state["capacity"]
        nest.map_leaves(
            lambda array, saved: np.take(saved, order, 0, out=array[:kept], mode="clip"),
            self._arrays,
            state["rows"],
        )
        self._added = kept

    def _allocate(self, rows: int) -> dict[str, Any]:
        observations, actions = self._spaces
        return {
            "obs": observations.zeros(rows),
            "action": actions.zeros(rows),
            "reward": np.zeros(rows, np.float32),
            "next_obs": observations.zeros(rows),
            "terminated": np.zeros(rows, bool),
            "truncated": np.zeros(rows, bool),
        }
