"""What passes between a worker and its parent, and the two ends that speak it."""

from __future__ import annotations

import abc
import traceback
import warnings
from typing import Any, Callable, Mapping, NamedTuple, Sequence, Tuple

import cloudpickle

from tfharness.errors import HarnessError, HarnessWarning
from tfharness.system.quiet import silenced

#: A call's positional and keyword arguments.
Arguments = Tuple[Sequence[object], Mapping[str, object]]
#: Makes the object that a worker holds. That object must have a `close` method.
Maker = Callable[[], Any]


class Request(NamedTuple):
    """Call the attribute `name` of a worker's object, or read it if there are no `arguments`."""

    name: str
    arguments: Arguments | None

    def perform(self, target: object) -> object:
        """Call or read the attribute of `target`."""
        attribute = getattr(target, self.name)
        if self.arguments is None:
            return attribute
        positional, keywords = self.arguments
        return attribute(*positional, **keywords)


class Failure(NamedTuple):
    """An exception as text, since the exception itself may not survive pickling.

    Attributes:
        kind: The name of its class if it is one of our errors, or else None.
        message: What it says.
        traceback: Where it was raised.
    """

    kind: str | None
    message: str
    traceback: str


class Reply(NamedTuple):
    """A request's value and the warnings that it gave, or its failure."""

    value: Any = None
    warnings: Sequence[str] = ()
    failure: Failure | None = None


class Host:
    """The worker's end. It makes its object on first use, and answers requests about it."""

    def __init__(self, pickled_maker: bytes) -> None:
        self._pickled_maker = pickled_maker
        self._object: Any = None

    def answer(self, request: Request) -> Reply:
        """Perform the request. An exception becomes the reply's failure."""
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", HarnessWarning)
                if self._object is None:
                    with silenced():  # the parent has already shown what its imports print
                        make = cloudpickle.loads(self._pickled_maker)
                    self._object = make()
                value = request.perform(self._object)
            return Reply(value, [str(warning.message) for warning in caught])
        except (Exception, SystemExit) as error:
            kind = type(error).__name__ if isinstance(error, HarnessError) else None
            return Reply(failure=Failure(kind, str(error), traceback.format_exc()))

    def answer_pickled(self, request: bytes) -> bytes:
        """Do the same in bytes. Arrays that Ray carries as they are become read-only."""
        return cloudpickle.dumps(self.answer(cloudpickle.loads(request)))

    def close(self) -> None:
        """Close the object, if it was made."""
        if self._object is not None:
            self._object.close()


class Worker(abc.ABC):
    """The parent's end. Every `send` is followed by one `receive`."""

    @abc.abstractmethod
    def send(self, request: Request) -> None:
        """Start a request without waiting for it."""

    @abc.abstractmethod
    def receive(self) -> Reply:
        """Wait for the reply to the last request."""

    @abc.abstractmethod
    def close(self) -> None:
        """End the worker, even if it is busy."""

    @classmethod
    def first_ready(cls, workers: Sequence[Any]) -> int:
        """Return which of these busy workers, all of this class, to receive from next."""
        return 0

    def take_core_of(self, other: Any) -> None:  # noqa: B027 - most workers have no core to choose
        """Move to the core that another worker of this class last ran on."""


class InlineWorker(Worker):
    """A worker in this process. Exceptions and warnings pass straight through."""

    def __init__(self, maker: Maker) -> None:
        self._object = maker()

    def send(self, request: Request) -> None:
        """Keep the request for `receive` to perform."""
        self._request = request

    def receive(self) -> Reply:
        """Perform the last request."""
        return Reply(self._request.perform(self._object))

    def close(self) -> None:
        """Close the object."""
        self._object.close()
