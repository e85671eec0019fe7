"""Running statistics that live in a graph."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Sequence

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

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Normalizer(Module):
    """Centres and scales features by their running mean and standard deviation.

    The statistics are float64 variables, so they are saved with the scope's other weights.

    Args:
        scope: where the variables go.
        name: they are called `name/mean`, `name/variance` and `name/count`.
        size: the number of features.
        min_std: the smallest divisor.
        clip: if given, normalized values are kept within `-clip` and `clip`.
        frozen: the features that `update` leaves alone, as a mask or as indices.

    Attributes:
        variables: the mean, the variance and the count, in that order.

    Raises:
        ConfigError: an argument is out of range.
        ScopeError: the name is taken, or the scope is initialized or closed.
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
        """The mean of each feature, shape `[size]`."""
        return self._read()[0]

    @property
    def std(self) -> np.ndarray:
        """The divisor, shape `[size]`: the standard deviation, but no less than `min_std`."""
        return np.maximum(np.sqrt(self._read()[1]), self.min_std)

    @property
    def count(self) -> int:
        """The number of samples that the statistics stand for."""
        return int(self._read()[2])

    def normalize(self, inputs: Tensor) -> Tensor:
        """Add the ops for `(inputs - mean) / std`, clipped if `clip` is set.

        Args:
            inputs: floats of shape `[..., size]`.

        Returns:
            A tensor of the same shape and dtype.

        Raises:
            ConfigError: `inputs` has another width, or isn't floats.
        """
        with self._adding_ops():
            mean, std = self._statistics_like(inputs)
            whitened = (inputs - mean) / std
            if self.clip is None:
                return whitened
            return tf.clip_by_value(whitened, -self.clip, self.clip)

    def denormalize(self, inputs: Tensor) -> Tensor:
        """Add the ops for `inputs * std + mean`. Shapes and errors are those of `normalize`."""
        with self._adding_ops():
            mean, std = self._statistics_like(inputs)
            return inputs * std + mean

    def update(self, samples: ArrayLike) -> None:
        """Merge samples into the statistics. After an error, they are unchanged.

        Args:
            samples: numbers of shape `[..., size]`.

        Raises:
            FeedError: the last axis has another size.
            NonFiniteError: a sample holds NaN or infinity.
        """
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

    def set(self, mean: ArrayLike, std: ArrayLike, count: float | None = None) -> None:
        """Overwrite the statistics, frozen features included.

        Args:
            mean: one number, or shape `[size]`.
            std: one number, or shape `[size]`.
            count: how many samples they count as, against later ones. By default it is kept.
                While it is 0, the next `update` replaces them.

        Raises:
            FeedError: a shape is wrong, or `std` is negative.
            NonFiniteError: a value is NaN or infinite.
        """
        mean = self._finite("mean", mean)
        std = self._finite("std", std)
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

    def _finite(self, what: str, values: ArrayLike) -> np.ndarray:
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

    def _write(self, *values: ArrayLike) -> None:
        self.scope.set_weights(dict(zip(self._names(), values)))
