"""What every config is made of: settings that are checked when it is made."""

from __future__ import annotations

import dataclasses
import difflib
import functools
from typing import Any, Callable, Mapping, Sequence, TypeVar

from tfharness.errors import ConfigError, check_integer, check_number, check_positive
from tfharness.schedules import check_scheduled

ACTIVATIONS = ("relu", "tanh", "elu", "sigmoid", "softplus", "leaky_relu")
MAX_LAYER_SIZE = 16_384
MAX_SEQ_LEN = 1024

_Check = Callable[[str, Any], Any]
_Config = TypeVar("_Config", bound="Config")


def setting(default: Any, check: _Check) -> Any:
    """Returns a field with this default, whose values go through `check`."""
    return dataclasses.field(default=default, metadata={"check": check})


def integer(low: int, high: float = float("inf")) -> _Check:
    """Returns the check for a whole number in a range."""
    return functools.partial(check_integer, low=low, high=high)


def optional(check: _Check) -> _Check:
    """Returns `check`, but with None allowed."""
    return lambda name, value: None if value is None else check(name, value)


def each(check: _Check) -> _Check:
    """Returns the check for a list of such values."""

    def check_each(name: str, values: Any) -> tuple[Any, ...]:
        if isinstance(values, str) or not hasattr(values, "__iter__"):
            raise ConfigError(f"{name} must be a list, not {values!r}.")
        return tuple(check(f"Each of {name}", value) for value in values)

    return check_each


def scheduled(check: Callable[..., Any], *bounds: float) -> _Check:
    """Returns the check for such a value, or a `Schedule` of them."""
    return lambda name, value: check_scheduled(name, value, check, *bounds)


def one_of(*allowed: Any) -> _Check:
    """Returns the check for one of these values."""

    def check(name: str, value: Any) -> Any:
        if value not in allowed:
            raise ConfigError(
                f"{name} must be one of {', '.join(map(str, allowed))}, not {value!r}."
            )
        return allowed[allowed.index(value)]

    return check


flag = one_of(False, True)
fraction = functools.partial(check_number, low=0, high=1)
not_negative = functools.partial(check_number, low=0)
sizes = each(integer(1, MAX_LAYER_SIZE))


@dataclasses.dataclass(frozen=True)
class Config:
    """Frozen settings. Making one with a bad value raises a `ConfigError` that names it."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = field.metadata["check"](field.name, getattr(self, field.name))
            object.__setattr__(self, field.name, value)

    def replace(self: _Config, **changes: Any) -> _Config:
        """Returns a copy with some settings changed.

        Args:
            **changes: New values, by name. A schedule may be given as its points.

        Raises:
            ConfigError: A name is unknown, or a value can't be used.
        """
        known = [field.name for field in dataclasses.fields(self)]
        for name in changes:
            if name not in known:
                close = difflib.get_close_matches(name, known) or known
                raise ConfigError(
                    f"There is no setting {name!r}. Did you mean: {', '.join(close)}?"
                )
        return dataclasses.replace(self, **changes)

    def to_dict(self) -> Mapping[str, Any]:
        """Returns the settings as plain data, from which the class can be made again."""
        return dataclasses.asdict(self)


@dataclasses.dataclass(frozen=True)
class PolicyConfig(Config):
    """The settings that every trainable policy has.

    Attributes:
        hidden_sizes: The widths of the hidden layers, in the actor and in each critic.
        activation: The hidden layers' activation: relu, tanh, elu, sigmoid, softplus or leaky_relu.
        obs_clip: Normalized observations are clipped to this many standard deviations, or
            not at all if it is None.
        obs_min_std: If None, each observation feature is divided by its own spread, so its
            unit doesn't matter. A number is a floor on that divisor, in the feature's unit.
        unnormalized_keys: The keys of a Dict observation that reach the network as they are.
    """

    hidden_sizes: Sequence[int] = setting((64, 64), sizes)
    activation: str = setting("tanh", one_of(*ACTIVATIONS))
    obs_clip: float | None = setting(10.0, optional(check_positive))
    obs_min_std: float | None = setting(None, optional(check_positive))
    unnormalized_keys: Sequence[str] = setting((), each(lambda name, key: key))
