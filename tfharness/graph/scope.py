"""One graph and one session, with an explicit life: build, initialize, run, close."""

from __future__ import annotations

import contextlib
import threading
from typing import Any, Iterable, Iterator, Mapping, Sequence

import numpy as np

from tfharness.errors import ConfigError, FeedError, ScopeError, check_integer
from tfharness.graph import checks, compat
from tfharness.graph.compat import Tensor, Variable, tf, v1
from tfharness.graph.function import Function
from tfharness.graph.initializers import seeded_feeds
from tfharness.system import seeding


class GraphScope:
    """Owns a graph and a session, and changes nothing else in the process.

    `seed` decides every initial weight. `threads` is the number of threads inside one op; more
    than one changes results in their last bits.
    """

    def __init__(self, seed: int = 0, *, threads: int = 1) -> None:
        self.seed = check_integer("seed", seed)
        self._threads = check_integer("threads", threads, 1)
        #: True from `initialize()` until `close()`.
        self.ready = False
        self._graph: Any = compat.Graph()
        self._session: Any = None
        self._lock = threading.RLock()
        self._bounds: dict[str, tuple[float, float]] = {}
        self._setters: dict[str, tuple[Tensor, Any, checks.Feed]] = {}
        self._weights: dict[str, Variable] = {}
        self._runs: dict[Any, Function] = {}

    def __enter__(self) -> GraphScope:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    @property
    def graph(self) -> Any:
        self._require_open("use its graph")
        return self._graph

    @property
    def session(self) -> Any:
        self.require_ready("use the session")
        return self._session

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
        """Make the graph the default one, in this thread, for the block. Blocks may nest."""
        with self._lock:
            self._require_unfrozen("build")
            try:
                with self._graph.as_default():
                    yield self
            except (TypeError, ValueError, RuntimeError) as error:
                ours = (
                    None if isinstance(error, ScopeError) else checks.explain_foreign_tensor(error)
                )
                if ours is None:
                    raise
                raise ours from None

    def placeholder(
        self,
        name: str,
        shape: Sequence[int | None] | None,
        dtype: Any = np.float32,
        *,
        bounds: tuple[float, float] | None = None,
    ) -> Tensor:
        """An input of the graph. A value outside `bounds`, ends included in them, is refused."""
        with self._naming(name):
            tensor = v1.placeholder(dtype, shape, name)
        if bounds is not None:
            self._bounds[tensor.name] = bounds
        return tensor

    def variable(
        self, name: str, value: Any, dtype: Any = None, *, trainable: bool = True
    ) -> Variable:
        """A variable called exactly `name`. Floats become float32 unless `dtype` is given."""
        value = np.asarray(value, dtype)
        if dtype is None and value.dtype.kind == "f":
            value = value.astype(np.float32)
        with self._naming(name), compat.without_deprecation_notices():
            if name in self.variables:
                raise ScopeError(f"This scope has a variable {name!r} already. Use another name.")
            # A closing slash makes TensorFlow take the name as it is, and not number it.
            return v1.Variable(
                value, trainable and value.dtype.kind == "f", name=f"{name}/", use_resource=True
            )

    def stream(self, name: str) -> np.random.RandomState:
        """A fresh random stream that depends on the seed and on `name` alone."""
        return seeding.stream(self.seed, "graph", name)

    def function(self, inputs: Mapping[str, Tensor], outputs: Any) -> Function:
        """Compile `outputs` (a tensor, an op, or nested dicts, lists and tuples of them)."""
        return Function(self, inputs, outputs)

    def initialize(self) -> None:
        """Give every variable its first value, and freeze the graph."""
        if self.ready:
            raise ScopeError(
                "initialize() was called twice, which would wipe trained or restored weights. "
                "Call it once, then use set_weights()."
            )
        with self.build():
            weights = self.variables
            for name, variable in weights.items():
                shape, dtype = variable.shape, variable.dtype.base_dtype
                value = v1.placeholder(dtype, shape, f"{name}/new_value")
                self._setters[name] = (
                    value,
                    v1.assign(variable, value).op,
                    checks.Feed(value, name=name),
                )
            everything = [*weights.values(), *v1.local_variables()]
            first_values = [v1.variables_initializer(everything), v1.tables_initializer()]
            checks.require_fed(first_values, [])
            self._graph.finalize()
            self._session = compat.open_session(self._graph, self._threads)
            self._session.run(first_values, seeded_feeds(weights, self.stream))
            self._weights, self.ready = weights, True

    def run(self, fetches: Any, feed: Mapping[Any, Any] | Iterable[tuple[Any, Any]] = ()) -> Any:
        """`session.run` with checks. `feed` is a dict or pairs, keyed by tensor or by name."""
        pairs = list(feed.items() if isinstance(feed, Mapping) else feed or ())
        graph = self.graph
        inputs = [checks.feedable(graph, key) for key, _ in pairs]
        outputs = [checks.own_element(graph, item) for item in tf.nest.flatten(fetches)]
        self.require_ready(f"run {', '.join(map(checks.label, outputs[:3]))}")
        key = tuple(compat.names(inputs)), tuple(compat.names(outputs))
        if len(set(key[0])) < len(inputs):
            raise FeedError(f"The feed has one tensor twice among {list(key[0])}. Feed it once.")
        if key not in self._runs:
            self._runs[key] = self.function(dict(zip(key[0], inputs)), outputs)
        results = self._runs[key](**{name: value for name, (_, value) in zip(key[0], pairs)})
        return tf.nest.pack_sequence_as(fetches, results)

    def get_weights(self, names: Iterable[str] | None = None) -> dict[str, np.ndarray]:
        """Copies of all variables, or of those in `names`."""
        self.require_ready("read weights")
        names = list(self._weights if names is None else names)
        values = self.run([self._weights[self._known(name)] for name in names])
        return {name: np.array(value) for name, value in zip(names, values)}

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """Overwrite some or all variables. If any name or shape is wrong, none changes."""
        self.require_ready("set weights")
        assignments, feed = [], []
        for name, value in weights.items():
            placeholder, assignment, convert = self._setters[self._known(name)]
            assignments.append(assignment)
            # A variable may adopt the buffer that it is fed, so it gets its own copy.
            feed.append((placeholder, convert(value).copy()))
        self.run(assignments, feed)

    def close(self) -> None:
        """Free the session and the graph. Closing again does nothing."""
        with self._lock:
            self.ready = False
            if self._session is not None:
                self._session.close()
            if self._graph is not None:
                compat.forget_in_keras(self._graph)
            self._graph = self._session = None
            self._weights, self._setters, self._runs = {}, {}, {}

    def feed_for(self, tensor: Tensor) -> checks.Feed:
        return checks.Feed(tensor, self._bounds.get(tensor.name))

    def require_ready(self, action: str) -> None:
        self._require_open(action)
        if not self.ready:
            raise ScopeError(
                f"Can't {action} before the scope is initialized. Call scope.initialize() "
                "once, after the last build() block."
            )

    def _require_open(self, action: str) -> None:
        if self._graph is None:
            raise ScopeError(
                f"Can't {action}: the scope is closed. Do this before close(), or inside the "
                "`with` block, or make a new scope."
            )

    def _require_unfrozen(self, action: str) -> None:
        self._require_open(action)
        if self._graph.finalized:
            raise ScopeError(
                f"Can't {action} after initialize(), which freezes the graph. Move this into "
                "`with scope.build():`, before scope.initialize()."
            )

    @contextlib.contextmanager
    def _naming(self, name: str) -> Iterator[None]:
        """Build outside any name scope or control dependency that the caller is in."""
        self._require_unfrozen(f"add {name!r}")
        with self.build(), self._graph.name_scope(None), self._graph.control_dependencies(None):
            try:
                with self._graph.name_scope(f"{name}/"):
                    pass
            except ValueError:
                raise ConfigError(
                    f"{name!r} isn't a valid name: use letters, digits, _ and /."
                ) from None
            yield

    def _known(self, name: str) -> str:
        if name not in self._weights:
            some = ", ".join(list(self._weights)[:8])
            raise FeedError(f"This scope has no variable {name!r}. Its variables include: {some}.")
        return name
