"""Seeds for random ops that are the same on every TensorFlow.

A random op has two seeds, the graph's and its own, and with the same two it draws the same numbers
on every version. But each version has its own way to choose the second. Here it is the op's place
among the random ops of its graph.
"""

from __future__ import annotations

import collections
import inspect
import weakref
from types import FrameType
from typing import Any, Callable, Counter, Iterator, Optional, Tuple

# Not through `compat`: this also runs in old environments, which lack our other dependencies.
from tensorflow.python.eager import context
from tensorflow.python.framework import ops, tensor_util

Seeds = Tuple[Optional[int], Optional[int]]
#: TensorFlow's `get_seed`, from the seed that a user gave an op to the two that it uses.
GetSeed = Callable[[Optional[int]], Seeds]

# Initializers are counted apart, since Keras's make random ops on some versions and not on others.
# Both counts start far from the small seeds that people choose.
_FIRST_INITIALIZER_SEED = 2**29
_FIRST_OTHER_SEED = 2**30
_counts: weakref.WeakKeyDictionary[Any, Counter[int]] = weakref.WeakKeyDictionary()


def outermost_graph() -> Any:
    """The default graph or, in the body of a `cond` or a loop on TF 2, the graph around it."""
    graph = ops.get_default_graph()
    while graph.building_function and getattr(graph, "outer_graph", None) is not None:
        graph = graph.outer_graph
    return graph


def numbered(get_seed: GetSeed, op_seed: int | None) -> Seeds:
    """Call `get_seed`, giving an op with no seed of its own the next number of its graph."""
    graph = outermost_graph()
    if graph.seed is None or context.executing_eagerly():
        return get_seed(op_seed)
    if any(map(_is_dropout_at_rate_0, _callers())):
        return get_seed(0)
    if op_seed is not None and not any(map(_invents_seeds, _callers())):
        return get_seed(op_seed)
    initializing = "Initializer" in graph.get_name_scope().split("/")
    first = _FIRST_INITIALIZER_SEED if initializing else _FIRST_OTHER_SEED
    counts = _counts.setdefault(graph, collections.Counter())
    counts[first] += 1
    return get_seed(first + counts[first])


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_dropout_at_rate_0(frame: FrameType) -> bool:
    """Such a dropout asks for a seed on TF 2 and not on TF 1, so it must not be counted."""
    if not _module_of(frame).endswith(".nn_ops") or frame.f_code.co_name != "dropout_v2":
        return False
    return bool(_static_value(frame.f_locals["rate"]) == 0)


def _static_value(value: object) -> object:
    return tensor_util.constant_value(value) if tensor_util.is_tensor(value) else value


def _invents_seeds(frame: FrameType) -> bool:
    """These functions of Keras's backend take an op's seed from NumPy's global stream."""
    drawing = ("dropout", "random_normal", "random_uniform", "random_binomial", "truncated_normal")
    in_backend = "keras" in _module_of(frame) and _module_of(frame).endswith("backend")
    is_method = "self" in frame.f_code.co_varnames
    return in_backend and frame.f_code.co_name in drawing and not is_method


def _module_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "")
