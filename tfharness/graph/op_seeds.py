"""Seeds for random ops that are the same on every TensorFlow.

A random op has two seeds, the graph's and its own, and with the same two it draws the same numbers
on every version. But each version has its own way to choose the second. Here it is the op's place
among the random ops of its graph.
"""

from __future__ import annotations

import collections
import inspect
import weakref
from typing import Callable, Counter, Iterator, Optional, Tuple

from tfharness.graph import compat

Seeds = Tuple[Optional[int], Optional[int]]
#: TensorFlow's `get_seed`, from the seed that a user gave an op to the two that it uses.
GetSeed = Callable[[Optional[int]], Seeds]

# Initializers are counted apart, since Keras's make random ops on some versions and not on others.
# Both counts start far from the small seeds that people choose.
_FIRST_INITIALIZER_SEED = 2**29
_FIRST_OTHER_SEED = 2**30
_counts: weakref.WeakKeyDictionary[compat.Graph, Counter[int]] = weakref.WeakKeyDictionary()


def outermost_graph() -> compat.Graph:
    """The default graph or, in the body of a `cond` or a loop on TF 2, the graph around it."""
    graph = compat.v1.get_default_graph()
    while graph.building_function and getattr(graph, "outer_graph", None) is not None:
        graph = graph.outer_graph
    return graph


def numbered(get_seed: GetSeed, op_seed: int | None) -> Seeds:
    """Call `get_seed`, giving an op with no seed of its own the next number of its graph."""
    graph = outermost_graph()
    if graph.seed is None or compat.v1.executing_eagerly():
        return get_seed(op_seed)
    callers = list(_callers())
    if any(function == "dummy_rng_step" for _, function in callers):
        return get_seed(0)  # TF 2's dropout asks for a seed even at rate 0, where it makes no op
    if op_seed is not None and not any(map(_invents_seeds, callers)):
        return get_seed(op_seed)
    initializing = "Initializer" in graph.get_name_scope().split("/")
    first = _FIRST_INITIALIZER_SEED if initializing else _FIRST_OTHER_SEED
    counts = _counts.setdefault(graph, collections.Counter())
    counts[first] += 1
    return get_seed(first + counts[first])


def _callers() -> Iterator[tuple[str, str]]:
    """The module and the name of each function on the stack. A method's name starts with a dot."""
    frame = inspect.currentframe()
    while frame is not None:
        code = frame.f_code
        dot = "." if code.co_varnames[:1] == ("self",) else ""
        yield frame.f_globals.get("__name__", ""), dot + code.co_name
        frame = frame.f_back


def _invents_seeds(caller: tuple[str, str]) -> bool:
    """These functions of Keras's backend take an op's seed from NumPy's global stream."""
    module, function = caller
    drawing = ("dropout", "random_normal", "random_uniform", "random_binomial", "truncated_normal")
    return "keras" in module and module.endswith(".backend") and function in drawing
