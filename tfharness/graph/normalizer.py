"""Running statistics that live in a graph."""

from __future__ import annotations

import threading
from typing import Any, Sequence

import numpy as np

from tfharness.errors import (
    ConfigError,
    FeedError,
    NonFiniteError,
    check_integer,
    check_number,
    check_positive,
)
from tfharness.graph.compat import Tensor, tf
from tfharness.graph.layers import Module
from tfharness.graph.scope import GraphScope


class Normalizer(Module):
    """Whitens `size` features by their running mean and standard deviation, kept in float64.

    `min_std` is a floor on the divisor, and `clip` bounds the result. `frozen`, a mask or a list
    of indices, names features that `update` leaves alone.
    """

    def __init__(
        self,
        scope: GraphScope,
        name: str,
        size: int,
        *,
        min_std: float = 1e-4,
        clip: float | None = None,
        frozen: Sequence[int] | np.ndarray = (),
    ) -> None:
        super().__init__(scope, name)
        self.size = check_integer(f"The size of {name!r}", size, 1)
        self.min_std = check_positive("min_std", min_std)
        self.clip = None if clip is None else check_positive("clip", clip)
        self.frozen = np.zeros(size, bool)
        try:
            self.frozen[list(frozen)] = True
        except IndexError:
            raise ConfigError(f"frozen must be a mask of {size} or indices below it.") from None
        self._mean = self._variable("mean", np.zeros(size), np.float64, trainable=False)
        self._variance = self._variable("variance", np.ones(size), np.float64, trainable=False)
        self._variable("count", 0.0, np.float64, trainable=False)
        self._lock = threading.Lock()

    @property
    def mean(self) -> np.ndarray:
        return self._read()[0]

    @property
    def std(self) -> np.ndarray:
        """The divisor: the standard deviation, but no less than `min_std`."""
        return np.maximum(np.sqrt(self._read()[1]), self.min_std)

    @property
    def count(self) -> int:
        return int(self._read()[2])

    def normalize(self, inputs: Tensor) -> Tensor:
        with self.scope.build():
            mean, std = self._statistics_like(inputs)
            whitened = (inputs - mean) / std
            return (
                whitened if self.clip is None else tf.clip_by_value(whitened, -self.clip, self.clip)
            )

    def denormalize(self, inputs: Tensor) -> Tensor:
        with self.scope.build():
            mean, std = self._statistics_like(inputs)
            return inputs * std + mean

    def update(self, samples: Any) -> None:
        """Merge in samples of shape `[..., size]`."""
        samples = self._finite("samples", samples)
        if samples.shape[-1:] != (self.size,):
            raise FeedError(
                f"{self.name!r} takes samples of shape [..., {self.size}], not "
                f"{list(samples.shape)}."
            )
        samples = samples.reshape(-1, self.size)
        if not len(samples):
            return
        with self._lock, np.errstate(over="ignore", invalid="ignore"):
            mean, variance, count = self._read()
            # Chan's merge: it never subtracts two large sums of squares.
            share = len(samples) / (count + len(samples))
            shift = samples.mean(axis=0) - mean
            merged = (1 - share) * (variance + share * shift**2) + share * samples.var(axis=0)
            self._write(
                np.where(self.frozen, mean, mean + share * shift),
                np.where(self.frozen, variance, self._finite("samples' variance", merged)),
                count + len(samples),
            )

    def set(self, mean: Any, std: Any, count: float | None = None) -> None:
        """Overwrite the statistics, frozen features included.

        `count` is their weight against later samples. It stays as it is by default; while it is
        0, the first `update` replaces them.
        """
        mean, std = self._finite("mean", mean), self._finite("std", std)
        for what, values in (("mean", mean), ("std", std)):
            if values.shape not in ((), (self.size,)):
                raise FeedError(
                    f"{self.name!r} takes a {what} of shape [{self.size}], not "
                    f"{list(values.shape)}."
                )
        if np.any(std < 0):
            raise FeedError(f"{self.name!r} was given a negative std.")
        with self._lock, np.errstate(over="ignore"):
            weight = self.count if count is None else check_number("count", count, 0)
            variance = self._finite("variance", std**2)
            self._write(mean + np.zeros(self.size), variance + np.zeros(self.size), weight)

    def _statistics_like(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        self._check_input(inputs, self.size)
        if not inputs.dtype.is_floating:
            raise ConfigError(f"{self.name!r} takes floats, not {inputs.dtype.name}. Use tf.cast.")
        std = tf.maximum(tf.sqrt(self._variance), self.min_std)
        return tf.cast(self._mean, inputs.dtype), tf.cast(std, inputs.dtype)

    def _finite(self, what: str, values: Any) -> np.ndarray:
        try:
            array = np.asarray(values, np.float64)
        except (TypeError, ValueError):
            raise FeedError(f"The {what} for {self.name!r} must be an array of numbers.") from None
        if not np.isfinite(array).all():
            index = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist()
            raise NonFiniteError(
                f"{self.name!r} got NaN or infinity in its {what}, at index {index}, and is "
                "unchanged. Fix or drop those values."
            )
        return array

    def _names(self) -> list[str]:
        return [f"{self.name}/{part}" for part in ("mean", "variance", "count")]

    def _read(self) -> list[np.ndarray]:
        return list(self.scope.get_weights(self._names()).values())

    def _write(self, *values: Any) -> None:
        self.scope.set_weights(dict(zip(self._names(), values)))
