"""Objects that live in other processes, and are called side by side."""

from __future__ import annotations

import abc
import traceback
import warnings
import weakref
from typing import Any, Callable, Mapping, NamedTuple, Sequence, Tuple

import cloudpickle

from tfharness import errors
from tfharness.errors import ConfigError, HarnessError, WorkerError, check_integer
from tfharness.system.quiet import silenced

MAX_WORKERS = 1024
Arguments = Tuple[Sequence[Any], Mapping[str, Any]]


class Request(NamedTuple):
    """Call the attribute `name`, or just read it if there are no `arguments`."""

    name: str
    arguments: Arguments | None


class Reply(NamedTuple):
    value: Any = None
    warnings: Sequence[str] = ()
    #: The class name of our error, or "" for anyone else's; its message; its traceback.
    failure: tuple[str, str, str] | None = None


class Host:
    """The far end of a worker: makes its object on first use, and answers requests about it."""

    def __init__(self, pickled_maker: bytes) -> None:
        self._pickled_maker = pickled_maker
        self._object: Any = None

    def answer(self, request: Request) -> Reply:
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", errors.HarnessWarning)
                if self._object is None:
                    with silenced():  # what its imports print, the parent has printed already
                        make = cloudpickle.loads(self._pickled_maker)
                    self._object = make()
                value = _perform(self._object, request)
            return Reply(value, [str(warning.message) for warning in caught])
        except (Exception, SystemExit) as error:
            kind = type(error).__name__ if isinstance(error, HarnessError) else ""
            return Reply(failure=(kind, str(error), traceback.format_exc()))

    def close(self) -> None:
        if self._object is not None:
            self._object.close()


class Worker(abc.ABC):
    """The near end. Every `send` is followed by one `receive`."""

    @abc.abstractmethod
    def send(self, request: Request) -> None: ...

    @abc.abstractmethod
    def receive(self) -> Reply: ...

    @abc.abstractmethod
    def close(self) -> None: ...


class InlineWorker(Worker):
    """No process at all: exceptions and warnings pass straight through."""

    def __init__(self, maker: Callable[[], Any]) -> None:
        self._object = maker()

    def send(self, request: Request) -> None:
        self._request = request

    def receive(self) -> Reply:
        return Reply(_perform(self._object, self._request))

    def close(self) -> None:
        self._object.close()


class WorkerGroup:
    """One worker per maker: inline if `workers` is 0, or else processes, or Ray actors.

    The workers end on `close`, when the group is collected, or when the program exits.
    """

    def __init__(
        self, makers: Sequence[Callable[[], Any]], workers: int, ray: str | None = None
    ) -> None:
        self._workers: list[Worker] = []
        self._warned: set[str] = set()
        self._finalizer = weakref.finalize(self, _close_all, self._workers)
        if not workers and not ray:
            self._workers += map(InlineWorker, makers)
            return
        try:
            pickled = [cloudpickle.dumps(maker) for maker in makers]
        except Exception as error:
            raise ConfigError(
                f"Can't send the environment or the policy to workers: {error}. Open files, locks "
                "and sessions inside the function that makes it, or use workers=0."
            ) from None
        if ray:
            from tfharness.rollout.workers.ray import RayWorker

            self._workers += (RayWorker(maker, ray) for maker in pickled)
        else:
            from tfharness.rollout.workers.process import ProcessWorker

            self._workers += map(ProcessWorker, pickled)

    def __len__(self) -> int:
        return len(self._workers)

    def get(self, name: str) -> Any:
        """An attribute that is the same in every worker."""
        return self._exchange([Request(name, None)] * len(self))[0]

    def call(self, name: str, calls: Sequence[Arguments] | None = None) -> list[Any]:
        """Each worker's result, in the workers' order and never in order of arrival."""
        return self._exchange([Request(name, call) for call in calls or [((), {})] * len(self)])

    def close(self) -> None:
        self._finalizer()

    def _exchange(self, requests: Sequence[Request]) -> list[Any]:
        if not self._finalizer.alive:
            raise WorkerError("The workers are closed. Make a new agent or pool.")
        try:
            for worker, request in zip(self._workers, requests):
                worker.send(request)
            return [self._unwrap(i, worker.receive()) for i, worker in enumerate(self._workers)]
        except BaseException:
            self.close()  # replies are still under way, and the environments are out of step
            raise

    def _unwrap(self, index: int, reply: Reply) -> Any:
        if reply.failure:
            kind, message, trace = reply.failure
            remote = WorkerError(f"Worker {index} raised an exception:\n{trace}")
            if kind:
                raise getattr(errors, kind, HarnessError)(message) from remote
            raise remote
        for message in reply.warnings:
            if message not in self._warned:
                self._warned.add(message)
                errors.warn(message)
        return reply.value


def shares(items: int, workers: int) -> list[slice]:
    """Split `items` evenly and in order. There are no more shares than items."""
    parts = min(max(check_integer("workers", workers, 0, MAX_WORKERS), 1), items)
    return [slice(items * i // parts, items * (i + 1) // parts) for i in range(parts)]


def _perform(target: Any, request: Request) -> Any:
    attribute = getattr(target, request.name)
    if request.arguments is None:
        return attribute
    return attribute(*request.arguments[0], **request.arguments[1])


def _close_all(workers: list[Worker]) -> None:
    while workers:
        workers.pop().close()
