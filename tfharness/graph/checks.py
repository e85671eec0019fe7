"""Checks that stand in front of a session, so that a mistake gets a short error of ours."""

from __future__ import annotations

import contextlib
from typing import Iterable, Iterator, Sequence

import numpy as np

from tfharness.errors import FeedError, ScopeError
from tfharness.graph.compat import (
    VARIABLE_OPS,
    Element,
    Graph,
    Operation,
    Shape,
    Tensor,
    is_eager,
    static_shape,
    tf,
)

_FOREIGN_CURE = "Make it inside this scope's `with scope.build():`, or pass its value as a feed."


def label(element: Element) -> str:
    """The element's name as messages show it: quoted, and without `:0`."""
    name = element.name
    return repr(name[:-2] if name.endswith(":0") else name)


def own_element(graph: Graph, thing: Element | str) -> Tensor | Operation:
    """Find the tensor or op of `graph` that `thing` stands for, or raise a `ScopeError`."""
    if isinstance(thing, str):
        try:
            return graph.get_tensor_by_name(thing if ":" in thing else f"{thing}:0")
        except (KeyError, ValueError):
            raise ScopeError(f"This scope has no tensor named {thing!r}.") from None
    is_variable = isinstance(thing, tf.Variable)
    if is_eager(getattr(thing, "handle", None) if is_variable else thing):
        what = f"variable {label(thing)}" if is_variable else f"tensor of shape {thing.shape}"
        raise ScopeError(f"The {what} is eager: it was made outside any graph. {_FOREIGN_CURE}")
    if not (is_variable or isinstance(thing, (tf.Tensor, tf.Operation))):
        raise ScopeError(f"Expected a tensor, a variable or an op, not a {type(thing).__name__}.")
    if thing.graph is not graph:
        home = "a tf.function" if thing.graph.building_function else "another graph"
        raise ScopeError(f"Tensor {label(thing)} belongs to {home}. {_FOREIGN_CURE}")
    return graph.as_graph_element(thing)


def feedable(graph: Graph, thing: Element | str) -> Tensor:
    """Find the tensor that `thing` stands for. Raises `FeedError` for an op or a variable."""
    tensor = own_element(graph, thing)
    if isinstance(tensor, tf.Operation):
        raise FeedError(f"{label(tensor)} is an op. Only tensors can be fed.")
    if isinstance(thing, tf.Variable) or tensor.op.type in VARIABLE_OPS:
        raise FeedError(
            f"{label(thing if isinstance(thing, tf.Variable) else tensor)} is a variable, and "
            "TF 2 silently ignores a feed to one. Feed a scope.placeholder() instead, or change "
            "the variable with scope.set_weights()."
        )
    return tensor


def ancestors(elements: Iterable[Element], fed: Sequence[Tensor] = ()) -> Iterator[Operation]:
    """Every op that must run to compute `elements`, in an order fixed by the graph."""
    fed_names = {tensor.name for tensor in fed}
    pending = list(elements)
    seen = set()
    while pending:
        element = pending.pop()
        op = getattr(element, "op", element)
        if element.name not in fed_names and op.name not in seen:
            seen.add(op.name)
            yield op
            pending += [*op.inputs, *op.control_inputs]


def require_fed(outputs: Sequence[Element], fed: Sequence[Tensor]) -> None:
    """Raise a `FeedError` that names a placeholder which `outputs` need and `fed` lacks."""
    fed_ops = {tensor.op.name for tensor in fed}
    for op in ancestors(outputs, fed):
        if op.type == "Placeholder" and op.name not in fed_ops:
            tensor = op.outputs[0]
            raise FeedError(
                f"Placeholder {label(op)} ({tensor.dtype.name}, shape {_show(static_shape(tensor))}"
                ") is needed but isn't fed. Add it to the feed, or to the function's inputs."
            )


@contextlib.contextmanager
def explaining_foreign_tensors() -> Iterator[None]:
    """Turn TensorFlow's complaint about an input from another graph into a `ScopeError`."""
    signs = ("same graph as", "out of scope", "EagerTensor without", "is being passed")
    try:
        yield
    except (TypeError, ValueError, RuntimeError) as error:
        if isinstance(error, ScopeError) or not any(sign in str(error) for sign in signs):
            raise
        first_line = str(error).strip().splitlines()[0][:300]
        raise ScopeError(
            f"A tensor from another graph, a tf.function or eager mode was used in build(): "
            f"{first_line} {_FOREIGN_CURE}"
        ) from None


class Feed:
    """Turns a user's value into exactly the array that one tensor takes."""

    def __init__(
        self, tensor: Tensor, bounds: tuple[float, float] | None = None, name: str | None = None
    ) -> None:
        self._label = repr(name) if name else label(tensor)
        self._dtype = np.dtype(tensor.dtype.as_numpy_dtype)
        self._shape = static_shape(tensor)
        self._bounds = bounds
        self._last_shape: tuple[int, ...] | None = None

    def __call__(self, value: object) -> np.ndarray:
        """Convert `value`, or raise a `FeedError` for a wrong shape, dtype or range."""
        if type(value) is not np.ndarray or value.dtype != self._dtype:
            value = self._convert(value)
        if value.shape != self._last_shape:
            self._check_shape(value.shape)
        if self._bounds is not None:
            self._check_range(value, *self._bounds)
        return value

    def _convert(self, value: object) -> np.ndarray:
        if isinstance(value, (tf.Tensor, tf.Variable)) and not is_eager(value):
            raise FeedError(
                f"{self._label} was fed the symbolic tensor {label(value)}, from a graph or a "
                "tf.function. Feed NumPy values."
            )
        try:
            array = np.asarray(value)
        except ValueError:
            raise FeedError(f"{self._label} was fed rows of unequal length. Pad them.") from None
        if self._dtype.kind in "iu" and array.dtype.kind in "iub":
            self._check_range(array, np.iinfo(self._dtype).min, np.iinfo(self._dtype).max)
        elif array.size and not np.can_cast(array.dtype, self._dtype, "same_kind"):
            raise FeedError(
                f"{self._label} takes {self._dtype}, but was fed {array.dtype}. "
                f"If no information is lost, convert it with .astype('{self._dtype}')."
            )
        return array.astype(self._dtype)

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        wanted = self._shape
        if wanted is not None and (
            len(shape) != len(wanted) or any(w not in (None, s) for w, s in zip(wanted, shape))
        ):
            cure = "Add a batch axis with value[None]" if shape == wanted[1:] else "Reshape it"
            raise FeedError(
                f"{self._label} takes shape {_show(wanted)}, but was fed {_show(shape)}. {cure}."
            )
        self._last_shape = shape

    def _check_range(self, array: np.ndarray, low: float, high: float) -> None:
        if array.size and not low <= array.min() <= array.max() <= high:
            worst = array.min() if array.min() < low else array.max()
            raise FeedError(f"{self._label} was fed {worst}. Feed values from {low} to {high}.")


def _show(shape: Shape | None) -> str:
    return "unknown" if shape is None else str(list(shape))
