"""One graph and one session, with four stages: build, initialize, run, close."""

from __future__ import annotations

import contextlib
import functools
import threading
from typing import (
    TYPE_CHECKING,
    Any,
    Iterable,
    Iterator,
    Mapping,
    NamedTuple,
    Tuple,
    TypeVar,
    Union,
)

import numpy as np

from tfharness.errors import ConfigError, FeedError, ScopeError, check_integer
from tfharness.graph import checks, compat, patches, saver, scope_files
from tfharness.graph.compat import Graph, Operation, Session, Shape, Tensor, Variable, tf, v1
from tfharness.graph.function import Fetches, Function, Results
from tfharness.graph.initializers import seeded_feeds
from tfharness.graph.runtime import Runtime
from tfharness.system import seeding
from tfharness.system.files import PathLike

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

#: Values by tensor or by a tensor's name, as a dict or as pairs.
FeedValues = Union[Mapping[Tensor, object], Iterable[Tuple[Tensor, object]]]
_Scope = TypeVar("_Scope", bound="GraphScope")


class _Setter(NamedTuple):
    """The means to overwrite one variable after the graph is frozen."""

    placeholder: Tensor
    assignment: Operation
    convert: checks.Feed


class GraphScope:
    """Owns one TensorFlow graph and one session, and leaves the rest of the process as it is.

    Add ops inside `build()`, call `initialize()` once, run them, then `close()`. A `with` block
    closes the scope at its end.

    Args:
        seed: decides every initial weight and random op, the same on each TensorFlow.
        threads: how many threads work inside one op. More than one changes results in their last
            bits.

    Attributes:
        seed: as given.
        former_names: each layer's variable's name without its `variable_scope`, as files that
            earlier releases wrote have it.

    Raises:
        ConfigError: `seed` is negative, or `threads` is below 1.
    """

    _runtime_type = Runtime

    def __init__(self, seed: int = 0, *, threads: int = 1) -> None:
        self.seed = check_integer("seed", seed)
        self._threads = check_integer("threads", threads, 1)
        self._runtime = self._runtime_type()
        self.graph.seed = seeding.derive_seed(self.seed, "graph", "random ops")
        self._lock = threading.RLock()
        self.former_names: dict[str, str] = {}
        self._streams: dict[str, np.random.RandomState] = {}
        self._restored_streams: dict[str, Any] = {}
        self._setters: dict[str, _Setter] = {}
        self._weights: dict[str, Variable] = {}
        # What `run` has compiled, by the names of the inputs and of the outputs.
        self._functions: dict[tuple[tuple[str, ...], ...], Function] = {}

    def __enter__(self: _Scope) -> _Scope:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    @property
    def ready(self) -> bool:
        """True from `initialize()` until `close()`."""
        return self._runtime.ready

    @property
    def graph(self) -> Graph:
        """The `tf.Graph`. Raises `ScopeError` once the scope is closed."""
        self._runtime.require_open("use its graph")
        return self._runtime.graph

    @property
    def session(self) -> Session:
        """The `tf.compat.v1.Session`. Raises `ScopeError` unless the scope is `ready`."""
        self.require_ready("use the session")
        return self._runtime.session

    @property
    def variables(self) -> dict[str, Variable]:
        """Every variable, ours or not, under a name that is the same on each TensorFlow."""
        if self.ready:
            return dict(self._weights)
        named: dict[str, Variable] = {}
        for variable in self.graph.get_collection(v1.GraphKeys.GLOBAL_VARIABLES):
            name = compat.portable_name(variable)
            named[variable.op.name if name in named else name] = variable
        return named

    @contextlib.contextmanager
    def build(self) -> Iterator[GraphScope]:
        """Make the graph the default one, in this thread, for a `with` block. Blocks may nest.

        Yields:
            This scope.

        Raises:
            ScopeError: the scope is initialized or closed, or an op in the block was given a
                tensor from another graph.
        """
        with self._lock:
            self._runtime.require_unfrozen("build")
            with checks.explaining_foreign_tensors(), patches.building(self.graph):
                yield self

    def placeholder(
        self,
        name: str,
        shape: Shape | None,
        dtype: DTypeLike = np.float32,
        *,
        bounds: tuple[float, float] | None = None,
    ) -> Tensor:
        """Add an input to the graph.

        Args:
            name: what feeds and errors call it.
            shape: the size of each axis, with None for any size; None alone allows any shape.
            dtype: a NumPy or TensorFlow dtype.
            bounds: the lowest and the highest value that may be fed.

        Returns:
            The placeholder.

        Raises:
            ConfigError: `name` isn't a valid name.
            ScopeError: the scope is initialized or closed.
        """
        with self._naming(name):
            tensor = v1.placeholder(dtype, shape, name)
        if bounds is not None:
            self._runtime.bounds[tensor.name] = bounds
        return tensor

    def variable(
        self,
        name: str,
        value: ArrayLike,
        dtype: DTypeLike | None = None,
        *,
        trainable: bool = True,
        reference: bool = False,
    ) -> Variable:
        """Add a variable.

        Args:
            name: its exact name. No number is ever appended.
            value: its first value, which also gives its shape.
            dtype: by default that of `value`, except that floats become float32.
            trainable: whether optimizers may change it. Only floats are ever trainable.
            reference: make one of TF 1's reference variables, and not a resource variable.

        Returns:
            The variable.

        Raises:
            ConfigError: `name` isn't a valid name.
            ScopeError: the name is taken, or the scope is initialized or closed.
        """
        array = _first_value(value, dtype)
        is_float = array.dtype.kind == "f"
        with self._naming(name), compat.without_deprecation_notices():
            if name in self.variables:
                raise ScopeError(f"This scope has a variable {name!r} already. Use another name.")
            # A closing slash makes TensorFlow take the name as it is, and not number it.
            return v1.Variable(
                array, trainable and is_float, name=f"{name}/", use_resource=not reference
            )

    def scoped_variable(
        self, within: Any, name: str, value: ArrayLike, dtype: DTypeLike | None, trainable: bool
    ) -> Variable:
        """Add a layer's variable by `get_variable`, so that the variable scope `within` applies."""
        array = _first_value(value, dtype)
        whole = f"{within.name}/{name}" if within.name else name
        with self._naming(whole), compat.without_deprecation_notices():
            if whole in self.variables and not within.reuse:
                raise ScopeError(f"This scope has a variable {whole!r} already. Use another name.")
            self.former_names[whole] = name
            with v1.variable_scope(within, auxiliary_name_scope=False):
                regularizer = None if trainable else v1.no_regularizer
                return v1.get_variable(
                    name, None, array.dtype, array, regularizer, trainable, use_resource=True
                )

    def stream(self, name: str) -> np.random.RandomState:
        """Make a random stream that depends on the scope's seed and on `name` alone.

        `save` keeps where the latest stream of each name is, and `restore` puts it back there.
        """
        self._streams[name] = seeding.stream(self.seed, "graph", name)
        if name in self._restored_streams:
            seeding.set_stream_state(self._streams[name], self._restored_streams.pop(name))
        return self._streams[name]

    def function(self, inputs: Mapping[str, Tensor | str], outputs: Fetches) -> Function:
        """Make a subgraph into a plain function. This is the fast way to run it many times.

        It may be made before or after `initialize()`, and called only after.

        Args:
            inputs: for each keyword of the function, the tensor that it feeds, or its name.
            outputs: a tensor, a variable, an op or a tensor's name, or nested dicts, lists and
                tuples of them.

        Returns:
            A function from arrays, by keyword, to the structure of `outputs`. If a result is NaN,
            or is one number and infinite, it raises a `NonFiniteError` that names the op at fault.

        Raises:
            FeedError: `outputs` need a placeholder that isn't an input, or an input is a variable.
            ScopeError: a tensor isn't this scope's, or the scope is closed.
        """
        return Function(self._runtime, inputs, outputs)

    def initialize(self) -> None:
        """Give every variable its first value, and freeze the graph.

        Raises:
            FeedError: a variable's first value depends on a placeholder.
            ScopeError: the scope is initialized already, or closed.
        """
        if self.ready:
            raise ScopeError(
                "initialize() was called twice, which would wipe trained or restored weights. "
                "Call it once, then use set_weights()."
            )
        with self.build():
            weights = self.variables
            self._setters = {name: _setter(name, variable) for name, variable in weights.items()}
            everything = [*weights.values(), *v1.local_variables()]
            initializers = [v1.variables_initializer(everything), v1.tables_initializer()]
            checks.require_fed(initializers, [])
            self._runtime.start(self._threads)
            self._runtime.session.run(
                initializers,
                seeded_feeds(weights, functools.partial(seeding.stream, self.seed, "graph")),
            )
            self._weights = weights
            self._runtime.ready = True

    def run(self, fetches: Fetches, feed: FeedValues = ()) -> Results:
        """Compute `fetches`, as `session.run` does, after checking the feed.

        Args:
            fetches: a tensor, a variable, an op or a tensor's name, or nested dicts, lists and
                tuples of them.
            feed: values by tensor or by a tensor's name, as a dict or as pairs.

        Returns:
            The structure of `fetches`, with an array for each tensor and None for each op.

        Raises:
            FeedError: a needed placeholder isn't fed, a variable is, or a value has the wrong
                shape, dtype or range.
            ScopeError: a tensor isn't this scope's, or the scope isn't `ready`.
        """
        pairs = list(feed.items() if isinstance(feed, Mapping) else feed or ())
        graph = self.graph
        inputs = [checks.feedable(graph, key) for key, _ in pairs]
        outputs = [checks.own_element(graph, item) for item in tf.nest.flatten(fetches)]
        self.require_ready(f"run {', '.join(map(checks.label, outputs[:3]))}")
        names = compat.names(inputs)
        if len(set(names)) < len(names):
            raise FeedError(f"The feed has one tensor twice among {names}. Feed it once.")
        key = (tuple(names), tuple(compat.names(outputs)))
        if key not in self._functions:
            self._functions[key] = Function(
                self._runtime, dict(zip(names, inputs)), outputs, check_results=False
            )
        results = self._functions[key](**{name: value for name, (_, value) in zip(names, pairs)})
        return tf.nest.pack_sequence_as(fetches, results)

    def get_weights(self, names: Iterable[str] | None = None) -> dict[str, np.ndarray]:
        """Read variables.

        Args:
            names: keys of `variables`; by default, all.

        Returns:
            A copy of each value, by name.

        Raises:
            FeedError: there is no variable of that name.
            ScopeError: the scope isn't `ready`.
        """
        self.require_ready("read weights")
        names = list(self._weights if names is None else names)
        values = self.run([self._weights[self._known(name)] for name in names])
        return {name: np.array(value) for name, value in zip(names, values)}

    def set_weights(self, weights: Mapping[str, ArrayLike]) -> None:
        """Overwrite some or all variables. After an error, none has changed.

        A result that another thread computes meanwhile has all of the new values, or none.

        Args:
            weights: new values, by the keys of `variables`.

        Raises:
            FeedError: a name is unknown, or a value has the wrong shape or dtype.
            ScopeError: the scope isn't `ready`.
        """
        self.require_ready("set weights")
        assignments = []
        feed = []
        for name, value in weights.items():
            setter = self._setters[self._known(name)]
            assignments.append(setter.assignment)
            # A variable may adopt the buffer that it is fed, so it gets its own copy.
            feed.append((setter.placeholder, setter.convert(value).copy()))
        with self._runtime.writing():
            self.run(assignments, feed)

    def save(self, path: PathLike, *, extra: object = None) -> None:
        """Write every variable, optimizers' too, and where the streams are, whole or not at all.

        Args:
            path: the file to write. It may replace only one that this method wrote.
            extra: your own state: arrays, numbers and text, in dicts, lists and tuples. `restore`
                gives it back as its report's `state`.

        Raises:
            CheckpointError: `extra` holds anything else.
            FileError: the file can't be written, or must be kept.
        """
        streams = {name: seeding.get_stream_state(rng) for name, rng in self._streams.items()}
        scope_files.write(path, self.get_weights(), {**self._restored_streams, **streams}, extra)

    def restore(
        self, path: PathLike, *, partial: bool = False, rename: Mapping[str, str] | None = None
    ) -> saver.RestoreReport:
        """Set the variables from a checkpoint, by name. After an error, none has changed.

        Saved variables that the scope lacks get a warning, unless they are an optimizer's. The one
        kernel of a v1 `LSTMCell` is turned into the weights of an `LSTMCell` of ours.

        Args:
            path: what `save` wrote, or an agent's or a policy's file; a `Saver` checkpoint's
                prefix, one of its files or its folder; or a TF 1 SavedModel.
            partial: restore the variables that fit, and say nothing of the rest.
            rename: for each start of a saved name, the start that it has in this scope.

        Returns:
            The names that were `restored`, those `missing`, `extra` or `mismatched` in shape, and
            the `state` that `save` was given as `extra`.

        Raises:
            CheckpointError: the files can't be read, nothing fits or, without `partial`, a variable
                is missing from them or has another shape. The message lists each difference.
            ScopeError: the scope isn't `ready`.
        """
        self.require_ready("restore a checkpoint")
        saved = scope_files.read(path, self._weights, self.former_names, partial, rename or {})
        self.set_weights(saved.values)
        self._restored_streams = saved.streams
        for name in self._streams.keys() & self._restored_streams.keys():
            seeding.set_stream_state(self._streams[name], self._restored_streams.pop(name))
        return saved.report

    def close(self) -> None:
        """Free the session and the graph. Closing again does nothing."""
        with self._lock:
            self._runtime.close()
            self._weights = {}
            self._setters = {}
            self._functions = {}

    def require_ready(self, action: str) -> None:
        """Raise a `ScopeError` that names `action`, unless the scope is `ready`."""
        self._runtime.require_ready(action)

    @contextlib.contextmanager
    def _naming(self, name: str) -> Iterator[None]:
        """Build outside any name scope or control dependency that the caller is in."""
        self._runtime.require_unfrozen(f"add {name!r}")
        with self.build(), self.graph.name_scope(None), self.graph.control_dependencies(None):
            try:
                with self.graph.name_scope(f"{name}/"):
                    pass
            except ValueError:
                raise ConfigError(
                    f"{name!r} isn't a valid name: use letters, digits, _ and /."
                ) from None
            yield

    def _known(self, name: str) -> str:
        portable = compat.without_cell_level(name)
        if name not in self._weights and portable in self._weights:
            return portable
        if name not in self._weights:
            some = ", ".join(list(self._weights)[:8])
            raise FeedError(f"This scope has no variable {name!r}. Its variables include: {some}.")
        return name


def _first_value(value: ArrayLike, dtype: DTypeLike | None) -> np.ndarray:
    array = np.asarray(value, dtype)
    return array.astype(np.float32) if dtype is None and array.dtype.kind == "f" else array


def _setter(name: str, variable: Variable) -> _Setter:
    value = v1.placeholder(variable.dtype.base_dtype, variable.shape, f"{name}/new_value")
    return _Setter(value, v1.assign(variable, value).op, checks.Feed(value, name=name))
