"""The classes of `tf.contrib.eager` that TF 2 has no direct successor for."""

from __future__ import annotations

from typing import Any

from tensorflow.compat import v1

__all__ = ["Checkpointable", "Iterator", "Saver", "get_optimizer_variables", "list_devices"]

Checkpointable = v1.train.Checkpoint.__mro__[1]


class Iterator:
    """Goes through a dataset eagerly."""

    def __init__(self, dataset: Any) -> None:
        self._elements = iter(dataset)

    def __iter__(self) -> Iterator:
        return self

    def __next__(self) -> Any:
        return next(self._elements)

    next = __next__

    def get_next(self, name: str | None = None) -> Any:
        """Give the next element, or raise `OutOfRangeError`."""
        return self._elements.get_next()


class Saver:
    """Saves variables by name, with no session."""

    def __init__(self, var_list: Any) -> None:
        self._saver = v1.train.Saver(var_list)

    def save(self, file_prefix: str, global_step: Any = None) -> str:
        """Write a checkpoint, and return its path."""
        return self._saver.save(None, file_prefix, global_step, write_meta_graph=False)

    def restore(self, file_prefix: str) -> None:
        """Read a checkpoint."""
        self._saver.restore(None, file_prefix)


def get_optimizer_variables(optimizer: Any) -> list[Any]:
    """List an optimizer's own variables."""
    return optimizer.variables()


def list_devices() -> list[str]:
    """List the devices' names."""
    return [device.name for device in v1.config.list_logical_devices()]
