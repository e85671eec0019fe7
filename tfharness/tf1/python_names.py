"""Names that the standard library has dropped since TF 1's last Python, 3.7."""

from __future__ import annotations

import collections
import collections.abc
import inspect
import time
from typing import Callable

_ArgSpec = collections.namedtuple("_ArgSpec", "args varargs keywords defaults")


def put_back() -> None:
    """Add `collections.Iterable` and its kin, `time.clock` and `inspect.getargspec`."""
    for name in collections.abc.__all__:
        vars(collections).setdefault(name, vars(collections.abc).get(name))
    vars(time).setdefault("clock", time.process_time)
    vars(inspect).setdefault("getargspec", _getargspec)


def _getargspec(function: Callable[..., object]) -> _ArgSpec:
    return _ArgSpec(*inspect.getfullargspec(function)[:4])
