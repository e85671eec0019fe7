"""Every error and warning of ours. A message names the thing at fault and says what to do."""

from __future__ import annotations

import math
import numbers
import warnings
from typing import Any


class HarnessError(Exception):
    """The base of all our errors."""


class ConfigError(HarnessError, ValueError):
    """A setting or an argument has a value that can't be used."""


class ScopeError(HarnessError, RuntimeError):
    """A graph scope was used out of order, or with a tensor that isn't its own."""


class FeedError(HarnessError, ValueError):
    """A value fed to a graph is missing or has the wrong shape, dtype or range."""


class SpaceError(HarnessError, ValueError):
    """An observation or an action doesn't fit its space."""


class EnvError(HarnessError, RuntimeError):
    """An environment can't be made, or was used out of order."""


class FileError(HarnessError):
    """A file can't be read or written, or doesn't hold what it should."""


class CheckpointError(FileError):
    """A checkpoint or a run folder is damaged, in use, or not the one that is needed."""


class WorkerError(HarnessError, RuntimeError):
    """A worker process raised an exception or died."""


class NonFiniteError(HarnessError, ValueError):
    """NaN or infinity turned up where it would spoil a model."""


class HarnessWarning(UserWarning):
    """Something was assumed or skipped, and the work goes on."""


def warn(message: str) -> None:
    """Give a `HarnessWarning`."""
    warnings.warn(message, HarnessWarning, stacklevel=3)


def check_integer(name: str, value: object, low: int = 0, high: float = math.inf) -> int:
    """Return `value` as an int, or raise ConfigError unless it is one from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ConfigError(f"{name} must be a whole number, not {value!r}.")
    return int(check_number(name, value, low, high))


def check_number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> Any:
    """Return `value` unchanged, or raise ConfigError unless it is finite and within the bounds."""
    if not isinstance(value, numbers.Real) or not _fits_a_float(value):
        raise ConfigError(f"{name} must be a finite number, not {value!r}.")
    if not low <= float(value) <= high:
        bounds = f"at least {low}" if high == math.inf else f"between {low} and {high}"
        raise ConfigError(f"{name} must be {bounds}, not {value!r}.")
    return value


def check_positive(name: str, value: object, high: float = math.inf) -> Any:
    """Return `value` unchanged, or raise ConfigError unless it is above 0 and at most `high`."""
    if check_number(name, value) <= 0:
        raise ConfigError(f"{name} must be above 0, not {value!r}.")
    return check_number(name, value, 0, high)


def _fits_a_float(value: numbers.Real) -> bool:
    try:
        return math.isfinite(value)
    except OverflowError:  # a whole number with hundreds of digits
        return False
