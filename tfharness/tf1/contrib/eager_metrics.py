"""`tf.contrib.eager.metrics`."""

from __future__ import annotations

from typing import Any

from tensorflow.compat import v1

__all__ = ["Accuracy", "Mean"]


class Mean:
    """The weighted mean of all the values that it is called with."""

    def __init__(self, name: str | None = None, dtype: Any = v1.float64) -> None:
        self.name, self.dtype = name or type(self).__name__, dtype
        self.numer = v1.Variable(0, dtype=dtype, trainable=False, use_resource=True)
        self.denom = v1.Variable(0, dtype=dtype, trainable=False, use_resource=True)

    def __call__(self, values: Any, weights: Any = None) -> Any:
        """Add values, and return them."""
        cast = v1.cast(values, self.dtype)
        scale = v1.ones_like(cast) if weights is None else v1.cast(weights, self.dtype)
        updates = [
            self.numer.assign_add(v1.reduce_sum(cast * scale)),
            self.denom.assign_add(v1.reduce_sum(scale)),
        ]
        with v1.control_dependencies(updates):
            return v1.identity(values)

    def result(self, write_summary: bool = True) -> Any:
        """Give the mean."""
        return self.numer / self.denom

    def init_variables(self) -> Any:
        """Start again."""
        return v1.group(self.numer.assign(0), self.denom.assign(0))


class Accuracy(Mean):
    """How often predictions equal their labels."""

    def __call__(self, labels: Any, predictions: Any, weights: Any = None) -> Any:  # type: ignore[override]
        """Add a batch."""
        return super().__call__(v1.equal(labels, predictions), weights)
