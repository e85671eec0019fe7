"""What NumPy has dropped since 1.18, the last version that TF 1 works with."""

from __future__ import annotations

import functools
import math
import re
import sys
import warnings
from collections.abc import Iterator, ValuesView
from types import FrameType
from typing import Any, Callable

from tfharness.tf1.modules import ON_THE_REFERENCE, Names, add_missing

_VALUES = {
    "complex": complex,
    "float": float,
    "int": int,
    "long": int,
    "object": object,
    "str": str,
    "unicode": str,
    "math": math,
    "warnings": warnings,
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
    "cfloat": "complex128",
    "complex_": "complex128",
    "cumproduct": "cumprod",
    "float_": "float64",
    "int0": "intp",
    "longfloat": "longdouble",
    "mat": "asmatrix",
    "object0": "object_",
    "product": "prod",
    "rank": "ndim",
    "round_": "round",
    "row_stack": "vstack",
    "sometrue": "any",
    "str0": "str_",
    "string_": "bytes_",
    "trapz": "trapezoid",
    "typeDict": "sctypeDict",
    "uint0": "uintp",
    "unicode_": "str_",
}
#: These made an array of objects from rows of unequal length.
_TAKE_ROWS = """
    append array_split asanyarray concatenate copy delete expand_dims insert mean ndim ravel
    reshape save shape size split squeeze sum take transpose
"""
#: These did so from each of their parts, and took the parts from any iterable.
_TAKE_PARTS = "column_stack concatenate dstack hstack stack vstack"
#: Libraries that were written for this NumPy, and get its own behaviour.
_CURRENT = """
    numpy scipy pandas matplotlib sklearn skimage tensorflow tensorflow_probability tensorboard
    tf_keras keras h5py numba ml_dtypes gymnasium seaborn networkx importlib
"""
_CURRENT_LIBRARIES = frozenset(_CURRENT.split())
_SCALAR_OVERFLOW = r"overflow encountered in scalar (add|subtract|multiply|negative|power)"


def put_back(np: Any) -> None:
    """Add the old names that this NumPy lacks, and the old ways of making an array."""
    names = vars(np)
    aliases = {
        **_VALUES,
        **{old: names[new] for old, new in _RENAMED.items() if new in names},
        "asfarray": lambda a, dtype=float: np.asarray(
            a, dtype if np.issubdtype(dtype, np.inexact) else float
        ),
        "in1d": lambda *args, **kwargs: np.isin(*args, **kwargs).ravel(),
        "msort": functools.partial(np.sort, axis=0),
        "cast": _Casts(np),
    }
    for name, value in aliases.items():
        names.setdefault(name, value)
    version = tuple(map(int, np.__version__.split(".")[:2]))
    if version < (2, 0):
        names.setdefault("bool", bool)
    if version >= (1, 24):
        _allow_ragged_rows(np, copy_means_never=version >= (2, 0))
    if version >= (2, 0):
        moved = "AxisError ComplexWarning RankWarning VisibleDeprecationWarning"
        add_missing("numpy", Names("numpy.exceptions", moved), _BoolByCaller(names.pop("bool")))
        add_missing("numpy.lib", Names("numpy", "pad"))
        np.seterrcall(_Overflows())
        np.seterr(over="log")
        warnings.filterwarnings("error", _SCALAR_OVERFLOW)  # a new thread has NumPy's defaults


def _is_current(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in _CURRENT_LIBRARIES


class _Casts:
    def __init__(self, np: Any) -> None:
        self._np = np

    def __getitem__(self, dtype: object) -> Callable[[object], object]:
        return lambda values: self._np.asarray(values).astype(dtype)


class _BoolByCaller(dict):
    """`np.bool` was Python's `bool`, and is now NumPy's own."""

    def __init__(self, numpy_bool: type) -> None:
        self._numpy_bool = numpy_bool

    def __missing__(self, name: str) -> type:
        if name != "bool":
            raise KeyError(name)
        return self._numpy_bool if _is_current(sys._getframe(2)) else bool


class _Overflows:
    """Raises where NumPy 1 would have gone on in a wider type, as with `np.uint8(200) + 100`."""

    def write(self, message: str) -> None:
        text = message.partition(": ")[2].strip()
        if not re.match(_SCALAR_OVERFLOW, text):
            warnings.warn(text, RuntimeWarning, stacklevel=2)
        elif not _is_current(sys._getframe(1)):
            raise OverflowError(
                f"{text}. NumPy 1 would widen a small type beside a Python number, and NumPy 2 "
                f"can't be made to. Convert the value with int() or float(), or {ON_THE_REFERENCE}."
            )


def _allow_ragged_rows(np: Any, copy_means_never: bool) -> None:
    make_array, view_array = np.array, np.asarray

    def is_ragged(error: ValueError) -> bool:
        return "inhomogeneous" in str(error) and not _is_current(sys._getframe(2))

    def as_rows(value: object) -> object:
        if not isinstance(value, (list, tuple)):
            return value
        try:
            return view_array(value)
        except ValueError:
            return make_array(value, dtype=object)

    @functools.wraps(make_array)
    def array(object: object, dtype: object = None, *args: Any, **kwargs: Any) -> object:
        if copy_means_never and kwargs and kwargs.get("copy") is False:
            kwargs["copy"] = None  # what False used to mean: only if needed
        try:
            return make_array(object, dtype, *args, **kwargs)
        except ValueError as error:
            if dtype is not None or not is_ragged(error):
                raise
        return make_array(object, "O", *args, **kwargs)

    @functools.wraps(view_array)
    def asarray(a: object, dtype: object = None, *args: Any, **kwargs: Any) -> object:
        try:
            return view_array(a, dtype, *args, **kwargs)
        except ValueError as error:
            if dtype is not None or not is_ragged(error):
                raise
        return view_array(a, "O", *args, **kwargs)

    def forgiving(function: Any, takes_parts: bool) -> Callable[..., object]:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> object:
            if takes_parts and args and isinstance(args[0], (Iterator, ValuesView)):
                args = (list(args[0]), *args[1:])
            try:
                return function(*args, **kwargs)
            except ValueError as error:
                if not is_ragged(error):
                    raise
            if takes_parts:
                return function(list(map(as_rows, args[0])), *args[1:], **kwargs)
            named = {name: as_rows(value) for name, value in kwargs.items()}
            return function(*map(as_rows, args), **named)

        return call

    np.array, np.asarray = array, asarray
    for name in {*_TAKE_ROWS.split(), *_TAKE_PARTS.split(), "savez", "savez_compressed"}:
        setattr(np, name, forgiving(getattr(np, name), name in _TAKE_PARTS.split()))
