"""Several workers that are called side by side."""

from __future__ import annotations

import contextlib
import os
import weakref
from typing import Any, Generator, Iterator, Sequence, TypeVar

import cloudpickle

from tfharness import errors
from tfharness.errors import ConfigError, HarnessError, WorkerError, check_integer
from tfharness.rollout.workers.pacing import Pacer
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

_Result = TypeVar("_Result")
#: Yields the argument of each call, is sent its result, and at last returns a result of its own.
Caller = Generator[Any, Any, _Result]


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

    def call_repeatedly(self, name: str, callers: Sequence[Caller[_Result]]) -> list[_Result]:
        """Call a method again and again in every worker, with none waiting for the others.

        Args:
            name: The name of a method that takes one argument.
            callers: A generator for each worker. It yields each call's argument, and is sent that
                call's result. They take turns in no fixed order, so they must share no state.

        Returns:
            What each generator returned, in the workers' order.

        Raises:
            WorkerError: As for `call`.
        """
        results: dict[int, _Result] = {}
        busy: list[int] = []
        pacer = Pacer(self._workers)

        def call_next(index: int, last_result: object) -> None:
            try:
                argument = callers[index].send(last_result)
            except StopIteration as finished:
                results[index] = finished.value
            else:
                self._workers[index].send(Request(name, ((argument,), {})))
                busy.append(index)

        with self._closing_on_failure():
            for index in range(len(self)):
                call_next(index, None)
            while busy:
                index = busy.pop(self._workers[0].first_ready([self._workers[i] for i in busy]))
                last_result = self._unwrap(index, self._workers[index].receive())
                pacer.note_reply(index)
                call_next(index, last_result)
        return [results[index] for index in range(len(self))]

    def close(self) -> None:
        """End the workers."""
        self._finalizer()

    def _exchange(self, requests: Sequence[Request]) -> list[Any]:
        with self._closing_on_failure():
            for worker, request in zip(self._workers, requests):
                worker.send(request)
            return [self._unwrap(i, worker.receive()) for i, worker in enumerate(self._workers)]

    @contextlib.contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        if not self._finalizer.alive:
            raise WorkerError("The workers are closed. Make a new agent or pool.")
        if os.getpid() != self._parent:
            raise WorkerError("A forked child can't use its parent's workers. Make new ones in it.")
        try:
            yield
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
