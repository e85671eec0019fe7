"""One-hot choices, and the relaxed choices that gradients pass through."""

from __future__ import annotations

from typing import Any

import numpy as np
from tensorflow.compat import v1
from tensorflow.python.ops.distributions.util import get_logits_and_probs

from tfharness.tf1.contrib.distributions.base import Base, Tensor

__all__ = [
    "ExpRelaxedOneHotCategorical",
    "Logistic",
    "OneHotCategorical",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
]


def _uniform(shape: Tensor, dtype: Any, seed: int | None) -> Tensor:
    """Noise between 0 and 1 whose logarithm is finite."""
    return v1.random_uniform(shape, np.finfo(dtype.as_numpy_dtype).tiny, 1, dtype, seed)


class OneHotCategorical(Base):
    """A choice among the last axis, as a vector with a single 1."""

    def __init__(
        self,
        logits: Tensor = None,
        probs: Tensor = None,
        dtype: Any = v1.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "OneHotCategorical",
    ) -> None:
        self.logits, self.probs = get_logits_and_probs(logits, probs, True, validate_args)
        self.event_size = v1.shape(self.logits)[-1]
        super().__init__(self.logits, 1, False, validate_args, allow_nan_stats, name, dtype)

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        choices = v1.multinomial(v1.reshape(self.logits, [-1, self.event_size]), n, seed)
        vectors = v1.one_hot(v1.transpose(choices), self.event_size, dtype=self.dtype)
        return v1.reshape(vectors, self._shape_of(n))

    def _log_prob(self, value: Tensor) -> Tensor:
        chosen = v1.stop_gradient(v1.cast(value, self.logits.dtype))
        return v1.reduce_sum(chosen * v1.nn.log_softmax(self.logits), -1)

    def _entropy(self) -> Tensor:
        return -v1.reduce_sum(v1.nn.log_softmax(self.logits) * self.probs, -1)

    def _variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def _mode(self) -> Tensor:
        mode = v1.one_hot(v1.argmax(self.logits, -1), self.event_size, dtype=self.dtype)
        return v1.ensure_shape(mode, self.logits.shape)


@v1.distributions.RegisterKL(OneHotCategorical, OneHotCategorical)
def _divergence(a: Any, b: Any, name: str | None = None) -> Tensor:
    ratios = v1.nn.log_softmax(a.logits) - v1.nn.log_softmax(b.logits)
    return v1.reduce_sum(v1.nn.softmax(a.logits) * ratios, -1, name=name)


class ExpRelaxedOneHotCategorical(Base):
    """The logarithm of a Gumbel-softmax sample."""

    def __init__(
        self,
        temperature: Tensor,
        logits: Tensor = None,
        probs: Tensor = None,
        dtype: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        self.logits, self.probs = get_logits_and_probs(logits, probs, True, validate_args)
        self.temperature = v1.convert_to_tensor(temperature, self.logits.dtype)
        super().__init__(self.logits, 1, True, validate_args, allow_nan_stats, name)

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        gumbel = -v1.log(-v1.log(_uniform(self._shape_of(n), self.dtype, seed)))
        return v1.nn.log_softmax((gumbel + self.logits) / self.temperature[..., None])

    def _log_prob(self, value: Tensor) -> Tensor:
        count = v1.cast(v1.shape(self.logits)[-1], self.dtype)
        scaled = v1.nn.log_softmax(self.logits - value * self.temperature[..., None])
        return v1.lgamma(count) + (count - 1) * v1.log(self.temperature) + v1.reduce_sum(scaled, -1)


class RelaxedOneHotCategorical(ExpRelaxedOneHotCategorical):
    """The Gumbel-softmax distribution, over vectors that add up to 1."""

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return v1.exp(super()._sample_n(n, seed))

    def _log_prob(self, value: Tensor) -> Tensor:
        return super()._log_prob(v1.log(value)) - v1.reduce_sum(v1.log(value), -1)


class Logistic(Base):
    """The distribution whose cumulative function is a sigmoid."""

    def __init__(
        self,
        loc: Tensor,
        scale: Tensor,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Logistic",
    ) -> None:
        self.loc, self.scale = v1.convert_to_tensor(loc), v1.convert_to_tensor(scale)
        super().__init__(self._mean(), 0, True, validate_args, allow_nan_stats, name)

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        noise = _uniform(self._shape_of(n), self.dtype, seed)
        return (v1.log(noise) - v1.log1p(-noise)) * self.scale + self.loc

    def _log_prob(self, value: Tensor) -> Tensor:
        z = (value - self.loc) / self.scale
        return -z - 2 * v1.nn.softplus(-z) - v1.log(self.scale)

    def _log_cdf(self, value: Tensor) -> Tensor:
        return -v1.nn.softplus((self.loc - value) / self.scale)

    def _entropy(self) -> Tensor:
        return 2 + v1.log(self.scale) + v1.zeros_like(self.loc)

    def _mean(self) -> Tensor:
        return self.loc + v1.zeros_like(self.scale)

    def _stddev(self) -> Tensor:
        return self.scale * np.pi / 3**0.5 + v1.zeros_like(self.loc)

    _mode = _mean


class RelaxedBernoulli(Base):
    """The sigmoid of a logistic variable: a coin that can land between 0 and 1."""

    def __init__(
        self,
        temperature: Tensor,
        logits: Tensor = None,
        probs: Tensor = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "RelaxedBernoulli",
    ) -> None:
        self.logits, self.probs = get_logits_and_probs(logits, probs, False, validate_args)
        self.temperature = v1.convert_to_tensor(temperature, self.logits.dtype)
        self.distribution = Logistic(self.logits / self.temperature, 1 / self.temperature)
        super().__init__(self.distribution.mean(), 0, True, validate_args, allow_nan_stats, name)

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return v1.sigmoid(self.distribution.sample(n, seed))

    def _log_prob(self, value: Tensor) -> Tensor:
        up, down = v1.log(value), v1.log1p(-value)
        return self.distribution.log_prob(up - down) - up - down
