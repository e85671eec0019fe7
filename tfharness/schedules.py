"""Settings that change as training goes on."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable, Mapping, Sequence, Union

import numpy as np

from tfharness.errors import ConfigError, check_number


@dataclasses.dataclass(frozen=True)
class Schedule:
    """Straight lines between `(step, value)` points, and level beyond the first and the last.

    Steps count from the very start of training, so a run doesn't depend on where it will stop.
    """

    points: Sequence[tuple[float, float]]

    def __post_init__(self) -> None:
        try:
            points = tuple((float(step), float(value)) for step, value in self.points)
        except (TypeError, ValueError):
            raise ConfigError(f"A schedule is (step, value) pairs, not {self.points!r}.") from None
        if (
            not points
            or not np.isfinite(points).all()
            or (np.diff(points, axis=0)[:, 0] <= 0).any()
        ):
            raise ConfigError(f"A schedule needs finite points with rising steps, not {points}.")
        object.__setattr__(self, "points", points)

    @classmethod
    def linear(cls, start: float, end: float, steps: float) -> Schedule:
        return cls([(0, start), (steps, end)])

    def __call__(self, step: float) -> float:
        steps, values = zip(*self.points)
        return float(np.interp(step, steps, values))


Scheduled = Union[float, Schedule]


def value_at(setting: Scheduled, step: float) -> float:
    return setting(step) if isinstance(setting, Schedule) else float(setting)


def check_scheduled(
    name: str, setting: Any, check: Callable[..., Any] = check_number, *bounds: float
) -> Any:
    """A number or a `Schedule`, also from its points, with `check` applied to every value."""
    if isinstance(setting, Mapping):
        setting = setting.get("points", ())
    if isinstance(setting, (list, tuple)):
        setting = Schedule(setting)
    if not isinstance(setting, Schedule):
        return float(check(name, setting, *bounds))
    for _, value in setting.points:
        check(name, value, *bounds)
    return setting
