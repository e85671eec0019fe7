"""What stands in for a pickled object, and the allow-list of those that become real values."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from tfharness.importers.reading import arrays
from tfharness.importers.reading.limits import MAX_DEPTH, MAX_VALUES, LimitError

#: What a pickle gives: None, a number, text, bytes, an array, a `Record`, or containers of them.
Data = Any

_NUMPY_FUNCTION = re.compile(r"numpy\._?core\.\w+\.(_reconstruct|_frombuffer|scalar)")
_DICT_TYPES = ("collections.OrderedDict", "collections.defaultdict")
_CHARACTERS_PER_VALUE = 64


class Record:
    """A class, a function or a call that a pickle names. Nothing is imported or called.

    Attributes:
        name: The dotted name of the class or function.
        args: The arguments of the call, or None if it is only named.
        state: What the object would have been given afterwards: usually its attributes.
        entries: What would have been put into it as into a dict.
    """

    __slots__ = ("args", "entries", "name", "state")

    def __init__(self, name: str, args: tuple[Data, ...] | None = None) -> None:
        self.name = name
        self.args = args
        self.state: Data = None
        self.entries: dict[Data, Data] = {}

    def __repr__(self) -> str:
        return f"<{self.name}>"

    @property
    def kind(self) -> str:
        """The name without its module."""
        return self.name.rpartition(".")[2]


def attributes(value: Data) -> dict[str, Data]:
    """Return a recorded object's attributes, a dict itself, or else an empty dict."""
    if isinstance(value, Record):
        value = value.state
    return value if isinstance(value, dict) else {}


def recorded_dtype(record: Data) -> np.dtype | None:
    """Return the dtype that `record` stands for, or None if it isn't one of plain numbers."""
    if not (isinstance(record, Record) and record.name == "numpy.dtype" and record.args):
        return None
    code, byte_order = record.args[0], record.state[1]
    if not (isinstance(code, str) and isinstance(byte_order, str)):
        return None
    return arrays.number_dtype(byte_order[:1] + code[:8])


class Resolver:
    """Turns the records of arrays, dtypes and dicts into those things, and enforces the limits.

    A pickle can use one list twice inside the next, so that a few bytes stand for billions of
    values. Each use is counted here, so whatever later walks the result ends soon.
    """

    def __init__(self) -> None:
        self._done: dict[int, tuple[Data, int, int]] = {}  # by id: the result, size and height
        self._originals: list[Data] = []  # kept alive, so that no id is used again

    def resolve(self, value: Data) -> Data:
        """Return `value` with the allowed records replaced."""
        return self._visit(value, 0)[0]

    def _visit(self, value: Data, depth: int) -> tuple[Data, int, int]:
        if not isinstance(value, (list, tuple, dict, Record)):
            is_text = isinstance(value, str)
            return value, 1 + (len(value) // _CHARACTERS_PER_VALUE if is_text else 0), 0
        if id(value) not in self._done and depth <= MAX_DEPTH:
            self._originals.append(value)
            if isinstance(value, Record):
                self._done[id(value)] = self._visit_record(value, depth + 1)
            else:
                self._done[id(value)] = self._visit_container(value, depth + 1)
        if depth > MAX_DEPTH or self._done[id(value)][2] > MAX_DEPTH:
            raise LimitError(f"nests deeper than the limit of {MAX_DEPTH}")
        return self._done[id(value)]

    def _visit_container(self, value: Data, depth: int) -> tuple[Data, int, int]:
        is_dict = isinstance(value, dict)
        visits = [self._visit(item, depth) for item in (value.values() if is_dict else value)]
        items = [item for item, _, _ in visits]
        size = 1 + sum(size for _, size, _ in visits)
        if size > MAX_VALUES:
            raise LimitError(f"holds more than the limit of {MAX_VALUES:,} values")
        height = 1 + max((height for _, _, height in visits), default=0)
        return dict(zip(value, items)) if is_dict else type(value)(items), size, height

    def _visit_record(self, record: Record, depth: int) -> tuple[Data, int, int]:
        if record.args is not None and record.name in _DICT_TYPES:
            return self._visit_container(record.entries, depth)
        built = _numpy_value(record)
        if built is not None:
            return built, 1, 0
        self._done[id(record)] = record, 1, 0  # classes and functions refer to themselves
        parts = self._visit((record.args, record.state, record.entries), depth)[0]
        record.args, record.state, record.entries = parts
        return record, 1, 0


def _numpy_value(record: Record) -> np.ndarray | np.generic | np.dtype | None:
    if record.args is None:
        return None
    if record.name == "numpy.dtype":
        return recorded_dtype(record)
    if record.kind == "NumpyArrayWrapper":
        array = record.entries.get("array")
        return array if isinstance(array, np.ndarray) else None
    if not _NUMPY_FUNCTION.fullmatch(record.name):
        return None
    if record.kind == "scalar":
        dtype_record, data = record.args
        shape, fortran_order = (), False
    elif record.kind == "_frombuffer":
        data, dtype_record, shape, order = record.args[:4]
        fortran_order = order == "F"
    else:
        _, shape, dtype_record, fortran_order, data = record.state
    dtype = recorded_dtype(dtype_record)
    if dtype is None:
        return None
    array = arrays.from_buffer(data, dtype, shape, bool(fortran_order))
    return array[()] if record.kind == "scalar" else array
