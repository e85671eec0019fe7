"""`tf.contrib.distributions.MultivariateNormalDiag`, the usual policy for continuous actions."""

from __future__ import annotations

from typing import Any

from tensorflow.compat import v1

Tensor = Any


class MultivariateNormalDiag(v1.distributions.Distribution):
    """Independent normal variables along the last axis, taken as one vector.

    Args:
        loc: the means, `[..., n]`; zeros by default.
        scale_diag: the standard deviations, `[..., n]`.
        scale_identity_multiplier: added to every standard deviation, `[...]`. If neither scale is
            given, they are all 1.
        validate_args: check that the scales are positive.
        allow_nan_stats: as for every TensorFlow distribution.
        name: the name scope of its ops.
    """

    def __init__(
        self,
        loc: Tensor = None,
        scale_diag: Tensor = None,
        scale_identity_multiplier: Tensor = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalDiag",
    ) -> None:
        with v1.name_scope(name):
            self.loc = v1.convert_to_tensor(v1.zeros_like(scale_diag) if loc is None else loc)
            scale = 1.0 if scale_diag is None else scale_diag
            if scale_identity_multiplier is not None:
                shared = v1.expand_dims(v1.cast(scale_identity_multiplier, self.loc.dtype), -1)
                scale = shared if scale_diag is None else shared + scale_diag
            scale = v1.convert_to_tensor(scale, self.loc.dtype)
            self._normal = v1.distributions.Normal(self.loc, scale, validate_args)
        super().__init__(
            self.loc.dtype,
            v1.distributions.FULLY_REPARAMETERIZED,
            validate_args,
            allow_nan_stats,
            name=name,
        )

    @property
    def scale(self) -> Any:
        """The standard deviations as a linear operator, whose `diag` holds them."""
        return v1.linalg.LinearOperatorDiag(self._stddev())

    def _batch_shape(self) -> Any:
        return self._normal.batch_shape[:-1]

    def _event_shape(self) -> Any:
        return self._normal.batch_shape[-1:]

    def _batch_shape_tensor(self) -> Tensor:
        return self._normal.batch_shape_tensor()[:-1]

    def _event_shape_tensor(self) -> Tensor:
        return self._normal.batch_shape_tensor()[-1:]

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return self._normal.sample(n, seed)

    def _log_prob(self, value: Tensor) -> Tensor:
        return v1.reduce_sum(self._normal.log_prob(value), -1)

    def _entropy(self) -> Tensor:
        return v1.reduce_sum(self._normal.entropy(), -1)

    def _mean(self) -> Tensor:
        return self._normal.mean()

    def _mode(self) -> Tensor:
        return self._normal.mean()

    def _stddev(self) -> Tensor:
        return self._normal.stddev()

    def _covariance(self) -> Tensor:
        return v1.linalg.diag(self._normal.variance())


@v1.distributions.RegisterKL(MultivariateNormalDiag, MultivariateNormalDiag)
def _divergence(
    a: MultivariateNormalDiag, b: MultivariateNormalDiag, name: str | None = None
) -> Tensor:
    return v1.reduce_sum(a._normal.kl_divergence(b._normal), -1, name=name)
