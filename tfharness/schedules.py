"""Settings that change as training goes on."""

from __future__ import annotations

import dataclasses
from typing import Callable, Mapping, Sequence, Union

import numpy as np

from tfharness.errors import ConfigError, check_number


@dataclasses.dataclass(frozen=True)
class Schedule:
    """A setting that changes with the step, along straight lines between points.

    It is level before the first point and after the last. Steps count from the very start of
    training, so a run doesn't depend on where it will stop.

    Attributes:
        points: `(step, value)` pairs, with rising steps.

    Raises:
        ConfigError: There are no points, one isn't finite, or the steps don't rise.
    """

    points: Sequence[tuple[float, float]]

    def __post_init__(self) -> None:
        try:
            points = tuple((float(step), float(value)) for step, value in self.points)
        except (TypeError, ValueError):
            raise ConfigError(f"A schedule is (step, value) pairs, not {self.points!r}.") from None
        rising = all(earlier[0] < later[0] for earlier, later in zip(points, points[1:]))
        if not (points and rising and np.isfinite(points).all()):
            raise ConfigError(f"A schedule needs finite points with rising steps, not {points}.")
        object.__setattr__(self, "points", points)

    @classmethod
    def linear(cls, start: float, end: float, steps: float) -> Schedule:
        """Returns a schedule that goes from `start` to `end` in the first `steps`, and stays."""
        return cls([(0, start), (steps, end)])

    def __call__(self, step: float) -> float:
        """Returns the value at `step`."""
        for (start, first), (end, last) in zip(self.points, self.points[1:]):
            if step < end:
                return float(first + (last - first) / (end - start) * max(step - start, 0))
        return self.points[-1][1]


Scheduled = Union[float, Schedule]


def value_at(setting: Scheduled, step: float) -> float:
    """Returns the value at `step` of a setting that may be a schedule."""
    return setting(step) if isinstance(setting, Schedule) else float(setting)


def check_scheduled(
    name: str, setting: object, check: Callable[..., float] = check_number, *bounds: float
) -> Scheduled:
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
