"""A subgraph as a plain function: named NumPy in, NumPy out."""

from __future__ import annotations

import math
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from tfharness.errors import FeedError, NonFiniteError
from tfharness.graph import checks, compat, debugging
from tfharness.graph.compat import Runner, Tensor, tf
from tfharness.graph.runtime import Runtime

#: A tensor, a variable, an op or a tensor's name, or nested dicts, lists and tuples of them.
Fetches = Any
#: The structure of some `Fetches`, with an array for each tensor and None for each op.
Results = Any
#: Builds `Results` from the fed arrays followed by the fetched ones.
_Packer = Callable[[Sequence[np.ndarray]], Results]


class Function:
    """A subgraph that is called with one keyword argument for each input.

    `GraphScope.function` makes one. A call returns the structure of `outputs`, with an array for
    each tensor and None for each op. It raises `FeedError` for a missing input or a wrong shape,
    dtype or range, `NonFiniteError` for NaN in a result or a gradient, and `ScopeError` if the
    scope isn't initialized or is closed.

    Attributes:
        inputs: the tensor that each keyword feeds.
        outputs: what is computed, as it was given.
        name: the first few outputs, for messages.
    """

    def __init__(
        self,
        runtime: Runtime,
        inputs: Mapping[str, Tensor | str],
        outputs: Fetches,
        check_results: bool = True,
    ) -> None:
        runtime.require_open("make a function")
        self._runtime = runtime
        self.inputs = {name: checks.feedable(runtime.graph, key) for name, key in inputs.items()}
        self.outputs = outputs
        self._feeds = [
            (name, checks.Feed(tensor, runtime.bounds.get(tensor.name)))
            for name, tensor in self.inputs.items()
        ]
        if len(set(compat.names(self.inputs.values()))) < len(inputs):
            raise FeedError(f"Two of the inputs {list(inputs)} are the same tensor. Feed it once.")

        elements = [checks.own_element(runtime.graph, item) for item in tf.nest.flatten(outputs)]
        runtime.require_computable(elements, list(self.inputs.values()))
        self._targets = [item for item in elements if isinstance(item, tf.Operation)]
        self._fetches: list[Tensor] = []
        self._pack = self._packer(outputs)
        self._run: Runner | None = None
        floats = [index for index, tensor in enumerate(self._fetches) if tensor.dtype.is_floating]
        self._changes: bool | None = None
        self._checked = floats if check_results else []
        self.name = ", ".join(map(checks.label, elements[:3]))

    def __call__(self, **values: object) -> Results:
        """Run the subgraph on `values`, which are arrays or convert to them."""
        runtime, arrays = self._runtime, self._arrays(values)
        version = runtime.version
        results = self._attempt(arrays)
        if (version & 1 or runtime.version != version) and self._only_reads:
            with runtime.write_lock:  # it may have mixed two sets of weights
                results = self._attempt(arrays)
        for index in self._checked:
            result = results[index]
            if math.isnan(np.vdot(result, result)) or not (result.ndim or math.isfinite(result)):
                raise self._non_finite(
                    arrays, f"The result {checks.label(self._fetches[index])} isn't finite"
                )
        return self._pack([*arrays, *results])

    def profile(self, **values: object) -> dict[str, float]:
        """Time the ops of one call on `values`, and return each layer's seconds, slowest first.

        A layer's gradients count apart, as "gradients/NAME". It runs twice, updates included.
        """
        feed = dict(zip(compat.names(self.inputs.values()), self._arrays(values)))
        return debugging.seconds_by_layer(
            self._runtime.session, [self._fetches, self._targets], feed
        )

    def _arrays(self, values: Mapping[str, object]) -> list[np.ndarray]:
        if not self._runtime.ready:
            self._runtime.require_ready(f"run {self.name}")
        if values.keys() != self.inputs.keys():
            raise self._wrong_names(values)
        return [feed(values[name]) for name, feed in self._feeds]

    def _attempt(self, arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        try:
            if self._run is None:
                self._run = self._compile()
            return self._run(*arrays)
        except Exception as error:
            self._runtime.require_open(f"run {self.name}")  # another thread may have closed it
            if not isinstance(error, tf.errors.InvalidArgumentError):
                raise
            if debugging.BAD_GRADIENT in error.message:
                raise self._non_finite(
                    arrays, "A gradient isn't finite, so no weight was changed"
                ) from None
            fed = ", ".join(f"{name} {list(a.shape)}" for name, a in zip(self.inputs, arrays))
            cause = error.message.strip().splitlines()[0]
            raise FeedError(f"Can't run {self.name} on {fed or 'no inputs'}: {cause}") from None

    def _non_finite(self, arrays: Sequence[np.ndarray], problem: str) -> NonFiniteError:
        feed = list(zip(self.inputs.values(), arrays))
        cause = debugging.first_cause(self._runtime.session, [*self._fetches, *self._targets], feed)
        return NonFiniteError(f"{problem}. {cause}")

    @property
    def _only_reads(self) -> bool:
        if self._changes is None:
            ops = checks.ancestors([*self._fetches, *self._targets], list(self.inputs.values()))
            self._changes = any(map(debugging.changes_state, ops))
        return not self._changes

    def _compile(self) -> Runner:
        if not self._fetches and not self._targets:
            return lambda *arrays: ()
        feeds = list(self.inputs.values())
        return self._runtime.make_callable(feeds, self._fetches, self._targets)

    def _packer(self, outputs: Fetches) -> _Packer:
        """Work out once where each array goes, since `tf.nest` is too slow for every call."""
        if isinstance(outputs, Mapping):
            named = [(key, self._packer(item)) for key, item in outputs.items()]
            return lambda flat: {key: pack(flat) for key, pack in named}
        if isinstance(outputs, (list, tuple)):
            packs = [self._packer(item) for item in outputs]
            build = getattr(outputs, "_make", type(outputs))  # a named tuple has `_make`
            return lambda flat: build([pack(flat) for pack in packs])
        element = checks.own_element(self._runtime.graph, outputs)
        if isinstance(element, tf.Operation):
            return lambda flat: None
        known = compat.names([*self.inputs.values(), *self._fetches])
        if element.name not in known:  # TensorFlow refuses to fetch what is fed
            self._fetches.append(element)
            known.append(element.name)
        index = known.index(element.name)
        return lambda flat: flat[index]

    def _wrong_names(self, values: Mapping[str, object]) -> FeedError:
        missing = [name for name in self.inputs if name not in values]
        unknown = [name for name in values if name not in self.inputs]
        problem = f"has no input {unknown[0]!r}" if unknown else f"wasn't fed {missing[0]!r}"
        return FeedError(f"This function {problem}. Pass by name: {', '.join(self.inputs)}.")
