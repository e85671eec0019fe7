"""`keras.wrappers.scikit_learn`: a Keras model as an estimator of scikit-learn."""

from __future__ import annotations

import inspect
from typing import Any, Callable

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from tensorflow.compat import v1

__all__ = ["KerasClassifier", "KerasRegressor"]


class _Wrapper(BaseEstimator):
    """Each of `sk_params` goes to whichever of `build_fn` and the model's methods names it."""

    def __init__(self, build_fn: Callable[..., Any], **sk_params: Any) -> None:
        self.build_fn, self.sk_params = build_fn, sk_params

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**self.sk_params, "build_fn": self.build_fn}

    def set_params(self, **params: Any) -> _Wrapper:
        self.sk_params.update(params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model")

    def fit(self, x: Any, y: Any, **kwargs: Any) -> Any:
        self.model = self._call(self.build_fn)
        return self._call(self.model.fit, x, self._targets(y), **kwargs)

    def _targets(self, y: Any) -> Any:
        return y

    def _call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        names = inspect.signature(function).parameters
        known = {name: value for name, value in self.sk_params.items() if name in names}
        return function(*args, **{**known, **kwargs})

    def _evaluate(self, x: Any, y: Any, **kwargs: Any) -> dict[str, float]:
        results = self._call(self.model.evaluate, x, self._targets(y), **kwargs)
        return dict(zip(self.model.metrics_names, np.ravel(results)))


class KerasClassifier(ClassifierMixin, _Wrapper):
    """A classifier. `build_fn` returns a model that is compiled with the metric "accuracy"."""

    def fit(self, x: Any, y: Any, **kwargs: Any) -> Any:
        """Build a new model, and train it. Return its history."""
        y = np.asarray(y)
        self.classes_ = np.arange(y.shape[1]) if y.ndim == 2 and y.shape[1] > 1 else np.unique(y)
        self.n_classes_ = len(self.classes_)
        return super().fit(x, y, **kwargs)

    def predict_proba(self, x: Any, **kwargs: Any) -> np.ndarray:
        """Give each class's probability."""
        probabilities = self._call(self.model.predict, x, **kwargs)
        if probabilities.shape[1] == 1:
            return np.hstack([1 - probabilities, probabilities])
        return probabilities

    def predict(self, x: Any, **kwargs: Any) -> np.ndarray:
        """Give the likeliest class, in a column if the model has one output."""
        classes = self.classes_[self.predict_proba(x, **kwargs).argmax(-1)]
        return classes[:, None] if self.model.output_shape[-1] == 1 else classes

    def score(self, x: Any, y: Any, **kwargs: Any) -> float:
        """Give the accuracy."""
        results = self._evaluate(x, y, **kwargs)
        for name in ("acc", "accuracy"):
            if name in results:
                return results[name]
        raise ValueError('Compile the model with metrics=["accuracy"].')

    def _targets(self, y: Any) -> Any:
        y = np.asarray(y)
        if y.ndim == 2 and y.shape[1] > 1:
            return y
        places = np.searchsorted(self.classes_, y)
        if getattr(self.model.loss, "__name__", self.model.loss) == "categorical_crossentropy":
            return v1.keras.utils.to_categorical(places, self.n_classes_)
        return places


class KerasRegressor(RegressorMixin, _Wrapper):
    """A regressor. `build_fn` returns a compiled model."""

    def predict(self, x: Any, **kwargs: Any) -> np.ndarray:
        """Give the model's outputs, without axes of size 1."""
        return np.squeeze(self._call(self.model.predict, x, **kwargs))

    def score(self, x: Any, y: Any, **kwargs: Any) -> float:
        """Give minus the loss."""
        return -self._evaluate(x, y, **kwargs)["loss"]
