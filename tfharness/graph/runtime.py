"""The graph and the session that a scope shares with its functions."""

from __future__ import annotations

from typing import Sequence

from tfharness.errors import ScopeError
from tfharness.graph import checks, compat
from tfharness.graph.compat import Element, Graph, Operation, Runner, Session, Tensor, tf


class Runtime:
    """A graph, its session, and which stage of their life they are in.

    Attributes:
        graph: None once closed.
        session: None until started, and once closed.
        ready: whether the variables have their first values and the session is open.
        bounds: the range that each bounded placeholder accepts, by the tensor's name.
    """

    def __init__(self) -> None:
        self.graph: Graph = tf.Graph()
        self.session: Session = None
        self.ready = False
        self.bounds: dict[str, tuple[float, float]] = {}

    def start(self, threads: int) -> None:
        """Freeze the graph and open its session."""
        compat.freeze(self.graph)
        self.session = compat.open_session(self.graph, threads)

    def close(self) -> None:
        """Free the session and the graph. Closing again does nothing."""
        self.ready = False
        if self.session is not None:
            self.session.close()
        if self.graph is not None:
            compat.forget_in_keras(self.graph)
        self.graph = None
        self.session = None

    def make_callable(
        self, feeds: Sequence[Tensor], fetches: Sequence[Tensor], targets: Sequence[Operation]
    ) -> Runner:
        """Prepare to run a subgraph in the session."""
        return compat.make_callable(self.session, feeds, fetches, targets)

    def require_computable(self, outputs: Sequence[Element], fed: Sequence[Tensor]) -> None:
        """Raise unless the tensors in `fed` are enough to compute `outputs`."""
        checks.require_fed(outputs, fed)

    def require_open(self, action: str) -> None:
        """Raise a `ScopeError` that names `action`, if closed."""
        if self.graph is None:
            raise ScopeError(
                f"Can't {action}: the scope is closed. Do this before close(), or inside the "
                "`with` block, or make a new scope."
            )

    def require_unfrozen(self, action: str) -> None:
        """Raise a `ScopeError` that names `action`, unless ops can still be added."""
        self.require_open(action)
        if self.graph.finalized:
            raise ScopeError(
                f"Can't {action} after initialize(), which freezes the graph. Move this into "
                "`with scope.build():`, before scope.initialize()."
            )

    def require_ready(self, action: str) -> None:
        """Raise a `ScopeError` that names `action`, unless the graph can be run."""
        self.require_open(action)
        if not self.ready:
            raise ScopeError(
                f"Can't {action} before the scope is initialized. Call scope.initialize() "
                "once, after the last build() block."
            )
