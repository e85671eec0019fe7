"""The graph and the session that a scope shares with its functions."""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
import weakref
from typing import Iterator, Sequence

from tfharness.errors import ScopeError
from tfharness.graph import checks, compat, patches, sessions
from tfharness.graph.compat import Element, Graph, Operation, Runner, Session, Tensor, tf

_started: weakref.WeakSet[Runtime] = weakref.WeakSet()


class Runtime:
    """A graph, its session, and which stage of their life they are in.

    Attributes:
        graph: None once closed.
        session: None until started, and once closed.
        ready: whether the variables have their first values and the session is open.
        bounds: the range that each bounded placeholder accepts, by the tensor's name.
        version: counts up before and after each `writing` block, so it is odd inside one.
        write_lock: is held in such a block.
    """

    def __init__(self) -> None:
        self.graph: Graph = tf.Graph()
        self.session: Session = None
        self.ready = False
        self.bounds: dict[str, tuple[float, float]] = {}
        self._patches = contextlib.ExitStack()
        self._callables: weakref.WeakSet[Runner] = weakref.WeakSet()
        self._inherited = False
        self.version = 0
        self.write_lock = threading.RLock()

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """A block that sets variables. A function that overlaps with it runs again."""
        with self.write_lock:
            self.version += 1
            try:
                yield
            finally:
                self.version += 1

    def start(self, threads: int) -> None:
        """Freeze the graph and open its session."""
        compat.freeze(self.graph)
        self.session = sessions.open_session(self.graph, threads)
        self._patches = patches.running()
        _started.add(self)

    def close(self) -> None:
        """Free the session and the graph. Closing again does nothing."""
        self.ready = False
        self._patches.close()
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
        run = compat.make_callable(self.session, feeds, fetches, targets)
        self._callables.add(run)
        return run

    def abandon(self) -> None:
        """Give up the session in a forked child, without closing it.

        The child has none of TensorFlow's threads, so freeing the session would wait for them for
        ever. One more reference keeps Python from doing that, even at exit.
        """
        if self.session is not None:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object([self.session, *self._callables]))
            self.session = None
            self.ready = False
            self._inherited = True

    def require_computable(self, outputs: Sequence[Element], fed: Sequence[Tensor]) -> None:
        """Raise unless the tensors in `fed` are enough to compute `outputs`."""
        checks.require_fed(outputs, fed)

    def require_open(self, action: str) -> None:
        """Raise a `ScopeError` that names `action`, if closed."""
        if self._inherited:
            raise ScopeError(
                f"Can't {action}: the scope was initialized before this process was forked, and "
                'TensorFlow doesn\'t survive a fork. Start processes with "spawn".'
            )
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


def _abandon_all() -> None:
    for runtime in list(_started):
        runtime.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_all)
