"""Nests: arrays inside dicts and tuples, as Dict and Tuple spaces have them."""

from __future__ import annotations

from typing import Any, Callable, Iterator, Sequence

import numpy as np


def map_leaves(function: Callable[..., Any], *nests: Any) -> Any:
    first = nests[0]
    if isinstance(first, dict):
        return {key: map_leaves(function, *(nest[key] for nest in nests)) for key in first}
    if isinstance(first, tuple):
        return tuple(map_leaves(function, *parts) for parts in zip(*nests))
    return function(*nests)


def named_leaves(nest: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Each leaf under a name like `obs.position` or `action.0`."""
    if isinstance(nest, (dict, tuple)):
        for key, part in nest.items() if isinstance(nest, dict) else enumerate(nest):
            yield from named_leaves(part, f"{name}.{key}" if name else str(key))
    else:
        yield name, nest


def take(nest: Any, index: Any) -> Any:
    return map_leaves(lambda leaf: leaf[index], nest)


def stack(nests: Sequence[Any]) -> Any:
    return map_leaves(lambda *leaves: np.array(leaves), *nests)


def concatenate(nests: Sequence[Any]) -> Any:
    return map_leaves(lambda *leaves: np.concatenate(leaves), *nests)


def equal(a: Any, b: Any) -> bool:
    ours, theirs = dict(named_leaves(a, "")), dict(named_leaves(b, ""))
    return ours.keys() == theirs.keys() and all(np.array_equal(ours[k], theirs[k]) for k in ours)
