"""The values that TensorFlow's messages took under the Protocol Buffers of TF 1's day."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np
import wrapt

from tfharness.tf1.probe.hooks import wrap


def put_back(v1: Any) -> None:
    """Take `device_count={"GPU": False}`, and an array of one number as a summary's value."""

    @wrap(v1.ConfigProto, "__init__")
    def _config(init: Callable[..., None], config: object, **fields: Any) -> None:
        if isinstance(fields.get("device_count"), dict):
            counts = fields["device_count"].items()
            fields["device_count"] = {kind: int(n) if type(n) is bool else n for kind, n in counts}
        init(config, **fields)

    @wrap(v1.Summary.Value, "__init__")
    def _value(init: Callable[..., None], value: object, **fields: object) -> None:
        init(value, **_with_numbers(fields))

    @wrap(v1.Summary.Value, "__setattr__")
    def _set(assign: Callable[..., None], value: object, name: str, field: object) -> None:
        assign(value, name, _number(field))

    @wrap(v1.Summary, "__getattribute__")
    def _get(get: Callable[..., object], summary: object, name: str) -> object:
        return _Values(get(summary, name)) if name == "value" else get(summary, name)


class _Values(wrapt.ObjectProxy):
    """A summary's list of values, whose own class is compiled and can't be changed."""

    def add(self, **fields: object) -> object:
        return self.__wrapped__.add(**_with_numbers(fields))


def _with_numbers(fields: dict[str, object]) -> dict[str, object]:
    return {name: _number(field) for name, field in fields.items()}


def _number(field: object) -> object:
    return field.item() if isinstance(field, np.ndarray) and field.size == 1 else field
