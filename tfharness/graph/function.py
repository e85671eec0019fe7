"""A subgraph as a plain function: named NumPy in, NumPy out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, Mapping, Sequence

from tfharness.errors import FeedError
from tfharness.graph import checks, compat
from tfharness.graph.compat import Tensor, tf

if TYPE_CHECKING:
    from tfharness.graph.scope import GraphScope


class Function:
    """Made by `GraphScope.function`. All that can be checked once is checked here, up front."""

    def __init__(self, scope: GraphScope, inputs: Mapping[str, Any], outputs: Any) -> None:
        self.inputs = {name: checks.feedable(scope.graph, key) for name, key in inputs.items()}
        self.outputs = outputs
        self._scope = scope
        self._feeds = [(name, scope.feed_for(tensor)) for name, tensor in self.inputs.items()]
        if len(set(compat.names(list(self.inputs.values())))) < len(inputs):
            raise FeedError(f"Two of the inputs {list(inputs)} are the same tensor. Feed it once.")

        elements = [checks.own_element(scope.graph, item) for item in tf.nest.flatten(outputs)]
        checks.require_fed(elements, list(self.inputs.values()))
        self._targets = [item for item in elements if isinstance(item, tf.Operation)]
        self._fetches: list[Tensor] = []
        self._pack = self._packer(outputs)
        self._run: Callable[..., Sequence[Any]] | None = None
        self.name = ", ".join(map(checks.label, elements[:3]))

    def __call__(self, **values: Any) -> Any:
        if not self._scope.ready:
            self._scope.require_ready(f"run {self.name}")
        if values.keys() != self.inputs.keys():
            raise self._wrong_names(values)
        arrays = [feed(values[name]) for name, feed in self._feeds]
        try:
            return self._pack([*arrays, *(self._run or self._compile())(*arrays)])
        except tf.errors.InvalidArgumentError as error:
            fed = ", ".join(f"{name} {list(a.shape)}" for name, a in zip(self.inputs, arrays))
            cause = error.message.strip().splitlines()[0]
            raise FeedError(f"Can't run {self.name} on {fed or 'no inputs'}: {cause}") from None

    def _compile(self) -> Callable[..., Sequence[Any]]:
        if self._fetches or self._targets:
            feeds = list(self.inputs.values())
            run = compat.make_callable(self._scope.session, feeds, self._fetches, self._targets)
        else:
            run = lambda *arrays: ()  # noqa: E731
        self._run = run
        return run

    def _packer(self, outputs: Any) -> Callable[[Sequence[Any]], Any]:
        """From the fed and the fetched arrays to the structure of `outputs`. `tf.nest` is slow."""
        if isinstance(outputs, Mapping):
            named = [(key, self._packer(item)) for key, item in outputs.items()]
            return lambda flat: {key: pack(flat) for key, pack in named}
        if isinstance(outputs, (list, tuple)):
            packs = [self._packer(item) for item in outputs]
            build = getattr(outputs, "_make", type(outputs))
            return lambda flat: build([pack(flat) for pack in packs])
        element = checks.own_element(self._scope.graph, outputs)
        if isinstance(element, tf.Operation):
            return lambda flat: None
        known = compat.names([*self.inputs.values(), *self._fetches])
        if element.name not in known:  # TensorFlow refuses to fetch what is fed
            self._fetches.append(element)
        index = [*known, element.name].index(element.name)
        return lambda flat: flat[index]

    def _wrong_names(self, values: Mapping[str, Any]) -> FeedError:
        missing = [name for name in self.inputs if name not in values]
        unknown = [name for name in values if name not in self.inputs]
        problem = f"has no input {unknown[0]!r}" if unknown else f"wasn't fed {missing[0]!r}"
        return FeedError(f"This function {problem}. Pass by name: {', '.join(self.inputs)}.")
