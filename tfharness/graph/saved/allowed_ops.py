"""Which ops a user's graph may run: those that only compute.

This is a list of what is allowed, so an op that a later TensorFlow adds to a family that isn't
named here is refused. TensorFlow's own mark, "stateful", would be no guide: `ReadFile` and
`PyFuncStateless` lack it.
"""

from __future__ import annotations

import functools
import re
from typing import Iterator, Mapping

from tfharness.graph import compat
from tfharness.graph.compat import Message

#: For each of TensorFlow's families of ops, a pattern for the allowed members.
_FAMILIES = {
    "array": r"(?!ImmutableConst).*",  # that one maps a file into memory
    "bitwise": r".*",
    "control_flow": r"(?!Abort).*",
    "data_flow": r"(TensorArray|Stack|DynamicPartition|(Parallel)?DynamicStitch).*",
    "functional": r"(Stateless|Stateful)?(If|While|Case|PartitionedCall)|FakeParam|ToBool",
    "image": r"(Resize|Adjust|CropAndResize|HSVToRGB|RGBToHSV|ExtractGlimpse).*",
    "linalg": r".*",
    "list": r".*",
    "logging": r"Assert|Print|.*Summary(V2)?",  # `PrintV2` can write to a file
    "lookup": r"(HashTable|InitializeTable|LookupTable(Find|Import|Size))(V2)?",
    "manip": r".*",
    "math": r".*",
    "nn": r".*",
    "optional": r".*",
    "dataset": r"Optional.*",  # where older versions keep the family above
    "parsing": r"Parse(Single)?Example(V2)?|DecodeRaw|StringToNumber",
    "random": r".*",
    "resource_variable": r"(?!.*Mutex).*",
    "rnn": r".*",
    "sparse": r"(?!.*TensorsMap).*",
    "special_math": r".*",
    "spectral": r".*",
    "state": r".*",
    "stateless_random": r".*",
    "stateless_random_v2": r".*",
    "string": r"AsString|StringJoin|StringFormat|StringToHashBucket.*",
    "training": r".*",
}
_MAX_CALL_DEPTH = 64


@functools.lru_cache(maxsize=None)
def allowed_ops() -> frozenset[str]:
    """The types of op that touch no file, socket or Python code, on this TensorFlow."""
    return frozenset(
        op
        for family, pattern in _FAMILIES.items()
        for op in compat.ops_of_family(family)
        if re.fullmatch(pattern, op)
    )


class Screen:
    """Finds the forbidden op that a node would run, itself or through the graph's functions."""

    def __init__(self, functions: Mapping[str, Message]) -> None:
        self._functions = functions
        self._verdicts: dict[str, str | None] = {}

    def forbidden_in_node(self, node: Message) -> str | None:
        """The type of a forbidden op that `node` would run, or None."""
        return self._first_forbidden(called_by(node), 0)

    def forbidden_in(self, name: str, depth: int = 0) -> str | None:
        """The same for a type of op, or for a function of the graph, by its name."""
        if name not in self._functions or compat.op_definition(name) is not None:
            return None if name in allowed_ops() else name
        if name not in self._verdicts:
            # This stands if the function calls itself, or calls go too deep.
            self._verdicts[name] = name
            if depth < _MAX_CALL_DEPTH:
                function = self._functions[name]
                defaults = {attr.name: attr.default_value for attr in function.signature.attr}
                calls = [call for node in function.node_def for call in called_by(node)]
                calls += _functions_named(defaults)
                self._verdicts[name] = self._first_forbidden(calls, depth + 1)
        return self._verdicts[name]

    def _first_forbidden(self, names: list[str], depth: int) -> str | None:
        found = (self.forbidden_in(name, depth) for name in names)
        return next((op for op in found if op is not None), None)


def called_by(node: Message) -> list[str]:
    """The node's own type of op, and the functions that its attributes name."""
    return [node.op, *_functions_named(node.attr)]


def _functions_named(attributes: Mapping[str, Message]) -> Iterator[str]:
    for value in attributes.values():
        functions = [value.func] if value.HasField("func") else value.list.func
        for function in functions:
            yield function.name
            yield from _functions_named(function.attr)
