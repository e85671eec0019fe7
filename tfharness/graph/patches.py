"""Wrappers around a few of TensorFlow's functions, in place only while a scope needs them.

TensorFlow has no hook for what they do. None changes the result of a call that has nothing to do
with a scope and that would have worked without it.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import threading
import weakref
from typing import Any, Callable, Iterator

from tfharness.graph import compat, op_seeds
from tfharness.graph.compat import Graph, v1

#: Takes the wrapped function, and then that function's own arguments.
Wrapper = Callable[..., Any]

_scope_graphs: weakref.WeakSet[Graph] = weakref.WeakSet()
_lock = threading.Lock()
_calls = threading.local()


class _Patch:
    """Wraps one function from when the first user enters until the last one leaves."""

    def __init__(self, owner: object, name: str, wrapper: Wrapper) -> None:
        self._owner = owner
        self._name = name
        self._wrapper = wrapper
        self._users = 0

    def __enter__(self) -> None:
        with _lock:
            self._users += 1
            if self._users == 1:
                self._original = _wrap(self._owner, self._name, self._wrapper)

    def __exit__(self, *exc_info: object) -> None:
        with _lock:
            self._users -= 1
            if self._users == 0:
                setattr(self._owner, self._name, self._original)


def _wrap(owner: object, name: str, wrapper: Wrapper) -> Callable[..., Any]:
    """Send calls of `owner.name` through `wrapper`, and return the function that was there."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: object, **kwargs: object) -> object:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)
    return original


def _seed_in_scope(get_seed: op_seeds.GetSeed, op_seed: int | None) -> op_seeds.Seeds:
    if op_seeds.outermost_graph() in _scope_graphs:
        return op_seeds.numbered(get_seed, op_seed)
    return get_seed(op_seed)


def _legacy_layer(get_attribute: Wrapper, loader: Any, name: str) -> object:
    """Take `v1.layers` and `rnn_cell` from tf-keras, where Keras 3 has dropped them."""
    try:
        return get_attribute(loader, name)
    except AttributeError as error:
        dropped = "not available with Keras 3" in str(error) and not name.startswith("_")
        if not dropped or op_seeds.outermost_graph() not in _scope_graphs:
            raise
    package = f"{compat.load_keras().__name__}.api._v1.keras.{loader._tfll_submodule}"
    return getattr(importlib.import_module(package), name)


def _in_graph_of_argument(function: Wrapper, *args: object, **kwargs: object) -> object:
    """Leave eager mode for a call that is given a scope's session or graph."""
    for argument in (*args, *kwargs.values()):
        graph = argument.graph if isinstance(argument, v1.Session) else argument
        if isinstance(graph, v1.Graph) and graph in _scope_graphs:
            with graph.as_default():
                return function(*args, **kwargs)
    return function(*args, **kwargs)


_WHILE_BUILDING = [_Patch(compat.random_seed, "get_seed", _seed_in_scope)]
if compat.KerasLazyLoader is not None:
    _WHILE_BUILDING.append(_Patch(compat.KerasLazyLoader, "__getattr__", _legacy_layer))
_KERAS_CALLS: dict[type, _Patch] = {}
_WHILE_RUNNING = [
    _Patch(v1.train.Saver, "save", _in_graph_of_argument),
    _Patch(v1.train.Saver, "restore", _in_graph_of_argument),
    _Patch(v1.summary.FileWriter, "__init__", _in_graph_of_argument),
]


@contextlib.contextmanager
def building(graph: Graph) -> Iterator[None]:
    """Make `graph` the default one, with random ops that follow its seed and with `v1.layers`."""
    _scope_graphs.add(graph)
    with _applied(_WHILE_BUILDING), graph.as_default():
        yield


@contextlib.contextmanager
def noting_keras_layers() -> Iterator[list[Any]]:
    """Yield a list that gains each Keras layer that this thread calls, but for layers in layers."""
    called: list[Any] = []
    _calls.layers, _calls.depth = called, 0
    for owner in compat.keras_layer_classes():
        _KERAS_CALLS.setdefault(owner, _Patch(owner, "__call__", _note_layer))
    try:
        with _applied(list(_KERAS_CALLS.values())):
            yield called
    finally:
        _calls.layers = None


def _note_layer(call: Wrapper, layer: Any, *args: object, **kwargs: object) -> object:
    if getattr(_calls, "layers", None) is None:
        return call(layer, *args, **kwargs)
    if not _calls.depth and not any(layer is known for known in _calls.layers):
        _calls.layers.append(layer)
    _calls.depth += 1
    try:
        return call(layer, *args, **kwargs)
    finally:
        _calls.depth -= 1


def running() -> contextlib.ExitStack:
    """Let `Saver` and `FileWriter` take a scope's session, until the result is closed."""
    return _applied(_WHILE_RUNNING)


def _applied(patches: list[_Patch]) -> contextlib.ExitStack:
    stack = contextlib.ExitStack()
    for patch in patches:
        stack.enter_context(patch)
    return stack
