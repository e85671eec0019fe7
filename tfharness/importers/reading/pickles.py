"""A reader of pickles and joblib files that builds only data.

Python's own unpickler imports and calls what a file names. This one follows the same
instructions, but notes each name and call as a `Record`. It also reads protocol 5 on Python 3.7.
"""

from __future__ import annotations

import io
import pickletools
from typing import Any, Callable

from tfharness.importers.reading import arrays
from tfharness.importers.reading.limits import MAX_VALUES, LimitError
from tfharness.importers.reading.records import Data, Record, Resolver, recorded_dtype

#: Every pickle of protocol 2 or later starts with this byte.
PICKLE_START = b"\x80"

_Reader = Callable[[io.BytesIO], Any]
#: By its byte, each instruction's name and the reader of its argument.
_INSTRUCTIONS: dict[bytes, tuple[str, _Reader | None]] = {
    op.code.encode("latin-1"): (op.name, op.arg and op.arg.reader)  # type: ignore[misc]
    for op in pickletools.opcodes
}
_INSTRUCTIONS[b"\x96"] = "BYTEARRAY8", pickletools.read_bytes8

_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT"),
    *("BINUNICODE", "BINUNICODE8", "SHORT_BINUNICODE"),
    *("BINBYTES", "BINBYTES8", "SHORT_BINBYTES", "BYTEARRAY8"),
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_TUPLE_SIZES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_MAX_NAME_LENGTH = 200
_MAX_KEY = 2**60  # larger integers can be chosen to share one hash, and so to stall a dict


def read_pickle(data: bytes) -> Data:
    """Return a pickle's content, with a `Record` for each object that isn't plain data.

    Raises:
        LimitError: It holds too many values, or nests too deeply.
        ValueError: It is damaged. `LookupError`, `TypeError` and `AttributeError` say the same.
    """
    return Resolver().resolve(_Machine(data).run())


class _Machine:
    """The stack machine that `pickletools` describes. A set becomes a list."""

    def __init__(self, data: bytes) -> None:
        self._stream = io.BytesIO(data)
        self._size = len(data)
        self._stack: list[Data] = []
        self._outer_stacks: list[list[Data]] = []
        self._memo: dict[int, Data] = {}
        self._decoded: dict[str, bytes] = {}

    def run(self) -> Data:
        for _ in range(MAX_VALUES):
            code = self._stream.read(1)
            if code not in _INSTRUCTIONS:
                raise ValueError("the pickle is garbled" if code else "the pickle is cut off")
            name, reader = _INSTRUCTIONS[code]
            if name == "STOP":
                return self._stack.pop()
            if name == "GLOBAL":  # pickletools would take its names for ASCII with escapes
                self._name(self._line(), self._line())
            else:
                self._execute(name, reader(self._stream) if reader else None)
        raise LimitError(f"holds more than the limit of {MAX_VALUES:,} values")

    def _execute(self, name: str, argument: Any) -> None:
        stack = self._stack
        if name in _LITERALS:
            stack.append(argument)
        elif name in _CONSTANTS:
            stack.append(_CONSTANTS[name])
        elif name in ("MEMOIZE", "BINPUT", "LONG_BINPUT"):
            self._memo[len(self._memo) if argument is None else argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(self._memo[argument])
        elif name == "MARK":
            self._outer_stacks.append(stack)
            self._stack = []
        elif name in ("EMPTY_LIST", "EMPTY_SET"):
            stack.append([])
        elif name == "EMPTY_DICT":
            stack.append({})
        elif name in _TUPLE_SIZES:
            stack.append(tuple(self._pop(_TUPLE_SIZES[name])))
        elif name in ("TUPLE", "FROZENSET"):
            items = self._pop_to_mark()
            self._stack.append(tuple(items))
        elif name in ("APPEND", "APPENDS", "ADDITEMS"):
            self._extend(self._pop(1) if name == "APPEND" else self._pop_to_mark())
        elif name in ("SETITEM", "SETITEMS"):
            self._update(self._pop(2) if name == "SETITEM" else self._pop_to_mark())
        elif name == "STACK_GLOBAL":
            self._name(*self._pop(2))
        elif name in ("REDUCE", "NEWOBJ", "NEWOBJ_EX"):
            self._call(*self._pop(3 if name == "NEWOBJ_EX" else 2)[:2])
        elif name == "BUILD":
            self._set_state(stack.pop())
        elif name == "POP" and stack:
            stack.pop()
        elif name in ("POP", "POP_MARK"):
            self._pop_to_mark()
        elif name not in ("PROTO", "FRAME"):
            raise ValueError(f"the pickle uses {name}, which no checkpoint does")

    def _pop(self, count: int) -> list[Data]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _pop_to_mark(self) -> list[Data]:
        items = self._stack
        self._stack = self._outer_stacks.pop()
        return items

    def _line(self) -> str:
        return self._stream.readline(_MAX_NAME_LENGTH).decode().rstrip("\n")

    def _name(self, module: str, name: str) -> None:
        if not (isinstance(module, str) and isinstance(name, str)):
            raise TypeError("a name in the pickle isn't text")
        self._stack.append(Record(f"{module[:_MAX_NAME_LENGTH]}.{name[:_MAX_NAME_LENGTH]}"))

    def _call(self, function: Record, args: tuple[Data, ...]) -> None:
        if not (isinstance(function, Record) and isinstance(args, tuple)):
            raise TypeError("the pickle calls something that isn't a function")
        if function.name == "_codecs.encode" and isinstance(args[0], str):  # protocol 2's bytes
            if args[0] not in self._decoded:
                self._decoded[args[0]] = args[0].encode("latin-1")
            self._stack.append(self._decoded[args[0]])
        else:
            self._stack.append(Record(function.name, args))

    def _extend(self, items: list[Data]) -> None:
        if not isinstance(self._stack[-1], Record):  # a deque, say, which no importer reads
            self._stack[-1].extend(items)

    def _update(self, items: list[Data]) -> None:
        target = self._stack[-1]
        entries = target.entries if isinstance(target, Record) else target
        if not isinstance(entries, dict):
            raise TypeError("the pickle sets an item of something that isn't a dict")
        for key, value in zip(items[::2], items[1::2]):
            # Hashing a nested tuple can take for ever, and no importer looks one up.
            if isinstance(key, str) or (isinstance(key, int) and abs(key) < _MAX_KEY):
                entries[key] = value

    def _set_state(self, state: Data) -> None:
        record = self._stack[-1]
        record.state = state
        if record.kind == "NumpyArrayWrapper":
            record.entries["array"] = self._read_joblib_array(state)

    def _read_joblib_array(self, layout: dict[str, Data]) -> Data:
        """Read the bytes that joblib puts right after an array's description."""
        dtype = recorded_dtype(layout["dtype"])
        if dtype is None:
            raise ValueError("an array holds something other than numbers")
        if layout.get("numpy_array_alignment_bytes") is not None:
            self._stream.read(self._stream.read(1)[0])
        size = min(arrays.byte_size(dtype, layout["shape"]), self._size)
        data = self._stream.read(size)
        return arrays.from_buffer(data, dtype, layout["shape"], layout["order"] == "F")
