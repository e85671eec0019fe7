"""One description of gym's and gymnasium's spaces that can be saved and needs neither."""

from __future__ import annotations

from typing import Any, Iterator, Mapping

import numpy as np

from tfharness.errors import SpaceError

_SUPPORTED = "Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple"


class Space:
    """A leaf (an array between `low` and `high`), or a dict or tuple of spaces in `parts`.

    A `discrete` leaf holds choices, which networks see one-hot; any other holds quantities.
    """

    def __init__(
        self, low: Any = 0, high: Any = 0, discrete: bool = False, parts: Any = None
    ) -> None:
        self.low, self.high = np.asarray(low), np.asarray(high)
        self.shape, self.dtype = self.low.shape, self.low.dtype
        self.discrete, self.parts = discrete, parts
        #: How many values each element of a discrete leaf has.
        self.counts = (
            (self.high.astype(int) - self.low + 1).ravel() if discrete else np.zeros(0, int)
        )
        self._starts = np.cumsum(self.counts) - self.counts
        if parts is None:
            self.leaves = [self]
            self.encoded_size = int(self.counts.sum()) if discrete else self.low.size
        else:
            self.leaves = [leaf for _, part in self._items() for leaf in part.leaves]
            self.encoded_size = sum(leaf.encoded_size for leaf in self.leaves)

    @classmethod
    def of(cls, space: Any) -> Space:
        """From a space of gym or gymnasium."""
        if isinstance(space, Space):
            return space
        kinds = {base.__name__ for base in type(space).__mro__}
        if "Dict" in kinds:
            # Libraries and versions order a Dict differently, and a network's columns mustn't move.
            return cls(
                parts={key: cls.of(space.spaces[key]) for key in sorted(space.spaces, key=str)}
            )
        if "Tuple" in kinds:
            return cls(parts=tuple(map(cls.of, space.spaces)))
        if "Box" in kinds:
            return cls(np.asarray(space.low, space.dtype), np.asarray(space.high, space.dtype))
        if "MultiBinary" in kinds:
            return cls(np.zeros(space.shape, space.dtype), np.ones(space.shape, space.dtype), True)
        if kinds & {"Discrete", "MultiDiscrete"}:
            counts = np.asarray(space.n if "Discrete" in kinds else space.nvec)
            low = getattr(space, "start", 0) + 0 * counts
            return cls(
                np.asarray(low, space.dtype), np.asarray(low + counts - 1, space.dtype), True
            )
        raise SpaceError(f"A {type(space).__name__} space isn't supported. Use {_SUPPORTED}.")

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Space:
        parts = state.get("parts")
        if parts is None:
            return cls(**state)
        if isinstance(parts, dict):
            return cls(parts={key: cls.from_state(part) for key, part in parts.items()})
        return cls(parts=tuple(map(cls.from_state, parts)))

    def get_state(self) -> dict[str, Any]:
        if self.parts is None:
            return {"low": self.low, "high": self.high, "discrete": self.discrete}
        return {"parts": self._rebuild(part.get_state() for _, part in self._items())}

    def __repr__(self) -> str:
        if self.parts is not None:
            return repr(self.parts)
        if self.discrete:
            return f"Discrete({', '.join(map(str, self.counts))})"
        ends = (self.low.min(), self.high.max()) if self.low.size else (0, 0)
        return f"Box({ends[0]:g}, {ends[1]:g}, {self.shape}, {self.dtype})"

    def matches(self, other: Space, bounds: bool = False) -> bool:
        """Whether a network made for one fits the other. Boxes may differ in bounds by default."""
        if self.parts is None or other.parts is None:
            return (
                self.parts is other.parts
                and (self.shape, self.discrete) == (other.shape, other.discrete)
                and (
                    not (bounds or self.discrete)
                    or np.allclose([self.low, self.high], [other.low, other.high])
                )
            )
        ours, theirs = dict(self._items()), dict(other._items())
        return list(ours) == list(theirs) and all(ours[k].matches(theirs[k], bounds) for k in ours)

    def flatten(self, value: Any, name: str = "value") -> list[Any]:
        """The leaves of `value`, in the order of `self.leaves`."""
        if self.parts is None:
            return [value]
        return [
            leaf for part, item, key in self._pair(value, name) for leaf in part.flatten(item, key)
        ]

    def unflatten(self, leaves: Any) -> Any:
        leaves = iter(leaves)
        if self.parts is None:
            return next(leaves)
        return self._rebuild(part.unflatten(leaves) for _, part in self._items())

    def conform(self, value: Any, name: str, batch: tuple[int, ...] = ()) -> Any:
        """A copy of `value` in this space's dtypes, or an error that names what doesn't fit."""
        if self.parts is not None:
            pairs = self._pair(value, name)
            return self._rebuild(part.conform(item, key, batch) for part, item, key in pairs)
        array = _numbers(value, name)
        if array.shape != batch + self.shape:
            raise SpaceError(
                f"{name} has shape {array.shape}, but its space has shape {batch + self.shape}. "
                "Reshape it, or correct the space."
            )
        rounds = array.dtype.kind == "f" and self.dtype.kind != "f"
        if rounds and not (np.isfinite(array) & (array == np.round(array))).all():
            raise SpaceError(f"{name} holds {value!r}, but its space holds whole numbers.")
        if self.discrete and self._outside(array):
            raise SpaceError(f"{name} is {value!r}, but must be from {self.low} to {self.high}.")
        converted = array.astype(self.dtype)
        if self.dtype.kind != "f" and array.dtype != self.dtype and (converted != array).any():
            raise SpaceError(f"{name} holds {value!r}, which overflows its space's {self.dtype}.")
        return converted if converted.ndim or not self.discrete else converted[()]

    def clip(self, value: Any, name: str) -> Any:
        """`conform`, with boxes brought inside their bounds."""
        pairs = zip(self.leaves, self.flatten(self.conform(value, name)))
        return self.unflatten(
            item if leaf.discrete else np.minimum(np.maximum(item, leaf.low), leaf.high)
            for leaf, item in pairs
        )

    def batch_shape(self, value: Any, name: str) -> tuple[int, ...]:
        """`(n,)` if `value` is a batch of n, or else `()`."""
        shape = _numbers(self.flatten(value, name)[0], name).shape
        return shape[:1] if shape[1:] == self.leaves[0].shape else ()

    def out_of_bounds(self, value: Any, name: str) -> list[str]:
        """The names of the boxes in a conforming `value` that are outside their bounds."""
        if self.parts is None:
            return [name] if not self.discrete and self._outside(value) else []
        pairs = self._pair(value, name)
        return [found for part, item, key in pairs for found in part.out_of_bounds(item, key)]

    def encode(self, batch: Any) -> np.ndarray:
        """A conforming batch as a float32 matrix: boxes flattened and choices one-hot."""
        if self.parts is not None:
            leaves = zip(self.leaves, self.flatten(batch))
            return np.concatenate([leaf.encode(values) for leaf, values in leaves], axis=1)
        rows = batch.reshape(len(batch), self.low.size)
        if not self.discrete:
            return rows.astype(np.float32, copy=False)
        hot = np.zeros((len(rows), self.encoded_size), np.float32)
        hot[np.arange(len(rows))[:, None], rows.astype(int) - self.low.ravel() + self._starts] = 1
        return hot

    def one_hot_mask(self) -> np.ndarray:
        """Which columns of `encode` stand for choices."""
        return np.concatenate([np.full(leaf.encoded_size, leaf.discrete) for leaf in self.leaves])

    def zeros(self, rows: int) -> Any:
        return self.unflatten(np.zeros((rows, *leaf.shape), leaf.dtype) for leaf in self.leaves)

    def sample(self, rng: np.random.RandomState) -> Any:
        """Uniform where there are bounds, and normal where there are none."""
        if self.parts is not None:
            return self._rebuild(part.sample(rng) for _, part in self._items())
        low, high = self.low.astype(float), self.high.astype(float)
        if self.dtype.kind != "f":
            return np.floor(rng.uniform(low, high + 1, self.shape)).astype(self.dtype)[()]
        bounded = np.maximum(np.abs(low), np.abs(high)) < 1e30
        inside = rng.uniform(np.where(bounded, low, 0), np.where(bounded, high, 0), self.shape)
        free = np.clip(rng.standard_normal(self.shape), low, high)
        return np.where(bounded, inside, free).astype(self.dtype)

    def _outside(self, array: np.ndarray) -> bool:
        if not array.ndim:
            return not self.low.item() <= array.item() <= self.high.item()
        return bool(np.count_nonzero((array >= self.low) & (array <= self.high)) < array.size)

    def _items(self) -> Iterator[tuple[Any, Space]]:
        return iter(self.parts.items()) if isinstance(self.parts, dict) else enumerate(self.parts)

    def _rebuild(self, values: Iterator[Any]) -> Any:
        return dict(zip(self.parts, values)) if isinstance(self.parts, dict) else tuple(values)

    def _pair(self, value: Any, name: str) -> list[tuple[Space, Any, str]]:
        if isinstance(self.parts, dict):
            if not isinstance(value, Mapping) or value.keys() != self.parts.keys():
                found = list(value) if isinstance(value, Mapping) else f"a {type(value).__name__}"
                raise SpaceError(f"{name} must have the keys {list(self.parts)}, not {found}.")
        elif not isinstance(value, (tuple, list)) or len(value) != len(self.parts):
            raise SpaceError(f"{name} must be a tuple of {len(self.parts)}, not {value!r}.")
        return [(part, value[key], f"{name}[{key!r}]") for key, part in self._items()]


def _numbers(value: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        raise SpaceError(f"{name} has rows of unequal length.") from None
    if array.dtype.kind not in "fiub":
        raise SpaceError(f"{name} must be numbers, not {value!r:.80}.")
    return array
