"""Spaces as other libraries store them, and the order in which they feed their networks."""

from __future__ import annotations

import itertools
from typing import Any, Callable, Iterable, Iterator, NamedTuple

import numpy as np

from tfharness.importers.reading import arrays
from tfharness.importers.reading.files import Unsupported
from tfharness.importers.reading.limits import MAX_SPACE_LEAVES, MAX_SPACE_SIZE, LimitError
from tfharness.importers.reading.records import Data, Record, attributes
from tfharness.spaces import Space, SpaceLike, Value

_KINDS = ("box", "discrete", "multidiscrete", "multibinary", "dict", "tuple")


class Leaf(NamedTuple):
    """One leaf of a space. `is_binary` marks a MultiBinary, which libraries don't make one-hot."""

    space: Space
    is_binary: bool = False


class ForeignSpace(NamedTuple):
    """A space, with what `Space` forgets and another library's network depends on.

    Attributes:
        space: The space.
        leaves: Its leaves in the library's order, which for an `OrderedDict` isn't sorted.
    """

    space: Space
    leaves: list[Leaf]

    def input_columns(self) -> np.ndarray:
        """Return the columns of `Space.encode` that make the library's flat observation."""
        sizes = [leaf.encoded_size for leaf in self.space.leaves]
        starts = dict(zip(map(id, self.space.leaves), np.cumsum([0, *sizes])))
        columns = []
        for leaf, is_binary in self.leaves:
            own = starts[id(leaf)] + np.arange(leaf.encoded_size)
            columns.append(own[1::2] if is_binary else own)
        return np.concatenate(columns)

    def reordered(
        self, keys_of: Callable[[Space, Value], Iterable[Any]], sample: Value = None
    ) -> ForeignSpace:
        """Return the space with each Dict's leaves in the order of `keys_of(dict, its sample)`."""
        by_id = {id(leaf.space): leaf for leaf in self.leaves}

        def leaves_of(space: Space, value: Value) -> list[Leaf]:
            if space.parts is None:
                return [by_id[id(space)]]
            keys = keys_of(space, value) if space.order else range(len(space.parts))
            return [
                leaf
                for key in keys
                for leaf in leaves_of(space.parts[key], None if value is None else value[key])
            ]

        return self._replace(leaves=leaves_of(self.space, sample))

    def with_leaves(self, change: Callable[[Space], Space]) -> ForeignSpace:
        """Return the space with `change(leaf)` in the place of each leaf."""
        new = {id(leaf): change(leaf) for leaf in self.space.leaves}

        def rebuilt(space: Space) -> Space:
            if space.order:
                parts = {key: rebuilt(part) for key, part in space.parts.items()}
                return Space(parts=parts, order=space.order)
            return (
                new[id(space)]
                if space.parts is None
                else Space(parts=tuple(map(rebuilt, space.parts)))
            )

        leaves = [leaf._replace(space=new[id(leaf.space)]) for leaf in self.leaves]
        return ForeignSpace(rebuilt(self.space), leaves)


def box(low: np.ndarray, high: np.ndarray) -> ForeignSpace:
    """Return the Box between two arrays."""
    if not (isinstance(low, np.ndarray) and isinstance(high, np.ndarray)):
        raise TypeError("a Box's bounds aren't arrays")
    _check_size(low.size)
    if low.shape != high.shape or not (low <= high).all():
        raise ValueError("a Box's bounds don't fit together")
    dtype = low.dtype.newbyteorder("=")
    return _leaf(Space(low.astype(dtype), high.astype(dtype)))


def unbounded_box(size: int) -> ForeignSpace:
    """Return the Box of `size` numbers with no bounds."""
    _check_size(size)
    return box(np.full(size, -np.inf, np.float32), np.full(size, np.inf, np.float32))


def choices(counts: Data, start: Data = 0) -> ForeignSpace:
    """Return a Discrete for one count, and a MultiDiscrete for an array of them."""
    counts = np.asarray(counts, np.int64)
    _check_size(counts.sum(dtype=float))
    if counts.min() < 1:
        raise ValueError("a choice has no values")
    low = np.broadcast_to(np.asarray(start, np.int64), counts.shape).copy()
    return _leaf(Space(low, low + counts - 1, discrete=True))


def foreign_space(space: Data | SpaceLike) -> ForeignSpace:
    """Read a space of gym or gymnasium: a live one, a pickled one, or one in RLlib's dicts."""
    result = _convert(space, itertools.count())
    _check_size(result.space.encoded_size)
    return result


def _convert(space: Data, visits: Iterator[int]) -> ForeignSpace:
    if next(visits) > MAX_SPACE_LEAVES:
        raise LimitError(f"has a space with more than the limit of {MAX_SPACE_LEAVES:,} parts")
    if isinstance(space, Space):
        return ForeignSpace(space, [Leaf(leaf) for leaf in space.leaves])
    if isinstance(space, Record):
        kind, fields = space.kind.lower(), attributes(space)
    elif isinstance(space, dict):
        kind, fields = space["space"].replace("-", ""), space
    else:
        names = [base.__name__.lower() for base in type(space).__mro__]
        kind, fields = next((name for name in names if name in _KINDS), names[0]), dict(vars(space))

    if kind == "box":
        return box(arrays.from_text(fields["low"]), arrays.from_text(fields["high"]))
    if kind == "discrete":
        return choices(int(fields["n"]), fields.get("start", 0))
    if kind == "multidiscrete":
        return choices(arrays.from_text(fields["nvec"]), fields.get("start", 0))
    if kind == "multibinary":
        _check_size(np.prod(fields["n"], dtype=float))
        low = np.zeros(fields["n"], np.int8)
        return _leaf(Space(low, low + 1, discrete=True), is_binary=True)
    if kind not in _KINDS:
        raise Unsupported(f"its {kind[:40]} space isn't supported.")

    inner = fields["spaces"]
    parts = []
    for part in inner.values() if kind == "dict" else inner:
        parts.append(_convert(part, visits))
        _check_size(sum(part.space.encoded_size for part in parts))
    leaves = [leaf for part in parts for leaf in part.leaves]
    if not leaves:
        raise ValueError("a space is empty")
    if kind == "tuple":
        return ForeignSpace(Space(parts=tuple(part.space for part in parts)), leaves)
    by_key = {key: part.space for key, part in zip(inner, parts)}
    return ForeignSpace(
        Space(parts={key: by_key[key] for key in sorted(by_key, key=str)}, order=by_key), leaves
    )


def _leaf(space: Space, is_binary: bool = False) -> ForeignSpace:
    return ForeignSpace(space, [Leaf(space, is_binary)])


def _check_size(size: float) -> None:
    if size > MAX_SPACE_SIZE:
        raise LimitError(f"has a space past the limit of {MAX_SPACE_SIZE:,} numbers")
    if size < 1:
        raise ValueError("a space is empty")
