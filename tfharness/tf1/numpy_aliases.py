"""What NumPy has dropped since 1.18, the last version that TF 1 works with."""

from __future__ import annotations

import functools
import math
from types import ModuleType
from typing import Callable

_VALUES = {
    "bool": bool,
    "complex": complex,
    "float": float,
    "int": int,
    "long": int,
    "object": object,
    "str": str,
    "unicode": str,
    "math": math,
    "alen": len,
    "asscalar": lambda array: array.item(),
    "NaN": math.nan,
    "NAN": math.nan,
    "Inf": math.inf,
    "Infinity": math.inf,
    "infty": math.inf,
    "PINF": math.inf,
    "NINF": -math.inf,
    "PZERO": 0.0,
    "NZERO": -0.0,
}
#: Each old name, and today's name for the same thing.
_RENAMED = {
    "alltrue": "all",
    "bool8": "bool_",
    "complex_": "complex128",
    "cumproduct": "cumprod",
    "float_": "float64",
    "int0": "intp",
    "longfloat": "longdouble",
    "mat": "asmatrix",
    "product": "prod",
    "round_": "round",
    "row_stack": "vstack",
    "sometrue": "any",
    "string_": "bytes_",
    "trapz": "trapezoid",
    "uint0": "uintp",
    "unicode_": "str_",
}


def put_back(np: ModuleType) -> None:
    """Add the old names that this NumPy lacks, and the old meaning of `copy=False`."""
    names = vars(np)
    aliases = {
        **_VALUES,
        **{old: names[new] for old, new in _RENAMED.items() if new in names},
        "asfarray": functools.partial(np.asarray, dtype=float),
        "in1d": lambda *args, **kwargs: np.isin(*args, **kwargs).ravel(),
    }
    for name, value in aliases.items():
        names.setdefault(name, value)
    if not np.__version__.startswith("1."):
        names["array"] = _copying_if_needed(np.array)


def _copying_if_needed(make_array: Callable[..., object]) -> Callable[..., object]:
    """`copy=False` meant "only if needed". NumPy 2 calls that None, and takes False as "never"."""

    @functools.wraps(make_array)
    def array(*args: object, copy: object = True, **kwargs: object) -> object:
        return make_array(*args, copy=None if copy is False else copy, **kwargs)

    return array
