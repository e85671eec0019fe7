"""Several workers that are called side by side."""

from __future__ import annotations

import os
import weakref
from typing import Any, Iterator, Sequence

import cloudpickle

from tfharness import errors
from tfharness.errors import ConfigError, HarnessError, WorkerError, check_integer
from tfharness.rollout.workers.process import ProcessWorker
from tfharness.rollout.workers.protocol import (
    Arguments,
    InlineWorker,
    Maker,
    Reply,
    Request,
    Worker,
)
from tfharness.rollout.workers.ray import RayWorker

MAX_WORKERS = 1024


class WorkerGroup:
    """One worker for each maker. They end on `close`, on garbage collection, or at exit.

    Args:
        makers: Each makes the object that one worker holds.
        workers: If 0, the objects live in this process. Otherwise each gets its own.
        ray: The address of a Ray cluster, to hold the objects in actors there.

    Raises:
        ConfigError: A maker can't be pickled, or Ray can't be reached.
    """

    def __init__(self, makers: Sequence[Maker], workers: int, ray: str | None = None) -> None:
        self._workers: list[Worker] = []
        self._warned: set[str] = set()
        self._parent = os.getpid()
        self._finalizer = weakref.finalize(self, _close_all, self._workers, self._parent)
        self._workers.extend(_start(makers, workers, ray))

    def __len__(self) -> int:
        return len(self._workers)

    def get(self, name: str) -> Any:
        """Read an attribute that is the same in every worker."""
        return self._exchange([Request(name, None)] * len(self))[0]

    def call(self, name: str, calls: Sequence[Arguments] | None = None) -> list[Any]:
        """Call a method in every worker, and return the results in the workers' order.

        Args:
            name: The method's name.
            calls: The arguments for each worker. By default there are none.

        Raises:
            WorkerError: A worker died or raised an exception, which closes the group. Our own
                errors keep their class.
        """
        return self._exchange([Request(name, call) for call in calls or [((), {})] * len(self)])

    def close(self) -> None:
        """End the workers."""
        self._finalizer()

    def _exchange(self, requests: Sequence[Request]) -> list[Any]:
        if not self._finalizer.alive:
            raise WorkerError("The workers are closed. Make a new agent or pool.")
        if os.getpid() != self._parent:
            raise WorkerError("A forked child can't use its parent's workers. Make new ones in it.")
        try:
            for worker, request in zip(self._workers, requests):
                worker.send(request)
            return [self._unwrap(i, worker.receive()) for i, worker in enumerate(self._workers)]
        except BaseException:
            self.close()  # replies are still under way, and the environments are out of step
            raise

    def _unwrap(self, index: int, reply: Reply) -> Any:
        failure = reply.failure
        if failure:
            remote = WorkerError(f"Worker {index} raised an exception:\n{failure.traceback}")
            if failure.kind:
                raise getattr(errors, failure.kind, HarnessError)(failure.message) from remote
            raise remote
        for message in reply.warnings:
            if message not in self._warned:
                self._warned.add(message)
                errors.warn(message)
        return reply.value


def shares(items: int, workers: int) -> list[slice]:
    """Split `items` evenly and in order among workers. There are no more shares than items."""
    parts = min(max(check_integer("workers", workers, 0, MAX_WORKERS), 1), items)
    return [slice(items * i // parts, items * (i + 1) // parts) for i in range(parts)]


def _start(makers: Sequence[Maker], workers: int, ray: str | None) -> Iterator[Worker]:
    if not workers and not ray:
        return map(InlineWorker, makers)
    try:
        pickled = [cloudpickle.dumps(maker) for maker in makers]
    except Exception as error:
        raise ConfigError(
            f"Can't send the environment or the policy to workers: {error}. Open files, locks "
            "and sessions inside the function that makes it, or use workers=0."
        ) from None
    if ray:
        return (RayWorker(maker, ray) for maker in pickled)
    return map(ProcessWorker, pickled)


def _close_all(workers: list[Worker], parent: int) -> None:
    while workers and os.getpid() == parent:  # a forked child leaves them to its parent
        workers.pop().close()
