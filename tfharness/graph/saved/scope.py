"""A scope that holds a user's saved graph."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Iterable, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from tfharness.errors import CheckpointError, ScopeError
from tfharness.graph import checks, compat, saver
from tfharness.graph.compat import Element, Message, Operation, Runner, Tensor, Variable, tf, v1
from tfharness.graph.runtime import Runtime
from tfharness.graph.saved import extraction
from tfharness.graph.saved.outputs import likely_outputs
from tfharness.graph.saved.rewriting import without_forbidden_ops
from tfharness.graph.saved.variables import adopt_variables, initial_value, names_in_collection
from tfharness.graph.scope import GraphScope

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class TensorInfo(NamedTuple):
    """One of a saved graph's tensors.

    Attributes:
        name: what `run` and `function` call it, such as "ob:0".
        dtype: the name of its dtype, such as "float32".
        shape: its size on each axis, with None for any size; None alone if the rank is unknown.
    """

    name: str
    dtype: str
    shape: tuple[int | None, ...] | None

    @classmethod
    def of(cls, tensor: Tensor) -> TensorInfo:
        """Describe `tensor`."""
        return cls(tensor.name, tensor.dtype.base_dtype.name, compat.static_shape(tensor))


class _SavedRuntime(Runtime):
    """Names the forbidden op that an output needs, and gives our errors for a faulty graph.

    Attributes:
        blocked: the type of each op that is never run, by its node's name.
        unsaved: the variables that the checkpoint should have had a value for, and hadn't.
    """

    def __init__(self) -> None:
        super().__init__()
        self.blocked: dict[str, str] = {}
        self.unsaved: set[str] = set()

    def require_computable(self, outputs: Sequence[Element], fed: Sequence[Tensor]) -> None:
        for op in checks.ancestors(outputs, fed):
            if op.name in self.blocked:
                raise ScopeError(
                    f"{', '.join(map(checks.label, outputs[:3]))} needs {checks.label(op)}, which "
                    f"runs a {self.blocked[op.name]!r} op. A saved graph may only compute: its "
                    "Python, file and unknown ops never run. Feed that op's output yourself, or "
                    "ask for a tensor that comes before it."
                )
        super().require_computable(outputs, fed)
        if fed and self.unsaved:
            tensors = [output for output in outputs if not isinstance(output, tf.Operation)]
            guessed = self.unsaved & set(compat.names(checks.ancestors(tensors, fed)))
            if guessed:
                raise ScopeError(unsaved_message(guessed))

    def make_callable(
        self, feeds: Sequence[Tensor], fetches: Sequence[Tensor], targets: Sequence[Operation]
    ) -> Runner:
        with _explaining_failure():
            run = super().make_callable(feeds, fetches, targets)

        def checked(*arrays: np.ndarray) -> Sequence[np.ndarray]:
            with _explaining_failure():
                return run(*arrays)

        return checked


class SavedGraphScope(GraphScope):
    """An initialized `GraphScope` that `load_graph` has filled from a file.

    Its variables have the names that they were saved with.

    Attributes:
        source: the file that it came from.
        blocked: the type of each op that is never run, by its node's name.
        signatures: a SavedModel's signatures, each with "inputs" and "outputs" that map a key to
            a tensor's name. Empty for other kinds of file.
    """

    _runtime_type = _SavedRuntime
    _runtime: _SavedRuntime

    def __init__(self, meta_graph: Message, values: Mapping[str, np.ndarray], source: str) -> None:
        super().__init__()
        self.source = source
        self.signatures = {
            key: {
                "inputs": {name: info.name for name, info in sorted(signature.inputs.items())},
                "outputs": {name: info.name for name, info in sorted(signature.outputs.items())},
            }
            for key, signature in sorted(meta_graph.signature_def.items())
            if not key.startswith("__")
        }
        graph_def, self.blocked = without_forbidden_ops(meta_graph.graph_def)
        self._runtime.blocked = self.blocked
        self._node_names = [node.name for node in meta_graph.graph_def.node]
        try:
            with self.build(), compat.without_deprecation_notices():
                known_ops = meta_graph.meta_info_def.stripped_op_list
                v1.import_graph_def(graph_def, name="", producer_op_list=known_ops)
                trainable = names_in_collection(meta_graph, "trainable_variables")
                self._variables = adopt_variables(self.graph, trainable)
                self._copy_collections(meta_graph)
            self.initialize()
            local = names_in_collection(meta_graph, "local_variables")
            self._fill(values, local)
        except BaseException:
            self.close()
            raise

    @property
    def variables(self) -> dict[str, Variable]:
        """Every variable, by the name of its op."""
        self._runtime.require_open("use its variables")
        return dict(self._variables)

    @property
    def unsaved(self) -> frozenset[str]:
        """The variables that the checkpoint left out, and that haven't been set since."""
        return frozenset(self._runtime.unsaved)

    @property
    def inputs(self) -> dict[str, TensorInfo]:
        """The placeholders, by name, but for those that only save or load variables."""
        return {op.outputs[0].name: TensorInfo.of(op.outputs[0]) for op in self._input_ops()}

    @property
    def outputs(self) -> dict[str, TensorInfo]:
        """The likely outputs, by name, the likeliest first. Only a signature's are no guess."""
        named = [name for sides in self.signatures.values() for name in sides["outputs"].values()]
        tensors = [checks.own_element(self.graph, name) for name in named if name]
        sources = {*compat.names(self._input_ops()), *self.blocked}
        own = set(self._node_names)
        tensors += [t for t in likely_outputs(self.graph, sources) if t.op.name in own]
        return {tensor.name: TensorInfo.of(tensor) for tensor in tensors}

    def extract(
        self, inputs: Sequence[str], outputs: Sequence[str], *, frozen: bool = False
    ) -> tuple[bytes, dict[str, np.ndarray]]:
        """Cut out what `outputs` need, in a form that `open_graph` takes on any stack.

        Args:
            inputs: the names of the tensors that will be fed.
            outputs: the names of those that will be computed.
            frozen: turn the variables into constants.

        Returns:
            A serialized `GraphDef`, and the values of its variables by name.

        Raises:
            FeedError: `outputs` need a placeholder that isn't among `inputs`.
            ScopeError: a name is unknown, `outputs` need a forbidden op, or `frozen` is set and
                they need a variable to stay one.
        """
        fed = [checks.feedable(self.graph, name) for name in inputs]
        fetched = [checks.own_element(self.graph, name) for name in outputs]
        self._runtime.require_computable(fetched, fed)
        graph_def = extraction.subgraph(self.graph, fed, fetched)
        weights = self.get_weights(n.name for n in graph_def.node if n.op in compat.VARIABLE_OPS)
        if frozen:
            extraction.freeze(graph_def, self.graph, weights)
        return graph_def.SerializeToString(deterministic=True), {} if frozen else weights

    def set_weights(self, weights: Mapping[str, ArrayLike]) -> None:
        """Overwrite some or all variables, as `GraphScope.set_weights` does with `weights`."""
        super().set_weights(weights)
        self._runtime.unsaved.difference_update(weights)

    def close(self) -> None:
        """Free the session and the graph. Closing again does nothing."""
        super().close()
        self._variables = {}

    def _input_ops(self) -> list[Operation]:
        def is_input(op: Operation) -> bool:
            if not op.type.startswith("Placeholder") or op.name in self.blocked:
                return False
            users = op.outputs[0].consumers()
            names_a_file = op.type == "PlaceholderWithDefault" and op.outputs[0].dtype == tf.string
            only_assigned = users and all(user.type.startswith("Assign") for user in users)
            return not (names_a_file or only_assigned)

        return list(filter(is_input, map(self.graph.get_operation_by_name, self._node_names)))

    def _copy_collections(self, meta_graph: Message) -> None:
        """Keep the collections of tensors and ops, by which programs often find their outputs."""
        known = set(self._node_names) - set(self.blocked)
        for key, collection in meta_graph.collection_def.items():
            if key.endswith("variables"):
                continue
            for name in collection.node_list.value:
                if name.partition(":")[0] not in known:
                    continue
                element = self.graph.as_graph_element(name)
                # `initialize` runs this collection.
                if key != v1.GraphKeys.TABLE_INITIALIZERS or self._is_safe_to_open(element):
                    self.graph.add_to_collection(key, element)

    def _fill(self, values: Mapping[str, np.ndarray], local: set[str]) -> None:
        """Set the saved variables, and give the others the values that they would start with."""
        saved = {name: values[name] for name in self._variables if name in values}
        for name, value in saved.items():
            if not saver.fits(self._variables[name], value):
                sides = saver.describe_mismatch(self._variables[name], value)
                raise CheckpointError(
                    f"The graph and the variables of {self.source} don't belong together: "
                    f"{name!r} is {sides}."
                )
        unsaved = [name for name in self._variables if name not in saved]
        weights = [n for n in unsaved if n not in local and not saver.is_training_state(n)]
        if weights and not saved:
            raise CheckpointError(
                f"{self.source} has no saved values for its variables: {saver.listing(weights)}. "
                "Give a checkpoint with its .index and .data files, or a graph that was frozen."
            )
        self.set_weights({**{name: _zeros(self._variables[name]) for name in unsaved}, **saved})
        first = {name: initial_value(self.graph, name) for name in unsaved}
        safe = {n: t for n, t in first.items() if t is not None and self._is_safe_to_open(t)}
        self.set_weights(self.run(safe))
        self._runtime.unsaved = set(weights)

    def _is_safe_to_open(self, element: Element) -> bool:
        """Whether it can be computed with no feed, and with no loop or call that may never end."""
        return not any(
            op.name in self.blocked
            or op.type in ("Placeholder", "NextIteration", "RefNextIteration")
            or compat.op_definition(op.type) is None
            or any(value.HasField("func") or value.list.func for value in op.node_def.attr.values())
            for op in checks.ancestors([element])
        )


def unsaved_message(names: Iterable[str]) -> str:
    """Say that a result needs these variables, which its checkpoint left out."""
    return (
        f"The checkpoint has no value for {saver.listing(sorted(names))}, which this result needs. "
        "Save it again with every variable, or give them values with scope.set_weights()."
    )


def _zeros(variable: Variable) -> np.ndarray:
    shape = [size or 0 for size in compat.static_shape(variable) or ()]
    dtype = variable.dtype.base_dtype
    return np.full(shape, b"" if dtype == tf.string else 0, dtype.as_numpy_dtype)


@contextlib.contextmanager
def _explaining_failure() -> Iterator[None]:
    """Turn TensorFlow's errors into ours, but for a bad argument, which `Function` explains."""
    try:
        yield
    except tf.errors.InvalidArgumentError:
        raise
    except tf.errors.OpError as error:
        raise ScopeError(f"The saved graph failed: {saver.first_line(error)}") from None
