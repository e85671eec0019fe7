"""Nests: arrays inside dicts and tuples, as Dict and Tuple spaces have them."""

from __future__ import annotations

from typing import Any, Callable, Iterator, Sequence

import numpy as np

#: An array or a number, or a dict or tuple of nests. Its structure is known only at run time.
Nest = Any


def map_leaves(function: Callable[..., object], *nests: Nest) -> Nest:
    """Call `function` on the matching leaves of nests that have one structure."""
    first = nests[0]
    if isinstance(first, dict):
        return {key: map_leaves(function, *(nest[key] for nest in nests)) for key in first}
    if isinstance(first, tuple):
        return tuple(map_leaves(function, *parts) for parts in zip(*nests))
    return function(*nests)


def named_leaves(nest: Nest, name: str) -> Iterator[tuple[str, Any]]:
    """Yield each leaf under a name like `obs.position` or `action.0`."""
    if isinstance(nest, (dict, tuple)):
        for key, part in nest.items() if isinstance(nest, dict) else enumerate(nest):
            yield from named_leaves(part, f"{name}.{key}" if name else str(key))
    else:
        yield name, nest


def take(nest: Nest, index: Any) -> Nest:
    """Index every leaf."""
    if type(nest) is np.ndarray:  # as it mostly is, several times in each step
        return nest[index]
    return map_leaves(lambda leaf: leaf[index], nest)


def put(nest: Nest, index: Any, values: Nest) -> None:
    """Assign to every leaf at `index`."""
    if type(nest) is np.ndarray:
        nest[index] = values
    else:
        map_leaves(lambda leaf, value: leaf.__setitem__(index, value), nest, values)


def stack(nests: Sequence[Nest]) -> Nest:
    """Join matching leaves along a new first axis."""
    if not isinstance(nests[0], (dict, tuple)):
        return np.array(nests)
    return map_leaves(lambda *leaves: np.array(leaves), *nests)


def concatenate(nests: Sequence[Nest]) -> Nest:
    """Join matching leaves along their first axis."""
    return map_leaves(lambda *leaves: np.concatenate(leaves), *nests)


def all_true(flags: np.ndarray) -> bool:
    """`flags.all()`, which takes four times as long for a small array."""
    return bool(np.count_nonzero(flags) == flags.size)


def is_finite(nest: Nest) -> bool:
    """Tell whether no leaf holds NaN or infinity."""
    if isinstance(nest, (dict, tuple)):
        return all(map(is_finite, nest.values() if isinstance(nest, dict) else nest))
    return all_true(np.isfinite(nest))


def equal(a: Nest, b: Nest) -> bool:
    """Tell whether two nests have the same structure and values."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(equal(a[key], b[key]) for key in a)
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(equal, a, b))
    return not any(isinstance(side, (dict, tuple)) for side in (a, b)) and np.array_equal(a, b)
