"""A subgraph as a plain function: named NumPy in, NumPy out."""

from __future__ import annotations

from typing import Any, Callable, Mapping, Sequence

import numpy as np

from tfharness.errors import FeedError
from tfharness.graph import checks, compat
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
    dtype or range, and `ScopeError` if the scope isn't initialized or is closed.

    Attributes:
        inputs: the tensor that each keyword feeds.
        outputs: what is computed, as it was given.
        name: the first few outputs, for messages.
    """

    def __init__(
        self, runtime: Runtime, inputs: Mapping[str, Tensor | str], outputs: Fetches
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
        self.name = ", ".join(map(checks.label, elements[:3]))

    def __call__(self, **values: object) -> Results:
        """Run the subgraph on `values`, which are arrays or convert to them."""
        if not self._runtime.ready:
            self._runtime.require_ready(f"run {self.name}")
        if values.keys() != self.inputs.keys():
            raise self._wrong_names(values)
        arrays = [feed(values[name]) for name, feed in self._feeds]
        try:
            if self._run is None:
                self._run = self._compile()
            return self._pack([*arrays, *self._run(*arrays)])
        except tf.errors.InvalidArgumentError as error:
            fed = ", ".join(f"{name} {list(a.shape)}" for name, a in zip(self.inputs, arrays))
            cause = error.message.strip().splitlines()[0]
            raise FeedError(f"Can't run {self.name} on {fed or 'no inputs'}: {cause}") from None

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
