"""What the distributions share."""

from __future__ import annotations

import inspect
from typing import Any

from tensorflow.compat import v1

Tensor = Any


class Base(v1.distributions.Distribution):
    """A distribution whose shapes are those of an example: one draw, with `event_rank` own axes."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Base:
        """Keep the arguments, from which programs make such a distribution again."""
        made = super().__new__(cls)
        given = inspect.signature(cls.__init__).bind_partial(made, *args, **kwargs)
        given.apply_defaults()
        named = {name for name, one in given.signature.parameters.items() if "*" not in str(one)}
        made._given = {k: v for k, v in given.arguments.items() if k in named and v is not made}
        return made

    def __init__(
        self,
        example: Tensor,
        event_rank: int,
        reparameterized: bool,
        validate_args: bool,
        allow_nan_stats: bool,
        name: str | None,
        dtype: Any = None,
    ) -> None:
        self._example, self._event_rank = example, event_rank
        kinds = (v1.distributions.NOT_REPARAMETERIZED, v1.distributions.FULLY_REPARAMETERIZED)
        super().__init__(
            dtype or example.dtype,
            kinds[reparameterized],
            validate_args,
            allow_nan_stats,
            self._given,
            name=name,
        )

    def _batch_shape(self) -> Any:
        shape = self._example.shape
        return shape if shape.ndims is None else shape[: shape.ndims - self._event_rank]

    def _event_shape(self) -> Any:
        shape = self._example.shape
        if shape.ndims is None:
            return v1.TensorShape([None] * self._event_rank)
        return shape[shape.ndims - self._event_rank :]

    def _batch_shape_tensor(self) -> Tensor:
        return v1.shape(self._example)[: v1.rank(self._example) - self._event_rank]

    def _event_shape_tensor(self) -> Tensor:
        return v1.shape(self._example)[v1.rank(self._example) - self._event_rank :]

    def _shape_of(self, n: Tensor) -> Tensor:
        """The shape of `n` draws."""
        return v1.concat([[n], v1.shape(self._example)], 0)


def example_of(distribution: Any) -> Tensor:
    """Zeros in the shape of one draw."""
    parts = [distribution.batch_shape_tensor(), distribution.event_shape_tensor()]
    example = v1.zeros(v1.concat(parts, 0), distribution.dtype)
    example.set_shape(
        v1.TensorShape(distribution.batch_shape).concatenate(distribution.event_shape)
    )
    return example
