"""A ring of transitions that reads like a list, oldest first."""

from __future__ import annotations

import itertools
from typing import Any, Iterable, Mapping, NamedTuple

import numpy as np

from tfharness.errors import ConfigError, check_integer
from tfharness.rollout.batch import Batch, Index, table_of
from tfharness.spaces import Space, SpaceLike, Value
from tfharness.system import nest
from tfharness.system.files import PathLike
from tfharness.system.machine import require_memory

NEXT_MASK = "next_action_mask"


class Sequences(NamedTuple):
    """Runs of steps from a replay buffer, padded with zeros. None crosses the end of an episode.

    Attributes:
        steps: The transitions, with each array `[sequences, max_seq_len, ...]`.
        seq_lens: Each sequence's length, int32.
        state: The first of each sequence's `extras["state"]`, or None if there is no such extra.
    """

    steps: Batch
    seq_lens: np.ndarray
    state: np.ndarray | None


class ReplayBuffer:
    """Keeps the newest transitions, as arrays in the spaces' own dtypes.

    An index, a slice, a list of indices or a mask gives a `Batch`, which is a copy. Index 0 is
    the oldest transition. An image that is one step's `next_obs` and the next step's `obs` is
    stored once.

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
        leaves = self._spaces[0].leaves
        self._image_leaves = [index for index, leaf in enumerate(leaves) if leaf.is_image]
        # The next images of the rows whose next row doesn't hold them, as at an episode's end.
        self._final_images: dict[int, list[np.ndarray]] = {}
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
        fields = nest.map_leaves(lambda array: array.take(rows, 0), self._arrays)
        if self._image_leaves:
            fields["next_obs"] = self._with_images(fields["next_obs"], self._next_images(rows))
        return Batch(**fields)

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
        *,
        next_mask: np.ndarray | None = None,
        extras: Mapping[str, Any] | None = None,
    ) -> None:
        """Stores a copy of one transition, in place of the oldest if the buffer is full.

        Args:
            obs: The observation that the action was chosen from.
            action: The action that was executed.
            reward: What it earned.
            next_obs: The observation that it led to, before any reset.
            terminated: Whether it ended the episode for good.
            truncated: Whether a time limit cut the episode short.
            next_mask: The legal choices at `next_obs`, if they aren't part of it. They come back
                as `extras["next_action_mask"]`.
            extras: More numbers or arrays to keep, by name. Rows without one have zeros.

        Raises:
            SpaceError: An observation or the action doesn't fit its space.
        """
        observations, actions = self._spaces
        obs, next_obs = observations.conform(obs, "obs"), observations.conform(next_obs, "next_obs")
        action, reward = actions.conform(action, "action"), float(reward)
        terminated, truncated = bool(terminated), bool(truncated)
        arrays, row = self._arrays, self._added % self.capacity
        extras = dict(extras or {})
        if next_mask is not None:
            extras[NEXT_MASK] = next_mask
        for name in extras:
            if name not in arrays["extras"]:
                self._make_room_for(name, np.asarray(extras[name]))
        if self._image_leaves:
            self._link(row, self._images_in(obs))
            self._final_images[row] = self._images_in(next_obs)
            next_obs = self._with_images(next_obs, itertools.repeat(0))
        for name, value in (("obs", obs), ("action", action), ("next_obs", next_obs)):
            nest.put(arrays[name], row, value)
        arrays["reward"][row] = reward
        arrays["terminated"][row], arrays["truncated"][row] = terminated, truncated
        for name, array in arrays["extras"].items():
            array[row] = extras.get(name, name == NEXT_MASK)
        self._added += 1

    def extend(self, batch: Batch) -> None:
        """Stores every transition of a batch, such as a `WorkerPool`'s, with its extras."""
        for index in range(len(batch)):
            row = batch[index]
            self.add(
                row.obs,
                row.action,
                float(row.reward),
                row.next_obs,
                bool(row.terminated),
                bool(row.truncated),
                extras=row.extras,
            )

    def sample(self, size: int, rng: np.random.RandomState | None = None) -> Batch:
        """Draws `size` transitions uniformly, with replacement.

        Raises:
            ConfigError: The buffer is empty.
        """
        return self[self._draw(size, rng)]

    def sample_sequences(
        self, size: int, max_seq_len: int, rng: np.random.RandomState | None = None
    ) -> Sequences:
        """Draws `size` starts uniformly, and returns the `sequences` from them.

        Raises:
            ConfigError: The buffer is empty.
        """
        return self.sequences(self._draw(size, rng), max_seq_len)

    def sequences(self, starts: np.ndarray, max_seq_len: int) -> Sequences:
        """Returns the steps from each index in `starts`, as far as its episode goes here."""
        wanted = np.asarray(starts)[:, None] + np.arange(
            check_integer("max_seq_len", max_seq_len, 1)
        )
        steps = self[np.minimum(wanted, len(self) - 1)]
        goes_on = (wanted[:, 1:] < len(self)) & ~(steps.terminated | steps.truncated)[:, :-1]
        seen, reached = map(self._spaces[0].flatten, (steps.obs, steps.next_obs))
        if "episode" in steps.extras:
            seen, reached = [*seen, steps.extras["episode"]], [*reached, steps.extras["episode"]]
        for later, earlier in zip(seen, reached):
            same = later[:, 1:] == earlier[:, :-1]
            goes_on &= same.all(axis=tuple(range(2, same.ndim)))
        seq_lens = (1 + goes_on.cumprod(axis=1).sum(axis=1)).astype(np.int32)
        padding = np.nonzero(np.arange(max_seq_len) >= seq_lens[:, None])
        nest.map_leaves(lambda array: array.__setitem__(padding, 0), vars(steps))
        state = steps.extras["state"][:, 0] if "state" in steps.extras else None
        return Sequences(steps, seq_lens, state)

    def to_npz(self, path: PathLike) -> None:
        """Writes every transition, as `Batch.to_npz` does."""
        self[:].to_npz(path)

    def to_csv(self, path: PathLike) -> None:
        """Writes every transition, as `Batch.to_csv` does."""
        self[:].to_csv(path)

    def get_state(self) -> dict[str, Any]:
        """Returns the contents for a checkpoint. They are views, so saving copies nothing."""
        rows = nest.take(self._arrays, slice(len(self)))
        return {
            "capacity": self.capacity,
            "added": self._added,
            "rows": rows,
            "final_images": self._final_images,
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Takes back what `get_state` gave. A smaller buffer keeps the newest transitions."""
        size = len(state["rows"]["reward"])
        kept = min(size, self.capacity)
        order = (np.arange(size - kept, size) + state["added"] - size) % state["capacity"]
        rows = state["rows"]
        self._arrays["extras"] = {}
        for name, values in rows["extras"].items():
            self._make_room_for(name, np.zeros(values.shape[1:], values.dtype))
        saved = state["final_images"]
        self._final_images = (
            {row: saved[old] for row, old in enumerate(order) if old in saved} if saved else {}
        )
        nest.map_leaves(
            lambda array, saved: np.take(saved, order, 0, out=array[:kept], mode="clip"),
            self._arrays,
            rows,
        )
        self._added = kept

    def _draw(self, size: int, rng: np.random.RandomState | None) -> np.ndarray:
        if not len(self):
            raise ConfigError("Can't sample from an empty replay buffer. Take some steps first.")
        return (rng or np.random.RandomState()).randint(len(self), size=check_integer("size", size))

    def _make_room_for(self, name: str, example: np.ndarray) -> None:
        require_memory(
            self.capacity * example.nbytes, f"Keeping {name!r}", "Lower replay_capacity."
        )
        array = self._arrays["extras"][name] = np.zeros(
            (self.capacity, *example.shape), example.dtype
        )
        array[: len(self)] = name == NEXT_MASK  # where there was no mask, all was legal

    def _link(self, row: int, images: list[np.ndarray]) -> None:
        """Drops the previous row's next images if `row` is about to hold the same."""
        previous = (row - 1) % self.capacity
        waiting = self._final_images.get(previous)
        if waiting is not None and all(map(np.array_equal, waiting, images)):
            del self._final_images[previous]

    def _next_images(self, rows: np.ndarray) -> list[np.ndarray]:
        following = (rows + 1) % self.capacity
        images = [array.take(following, 0) for array in self._images_in(self._arrays["obs"])]
        for position, row in np.ndenumerate(rows):
            for array, final in zip(images, self._final_images.get(int(row), ())):
                array[position] = final
        return images

    def _images_in(self, obs: Value) -> list[np.ndarray]:
        leaves = self._spaces[0].flatten(obs)
        return [leaves[index] for index in self._image_leaves]

    def _with_images(self, obs: Value, images: Iterable[Value]) -> Value:
        leaves = self._spaces[0].flatten(obs)
        for index, image in zip(self._image_leaves, images):
            leaves[index] = image
        return self._spaces[0].unflatten(leaves)

    def _allocate(self, rows: int) -> dict[str, Any]:
        observations, actions = self._spaces
        return {
            "obs": observations.zeros(rows),
            "action": actions.zeros(rows),
            "reward": np.zeros(rows, np.float32),
            "next_obs": observations.unflatten(
                np.zeros((rows, 0) if leaf.is_image else (rows, *leaf.shape), leaf.dtype)
                for leaf in observations.leaves
            ),
            "terminated": np.zeros(rows, bool),
            "truncated": np.zeros(rows, bool),
            "extras": {},
        }
