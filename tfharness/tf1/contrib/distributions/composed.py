"""Distributions made from others, of either `tf.distributions` or TensorFlow Probability."""

from __future__ import annotations

from typing import Any, Sequence

from tensorflow.compat import v1
from tensorflow.python.ops.distributions.util import gen_new_seed

from tfharness.tf1.contrib.distributions.base import Base, Tensor, example_of

__all__ = [
    "Independent",
    "Mixture",
    "MixtureSameFamily",
    "TransformedDistribution",
    "kl_divergence",
]


def kl_divergence(distribution_a: Any, distribution_b: Any, *args: Any, **kwargs: Any) -> Tensor:
    """The Kullback-Leibler divergence of the first from the second."""
    if isinstance(distribution_a, v1.distributions.Distribution):
        return v1.distributions.kl_divergence(distribution_a, distribution_b, *args, **kwargs)
    return distribution_a.kl_divergence(distribution_b)


def _is_reparameterized(distribution: Any) -> bool:
    return "FULLY" in repr(distribution.reparameterization_type)


def _event_rank(distribution: Any) -> int:
    return v1.TensorShape(distribution.event_shape).ndims


class Independent(Base):
    """Takes the last axes of a batch as one event. By default, that is all but the first."""

    def __init__(
        self,
        distribution: Any,
        reinterpreted_batch_ndims: int | None = None,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        if reinterpreted_batch_ndims is None:
            reinterpreted_batch_ndims = max(len(distribution.batch_shape) - 1, 0)
        self.distribution = distribution
        self.reinterpreted_batch_ndims = int(v1.get_static_value(reinterpreted_batch_ndims))
        rank = self.reinterpreted_batch_ndims + _event_rank(distribution)
        reparameterized = _is_reparameterized(distribution)
        super().__init__(example_of(distribution), rank, reparameterized, validate_args, True, name)

    def _total(self, parts: Tensor) -> Tensor:
        return v1.reduce_sum(parts, list(range(-self.reinterpreted_batch_ndims, 0)))

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return self.distribution.sample(n, seed)

    def _log_prob(self, value: Tensor) -> Tensor:
        return self._total(self.distribution.log_prob(value))

    def _entropy(self) -> Tensor:
        return self._total(self.distribution.entropy())

    def _mean(self) -> Tensor:
        return self.distribution.mean()

    def _mode(self) -> Tensor:
        return self.distribution.mode()

    def _stddev(self) -> Tensor:
        return self.distribution.stddev()


@v1.distributions.RegisterKL(Independent, Independent)
def _divergence(a: Independent, b: Independent, name: str | None = None) -> Tensor:
    return a._total(kl_divergence(a.distribution, b.distribution))


class _AnyMixture(Base):
    """Its components lie along the axis before those of the event."""

    _weights: Tensor

    def _of_components(self, statistic: str) -> Tensor:
        raise NotImplementedError

    def _blend(self, weights: Tensor, values: Tensor) -> Tensor:
        weights = weights[(..., *[None] * self._event_rank)]
        return v1.reduce_sum(weights * values, -1 - self._event_rank)

    def _mean(self) -> Tensor:
        return self._blend(self._weights, self._of_components("mean"))

    def _variance(self) -> Tensor:
        offsets = self._of_components("mean") - v1.expand_dims(self._mean(), -1 - self._event_rank)
        return self._blend(self._weights, self._of_components("variance") + v1.square(offsets))


class MixtureSameFamily(_AnyMixture):
    """A mixture whose components are the last axis of one distribution's batch."""

    def __init__(
        self,
        mixture_distribution: Any,
        components_distribution: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MixtureSameFamily",
    ) -> None:
        self.mixture_distribution = mixture_distribution
        self.components_distribution = components_distribution
        self._weights = mixture_distribution.probs
        rank = _event_rank(components_distribution)
        example = v1.reduce_sum(example_of(components_distribution), -1 - rank)
        super().__init__(example, rank, False, validate_args, allow_nan_stats, name)

    def _of_components(self, statistic: str) -> Tensor:
        return getattr(self.components_distribution, statistic)()

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        draws = self.components_distribution.sample(n)
        count = v1.shape(self._weights)[-1]
        return self._blend(
            v1.one_hot(self.mixture_distribution.sample(n), count, dtype=draws.dtype), draws
        )

    def _log_prob(self, value: Tensor) -> Tensor:
        each = self.components_distribution.log_prob(v1.expand_dims(value, -1 - self._event_rank))
        return v1.reduce_logsumexp(each + v1.nn.log_softmax(self.mixture_distribution.logits), -1)


class Mixture(_AnyMixture):
    """A mixture of a list of distributions, weighted by the categorical one `cat`."""

    def __init__(
        self,
        cat: Any,
        components: Sequence[Any],
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        use_static_graph: bool = False,
        name: str = "Mixture",
    ) -> None:
        self.cat, self.components, self.num_components = cat, list(components), len(components)
        self._weights = cat.probs
        first = components[0]
        super().__init__(
            example_of(first), _event_rank(first), False, validate_args, allow_nan_stats, name
        )

    def _of_components(self, statistic: str) -> Tensor:
        values = [getattr(component, statistic)() for component in self.components]
        return v1.stack(values, -1 - self._event_rank)

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        choices = v1.reshape(self.cat.sample(n, seed), [-1])
        places = v1.dynamic_partition(v1.range(v1.size(choices)), choices, self.num_components)
        batch = v1.reduce_prod(self.batch_shape_tensor())
        draws = []
        for component, own in zip(self.components, places):
            # Each draws a whole batch for every place that chose it, and that place takes its part.
            seed = gen_new_seed(seed, "mixture")
            whole = component.sample(v1.size(own), seed)
            flat = v1.reshape(
                whole, v1.concat([[v1.size(own) * batch], self.event_shape_tensor()], 0)
            )
            draws.append(v1.gather(flat, v1.range(v1.size(own)) * batch + own % batch))
        return v1.reshape(v1.dynamic_stitch(places, draws), self._shape_of(n))

    def _log_prob(self, value: Tensor) -> Tensor:
        each = v1.stack([component.log_prob(value) for component in self.components], -1)
        return v1.reduce_logsumexp(each + v1.nn.log_softmax(self.cat.logits), -1)


class TransformedDistribution(Base):
    """The image of a distribution under a bijector. The shapes repeat a scalar distribution."""

    def __init__(
        self,
        distribution: Any,
        bijector: Any = None,
        batch_shape: Any = None,
        event_shape: Any = None,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        self.distribution, self.bijector = distribution, bijector
        own_batch, own_event = (
            v1.constant([], v1.int32) if shape is None else v1.convert_to_tensor(shape, v1.int32)
            for shape in (batch_shape, event_shape)
        )
        self._repeats = v1.concat([own_batch, own_event], 0)
        self._repeated_axes = list(range(-int(own_event.shape[0]), 0))
        if self._repeated_axes and len(distribution.batch_shape):
            raise ValueError("event_shape over a batch isn't put back. Run it with `--tf 1.15`.")
        self._inner_rank = len(self._repeated_axes) + _event_rank(distribution)
        example = example_of(distribution)
        if int(self._repeats.shape[0]):
            example = v1.zeros(v1.concat([self._repeats, v1.shape(example)], 0), example.dtype)
        reparameterized = _is_reparameterized(distribution)
        super().__init__(example, self._inner_rank, reparameterized, validate_args, True, name)

    def sample(
        self, sample_shape: Any = (), seed: int | None = None, name: str = "sample"
    ) -> Tensor:
        """Draw. The bijector remembers where a draw came from, so its density is exact."""
        shape = v1.concat([v1.reshape(v1.cast(sample_shape, v1.int32), [-1]), self._repeats], 0)
        drawn = self.distribution.sample(shape, seed)
        return drawn if self.bijector is None else self.bijector.forward(drawn)

    def _log_prob(self, value: Tensor) -> Tensor:
        if self.bijector is None:
            return v1.reduce_sum(self.distribution.log_prob(value), self._repeated_axes)
        inner = self.distribution.log_prob(self.bijector.inverse(value))
        stretch = self.bijector.inverse_log_det_jacobian(value, event_ndims=self._inner_rank)
        return v1.reduce_sum(inner, self._repeated_axes) + stretch
