"""One description of gym's and gymnasium's spaces that can be saved and needs neither."""

from __future__ import annotations

from typing import Any, Iterable, Iterator, Mapping

import numpy as np

from tfharness.errors import SpaceError

#: An observation or an action: an array or a number, or dicts and tuples of them as its space has.
Value = Any
#: A `Space`, or a space of gym or gymnasium. Neither library has to be installed.
SpaceLike = Any

#: Up to here a float holds every whole number. An integer Box that reaches further is unbounded.
LARGEST_WHOLE = 2.0**53
_SMALLEST_IMAGE_SIDE = 7
_SUPPORTED = "Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple"


class Space:
    """What observations or actions may be: a leaf, or a dict or tuple of spaces.

    A leaf is an array between two bounds. Make a space with `Space.of`.

    Attributes:
        low: A leaf's lowest values, in its shape and dtype.
        high: A leaf's highest values.
        discrete: Whether a leaf holds choices, which networks see one-hot, or quantities.
        parts: The dict or tuple of spaces inside, or None for a leaf.
        order: A dict's keys as the environment's own space has them. A flat mask follows that.
        shape: A leaf's shape.
        dtype: A leaf's dtype.
        counts: How many values each element of a discrete leaf has.
        leaves: All leaves, in order. A dict's keys are sorted.
        encoded_size: The width of the matrix that `encode` returns.
    """

    def __init__(
        self,
        low: Value = 0,
        high: Value = 0,
        discrete: bool = False,
        parts: Any = None,
        order: Iterable[Any] = (),
    ) -> None:
        self.low, self.high = np.asarray(low), np.asarray(high)
        self.shape, self.dtype = self.low.shape, self.low.dtype
        self.discrete, self.parts = discrete, parts
        self.order = list(order or parts) if isinstance(parts, dict) else []
        self.counts = np.zeros(0, int)
        if discrete:
            self.counts = (self.high.astype(int) - self.low.astype(int) + 1).ravel()
        self._starts = np.cumsum(self.counts) - self.counts
        if parts is None:
            self.leaves = [self]
            self.encoded_size = int(self.counts.sum()) if discrete else self.low.size
        else:
            self.leaves = [leaf for _, part in self._items() for leaf in part.leaves]
            self.encoded_size = sum(leaf.encoded_size for leaf in self.leaves)

    @classmethod
    def of(cls, space: SpaceLike) -> Space:
        """Converts a space of gym or gymnasium.

        Raises:
            SpaceError: It isn't a Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple.
        """
        if isinstance(space, Space):
            return space
        kinds = {base.__name__ for base in type(space).__mro__}
        if "Dict" in kinds:
            # Libraries and versions order a Dict differently, and a network's columns mustn't move.
            return cls(
                parts={key: cls.of(space.spaces[key]) for key in sorted(space.spaces, key=str)},
                order=space.spaces,
            )
        if "Tuple" in kinds:
            return cls(parts=tuple(map(cls.of, space.spaces)))
        if "Box" in kinds:
            low, high = np.asarray(space.low, space.dtype), np.asarray(space.high, space.dtype)
            if high.dtype.kind == "i":
                # gym casts a bound of infinity to the lowest integer.
                limits = np.iinfo(high.dtype)
                high = np.where(high == limits.min, limits.max, high).astype(high.dtype)
            return cls(low, high)
        if "MultiBinary" in kinds:
            return cls(np.zeros(space.shape, space.dtype), np.ones(space.shape, space.dtype), True)
        if kinds & {"Discrete", "MultiDiscrete"}:
            counts = np.asarray(space.n if "Discrete" in kinds else space.nvec, int)
            low = np.zeros_like(counts) + np.asarray(getattr(space, "start", 0), int)
            return cls(
                np.asarray(low, space.dtype), np.asarray(low + counts - 1, space.dtype), True
            )
        raise SpaceError(f"A {type(space).__name__} space isn't supported. Use {_SUPPORTED}.")

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Space:
        """Makes the space that `get_state` described."""
        parts = state.get("parts")
        if parts is None:
            return cls(**state)
        if isinstance(parts, dict):
            parts = {key: cls.from_state(part) for key, part in parts.items()}
            return cls(parts=parts, order=state.get("order", ()))
        return cls(parts=tuple(map(cls.from_state, parts)))

    def get_state(self) -> dict[str, Any]:
        """Returns the space as values that a checkpoint can hold."""
        if self.parts is None:
            return {"low": self.low, "high": self.high, "discrete": self.discrete}
        parts = self._rebuild(part.get_state() for _, part in self._items())
        return {"parts": parts, "order": self.order} if self.order else {"parts": parts}

    @property
    def bounded(self) -> np.ndarray:
        """Which elements of a leaf have two finite bounds."""
        reach = np.maximum(np.abs(self.low.astype(float)), np.abs(self.high.astype(float)))
        if self.dtype == np.int32:  # gymnasium turns infinity into the dtype's limit, or near it
            return reach < 2**31 - 3
        return reach < (1e30 if self.dtype.kind == "f" else LARGEST_WHOLE)

    @property
    def channels_first(self) -> bool:
        """Whether an image has its channels on its first axis, which is then its shortest."""
        return len(self.shape) == 3 and self.shape[0] < min(self.shape[1:])

    @property
    def is_image(self) -> bool:
        """Whether this is a uint8 Box of at least 7 by 7 pixels, with or without channels."""
        if self.discrete or self.dtype != np.uint8 or len(self.shape) not in (2, 3):
            return False
        sides = self.shape[1:] if self.channels_first else self.shape[:2]
        return min(sides) >= _SMALLEST_IMAGE_SIDE

    def __repr__(self) -> str:
        if self.parts is not None:
            return repr(self.parts)
        if self.discrete:
            return f"Discrete({', '.join(map(str, self.counts))})"
        ends = (self.low.min(), self.high.max()) if self.low.size else (0, 0)
        return f"Box({ends[0]:g}, {ends[1]:g}, {self.shape}, {self.dtype})"

    def matches(self, other: Space, bounds: bool = False) -> bool:
        """Returns whether a network made for this space fits `other`.

        Args:
            other: The space to compare with.
            bounds: Whether boxes must have the same bounds too. Choices always must.
        """
        if self.parts is not None and other.parts is not None:
            ours, theirs = dict(self._items()), dict(other._items())
            same_keys = list(ours) == list(theirs)
            return same_keys and all(ours[key].matches(theirs[key], bounds) for key in ours)
        if self.parts is not None or other.parts is not None:
            return False
        if self.shape != other.shape or self.discrete != other.discrete:
            return False
        if bounds or self.discrete:
            return bool(np.allclose([self.low, self.high], [other.low, other.high]))
        return True

    def flatten(self, value: Value, name: str = "value") -> list[Value]:
        """Returns the leaves of `value`, in the order of `self.leaves`.

        Raises:
            SpaceError: Its dicts or tuples aren't the space's. The message calls it `name`.
        """
        if self.parts is None:
            return [value]
        return [
            leaf for part, item, key in self._pair(value, name) for leaf in part.flatten(item, key)
        ]

    def unflatten(self, leaves: Iterable[Value]) -> Value:
        """Puts one item for each leaf into the space's dicts and tuples."""
        leaves = iter(leaves)
        if self.parts is None:
            return next(leaves)
        return self._rebuild(part.unflatten(leaves) for _, part in self._items())

    def conform(self, value: Value, name: str, batch: tuple[int, ...] = ()) -> Value:
        """Returns a copy of `value` in this space's dtypes.

        Args:
            value: An observation or an action, or a batch of them.
            name: What an error calls the value.
            batch: The shape in front of each leaf's own, such as `(8,)`.

        Raises:
            SpaceError: A key, a shape or a choice doesn't fit. A Box may leave its bounds.
        """
        if self.parts is not None:
            pairs = self._pair(value, name)
            return self._rebuild(part.conform(item, key, batch) for part, item, key in pairs)
        array = _numbers(value, name)
        if array.shape != batch + self.shape:
            raise SpaceError(
                f"{name} has shape {array.shape}, but its space has shape {batch + self.shape}. "
                "Reshape it, or correct the space."
            )
        if array.dtype == self.dtype and not self.discrete:
            return array.copy()
        rounds = array.dtype.kind == "f" and self.dtype.kind != "f"
        if rounds and not (np.isfinite(array) & (array == np.round(array))).all():
            raise SpaceError(f"{name} holds {value!r}, but its space holds whole numbers.")
        if self.discrete and self._outside(array):
            raise SpaceError(f"{name} is {value!r}, but must be from {self.low} to {self.high}.")
        converted = array.astype(self.dtype)
        if self.dtype.kind != "f" and array.dtype != self.dtype and (converted != array).any():
            raise SpaceError(f"{name} holds {value!r}, which overflows its space's {self.dtype}.")
        return converted if converted.ndim or not self.discrete else converted[()]

    def clip(self, value: Value, name: str) -> Value:
        """Does what `conform` does, and brings boxes inside their bounds."""
        pairs = zip(self.leaves, self.flatten(self.conform(value, name)))
        return self.unflatten(
            item if leaf.discrete else np.minimum(np.maximum(item, leaf.low), leaf.high)
            for leaf, item in pairs
        )

    def batch_shape(self, value: Value, name: str) -> tuple[int, ...]:
        """Returns `(n,)` if `value` is a batch of n, or else `()`."""
        shape = _numbers(self.flatten(value, name)[0], name).shape
        return shape[:1] if shape[1:] == self.leaves[0].shape else ()

    def out_of_bounds(self, value: Value, name: str) -> list[str]:
        """Returns the names of the boxes in a conforming `value` that leave their bounds."""
        if self.parts is None:
            return [name] if not self.discrete and self._outside(value) else []
        pairs = self._pair(value, name)
        return [found for part, item, key in pairs for found in part.out_of_bounds(item, key)]

    def encode(self, batch: Value, dtype: type = np.float32) -> np.ndarray:
        """Returns a conforming batch as floats, `[rows, encoded_size]`, with choices one-hot."""
        if self.parts is not None:
            leaves = zip(self.leaves, self.flatten(batch))
            return np.concatenate([leaf.encode(values, dtype) for leaf, values in leaves], axis=1)
        rows = batch.reshape(len(batch), self.low.size)
        if not self.discrete:
            return rows.astype(dtype, copy=False)
        hot: np.ndarray = np.zeros((len(rows), self.encoded_size), dtype)
        columns = rows.astype(int) - self.low.ravel().astype(int) + self._starts
        hot[np.arange(len(rows))[:, None], columns] = 1
        return hot

    def one_hot_mask(self) -> np.ndarray:
        """Returns which columns of `encode` stand for choices, as `[encoded_size]` booleans."""
        return np.concatenate([np.full(leaf.encoded_size, leaf.discrete) for leaf in self.leaves])

    def zeros(self, rows: int) -> Value:
        """Returns a batch of `rows` values that are all 0."""
        return self.unflatten(np.zeros((rows, *leaf.shape), leaf.dtype) for leaf in self.leaves)

    def sample(self, rng: np.random.RandomState) -> Value:
        """Draws one value: uniform where there are bounds, and normal where there are none."""
        if self.parts is not None:
            return self._rebuild(part.sample(rng) for _, part in self._items())
        low, high = self.low.astype(float), self.high.astype(float)
        bounded = self.bounded
        whole = self.dtype.kind != "f"
        top = high + 1 if whole else high
        drawn = rng.uniform(np.where(bounded, low, 0), np.where(bounded, top, 0), self.shape)
        if not (whole and bounded.all()):
            drawn = np.where(bounded, drawn, np.clip(rng.standard_normal(self.shape), low, high))
        return np.floor(drawn).astype(self.dtype)[()] if whole else drawn.astype(self.dtype)

    def _outside(self, array: np.ndarray) -> bool:
        if not array.ndim:
            return not self.low.item() <= array.item() <= self.high.item()
        return bool(np.count_nonzero((array >= self.low) & (array <= self.high)) < array.size)

    def _items(self) -> Iterator[tuple[Any, Space]]:
        return iter(self.parts.items()) if isinstance(self.parts, dict) else enumerate(self.parts)

    def _rebuild(self, values: Iterator[Value]) -> Value:
        return dict(zip(self.parts, values)) if isinstance(self.parts, dict) else tuple(values)

    def _pair(self, value: Value, name: str) -> list[tuple[Space, Value, str]]:
        if isinstance(self.parts, dict):
            if not isinstance(value, Mapping) or value.keys() != self.parts.keys():
                found = list(value) if isinstance(value, Mapping) else f"a {type(value).__name__}"
                raise SpaceError(f"{name} must have the keys {list(self.parts)}, not {found}.")
        elif not _is_sequence(value) or len(value) != len(self.parts):
            raise SpaceError(f"{name} must be a tuple of {len(self.parts)}, not {value!r}.")
        return [(part, value[key], f"{name}[{key!r}]") for key, part in self._items()]


def _is_sequence(value: Value) -> bool:
    return isinstance(value, (tuple, list)) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _numbers(value: Value, name: str) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        raise SpaceError(f"{name} has rows of unequal length.") from None
    if array.dtype.kind not in "fiub":
        raise SpaceError(f"{name} must be numbers, not {value!r:.80}.")
    return array
