"""Normal distributions over vectors."""

from __future__ import annotations

import math
from typing import Any

from tensorflow.compat import v1

from tfharness.tf1.contrib.distributions.base import Base, Tensor

__all__ = [
    "MultivariateNormalDiag",
    "MultivariateNormalDiagWithSoftplusScale",
    "MultivariateNormalFullCovariance",
    "MultivariateNormalTriL",
]


class _MultivariateNormal(Base):
    """`loc` plus a linear operator, `scale`, applied to standard normal noise."""

    def __init__(self, loc: Tensor, scale: Any, *options: Any) -> None:
        self.loc, self.scale = (
            None if loc is None else v1.convert_to_tensor(loc, scale.dtype),
            scale,
        )
        self._center = v1.zeros_like(scale.diag_part()) + (0 if loc is None else self.loc)
        super().__init__(self._center, 1, True, *options)

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        noise = v1.random_normal(self._shape_of(n), dtype=self.dtype, seed=seed)
        return self._center + self._color(noise)

    def _log_prob(self, value: Tensor) -> Tensor:
        squares = v1.square(self._whiten(value - self._center))
        return -0.5 * v1.reduce_sum(squares + math.log(2 * math.pi), -1) - self._log_volume()

    def _entropy(self) -> Tensor:
        each = v1.zeros_like(self._center) + 0.5 * math.log(2 * math.pi * math.e)
        return v1.reduce_sum(each, -1) + self._log_volume()

    def _mean(self) -> Tensor:
        return self._center

    _mode = _mean

    def _covariance(self) -> Tensor:
        matrix = self.scale.to_dense()
        return v1.matmul(matrix, matrix, transpose_b=True)

    def _variance(self) -> Tensor:
        return v1.reduce_sum(v1.square(self.scale.to_dense()), -1)

    def _log_volume(self) -> Tensor:
        return v1.reduce_sum(v1.log(v1.abs(self.scale.diag_part())), -1)

    def _color(self, noise: Tensor) -> Tensor:
        return v1.reduce_sum(self.scale.to_dense() * noise[..., None, :], -1)

    def _whiten(self, offset: Tensor) -> Tensor:
        matrix = self.scale.to_dense() + v1.zeros_like(offset)[..., None]
        return v1.linalg.triangular_solve(matrix, offset[..., None])[..., 0]


class MultivariateNormalDiag(_MultivariateNormal):
    """Independent normal variables along the last axis, taken as one vector.

    The scales are `scale_diag`, `[..., n]`, plus `scale_identity_multiplier`, `[...]`. With
    neither, they are 1. A negative scale counts by its size.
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
        loc = None if loc is None else v1.convert_to_tensor(loc)
        if scale_diag is None:
            ones = v1.ones(v1.shape(loc)[-1:], loc.dtype)
            ones.set_shape(loc.shape[-1:])
            scales = ones if scale_identity_multiplier is None else 0 * ones
        else:
            scales = v1.convert_to_tensor(scale_diag, None if loc is None else loc.dtype)
        if scale_identity_multiplier is not None:
            scales += v1.cast(scale_identity_multiplier, scales.dtype)[..., None]
        scale = v1.linalg.LinearOperatorDiag(scales)
        super().__init__(loc, scale, validate_args, allow_nan_stats, name)

    def _variance(self) -> Tensor:
        return v1.square(self.scale.diag)

    def _stddev(self) -> Tensor:
        return v1.abs(self.scale.diag)

    def _color(self, noise: Tensor) -> Tensor:
        return noise * self.scale.diag

    def _whiten(self, offset: Tensor) -> Tensor:
        return offset / self.scale.diag


class MultivariateNormalDiagWithSoftplusScale(MultivariateNormalDiag):
    """The same, with the softplus of `scale_diag` as its scales."""

    def __init__(self, loc: Tensor, scale_diag: Tensor, *options: Any, **named: Any) -> None:
        super().__init__(loc, v1.nn.softplus(scale_diag), None, *options, **named)


class MultivariateNormalTriL(_MultivariateNormal):
    """A normal distribution given by the Cholesky factor of its covariance."""

    def __init__(
        self,
        loc: Tensor = None,
        scale_tril: Tensor = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalTriL",
    ) -> None:
        if scale_tril is None:
            scale_tril = v1.linalg.diag(v1.ones_like(loc))
        scale = v1.linalg.LinearOperatorLowerTriangular(scale_tril)
        super().__init__(loc, scale, validate_args, allow_nan_stats, name)


class MultivariateNormalFullCovariance(MultivariateNormalTriL):
    """A normal distribution given by its covariance."""

    def __init__(
        self, loc: Tensor = None, covariance_matrix: Tensor = None, *options: Any, **named: Any
    ) -> None:
        factor = None if covariance_matrix is None else v1.linalg.cholesky(covariance_matrix)
        super().__init__(loc, factor, *options, **named)


@v1.distributions.RegisterKL(_MultivariateNormal, _MultivariateNormal)
def _divergence(a: Any, b: Any, name: str | None = None) -> Tensor:
    offsets = b._whiten(a.mean() - b.mean())
    if isinstance(a, MultivariateNormalDiag) and isinstance(b, MultivariateNormalDiag):
        spread = v1.square(a.scale.diag / b.scale.diag)
    else:
        spread = v1.reduce_sum(v1.square(b.scale.solve(a.scale.to_dense())), -1)
    total = 0.5 * v1.reduce_sum(spread + v1.square(offsets) - 1, -1)
    return v1.add(total, b._log_volume() - a._log_volume(), name)
