"""A worker as a Ray actor, which is replaced if it or its node is lost."""

from __future__ import annotations

import contextlib
import logging
import os
from types import ModuleType

import cloudpickle

from tfharness.errors import ConfigError, WorkerError, warn
from tfharness.rollout.workers.protocol import Host, Reply, Request, Worker
from tfharness.system.signals import handlers_kept

#: How long an actor may wait for a node with a free CPU.
PLACEMENT_SECONDS = 300.0
_MAX_REPLACEMENTS = 3  # in a row, for one request
#: How many requests pass between two snapshots of an actor's state.
SNAPSHOT_EVERY = 200
#: Calls whose results don't show where the environments are.
_QUESTIONS = ("get_state", "wrapper_statistics", "set_weights")


class RayWorker(Worker):
    """Starts an actor that holds what the pickled function makes.

    Workers are deterministic. So a new actor that is given the last snapshot, and the requests
    since then, is exactly where the lost one was. Its `take_over` checks that, and if not, starts
    new episodes.
    """

    def __init__(self, pickled_maker: bytes, address: str) -> None:
        self._ray = _connect(address)
        self._pickled_maker = pickled_maker
        self._journal: list[Request] = []
        self._has_state = True
        self._last_result: object = None
        self._start()

    def send(self, request: Request) -> None:
        """Start a request."""
        self._request = request
        self._pending = self._actor.answer_pickled.remote(cloudpickle.dumps(request))

    def receive(self) -> Reply:
        """Wait for the reply, replacing the actor as often as needed and allowed."""
        reply = self._wait()
        self._journal.append(self._request)
        if self._request.name not in _QUESTIONS:
            self._last_result = reply.value
        if self._has_state and len(self._journal) > SNAPSHOT_EVERY and not reply.failure:
            self.send(Request("get_state", ((), {})))
            snapshot = self._wait()
            self._has_state = not snapshot.failure
            if self._has_state:
                self._journal = [Request("set_state", ((snapshot.value,), {}))]
        return reply

    def close(self) -> None:
        """Give the actor a moment to close its environments, and then kill it."""
        if self._ray.is_initialized():
            with contextlib.suppress(self._ray.exceptions.RayError):
                self._ray.get(self._actor.close.remote(), timeout=3)
            self._ray.kill(self._actor)

    def _start(self) -> None:
        remote = self._ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(Host)
        self._actor = remote.remote(self._pickled_maker)
        self._placed = False

    def _wait(self) -> Reply:
        for attempt in range(_MAX_REPLACEMENTS + 1):
            with contextlib.suppress(*self._losses()):
                if attempt:
                    self._replace()
                return self._get(self._pending)
        raise WorkerError(
            f"A Ray actor was lost {_MAX_REPLACEMENTS + 1} times in a row. See Ray's logs. If "
            "memory ran out, use more nodes or fewer environments."
        )

    def _losses(self) -> list[type[Exception]]:
        """List Ray's ways of saying that an actor is gone, or that its reply went with its node."""
        errors = self._ray.exceptions
        return [errors.RayActorError, errors.OutOfMemoryError, errors.ObjectLostError]

    def _replace(self) -> None:
        warn("A Ray actor was lost. A new one takes over its environments.")
        self._ray.kill(self._actor)
        self._start()
        for request in (*self._journal, Request("take_over", ((self._last_result,), {}))):
            self._get(self._actor.answer_pickled.remote(cloudpickle.dumps(request)))
        self.send(self._request)

    def _get(self, pending: object) -> Reply:
        try:
            reply = self._ray.get(pending, timeout=None if self._placed else PLACEMENT_SECONDS)
        except self._ray.exceptions.GetTimeoutError:
            raise WorkerError(
                f"Ray found no free CPU for a worker in {PLACEMENT_SECONDS:.0f} s. Add a node, or "
                "use fewer workers."
            ) from None
        self._placed = True
        return cloudpickle.loads(reply)


def _connect(address: str) -> ModuleType:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "0")  # or it prints a notice
    try:
        import ray
    except ImportError:
        raise ConfigError(
            "Ray isn't installed. In the project's folder: pip install '.[ray]'"
        ) from None
    if not ray.is_initialized():
        own_cluster = {"include_dashboard": False} if address == "local" else {}
        try:
            with handlers_kept():  # Ray's handler of SIGTERM would exit without saving
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **own_cluster)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise ConfigError(f"Can't connect to Ray at {address!r}: {error}") from None
    return ray
