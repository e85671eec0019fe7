"""NumPy arrays of plain numbers, from the ways in which libraries store them."""

from __future__ import annotations

import base64
import functools
import io
import operator
import re
import zlib
from typing import Sequence

import numpy as np

from tfharness.importers.reading.limits import MAX_SETTINGS_BYTES, LimitError

_NUMBER_TYPE = re.compile(r"[<>=|]?(b1|[iu][1248]|f[248])")
_MAX_AXES = 32


def number_dtype(code: object) -> np.dtype | None:
    """Return the dtype of a code such as "<f4", or None if it isn't one of plain numbers."""
    return np.dtype(code) if isinstance(code, str) and _NUMBER_TYPE.fullmatch(code) else None


def byte_size(dtype: np.dtype, shape: Sequence[int]) -> int:
    """Return the bytes that such an array has."""
    if len(shape) > _MAX_AXES or not all(isinstance(n, int) and n >= 0 for n in shape):
        raise ValueError("an array has an impossible shape")
    return functools.reduce(operator.mul, shape, dtype.itemsize)


def from_buffer(
    data: bytes | memoryview, dtype: np.dtype, shape: Sequence[int], fortran_order: bool
) -> np.ndarray:
    """Return a read-only view of `data`, so that no claimed shape can cost memory."""
    if len(data) != byte_size(dtype, shape):
        raise ValueError("an array's bytes don't match its shape")
    return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran_order else "C")


def from_npy(data: bytes) -> np.ndarray:
    """Read what `np.save` wrote. `np.load` would allocate whatever the header claims."""
    stream = io.BytesIO(data)
    if np.lib.format.read_magic(stream) != (1, 0):
        raise ValueError("an array has an unknown version of the .npy format")
    try:
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    except Exception as error:  # NumPy lets through whatever Python's parser raises
        raise ValueError(f"an array's header is broken: {type(error).__name__}") from None
    if number_dtype(dtype.str) is None:
        raise ValueError("an array holds something other than numbers")
    return from_buffer(memoryview(data)[stream.tell() :], dtype, shape, fortran_order)


def from_text(value: np.ndarray | str) -> np.ndarray:
    """Read an array that RLlib stored as compressed text. An array is returned as it is."""
    if isinstance(value, np.ndarray):
        return value
    inflater = zlib.decompressobj()
    data = inflater.decompress(base64.b64decode(value), MAX_SETTINGS_BYTES)
    if inflater.unconsumed_tail:
        raise LimitError(f"holds a setting past the limit of {MAX_SETTINGS_BYTES // 2**20} MB")
    return from_npy(data)


def numbers(value: object, what: str) -> np.ndarray:
    """Return `value` if it is an array or a NumPy scalar, with no NaN or infinity."""
    if not isinstance(value, (np.ndarray, np.generic)):
        raise TypeError(f"{what} isn't an array")
    if not np.isfinite(value).all():
        raise ValueError(f"{what} holds NaN or infinity")
    return np.asarray(value)
