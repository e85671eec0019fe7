"""`TPUEstimator` as it ran with no TPU, which is how BERT and its kin are usually trained."""

from __future__ import annotations

import inspect
from typing import Any, Callable

from tensorflow.compat import v1

__all__ = ["InputPipelineConfig", "RunConfig", "TPUConfig", "TPUEstimator", "TPUEstimatorSpec"]


class InputPipelineConfig:
    """Ways to feed a TPU."""

    PER_SHARD_V1, PER_HOST_V1, PER_HOST_V2, BROADCAST = 1, 2, 3, 4


def TPUConfig(*args: object, **settings: object) -> dict[str, object]:
    """Settings that matter only on a TPU."""
    return settings


def RunConfig(
    tpu_config: object = None,
    evaluation_master: object = None,
    master: object = None,
    cluster: object = None,
    **settings: Any,
) -> Any:
    """The settings of an estimator."""
    return v1.estimator.RunConfig(**settings)


def TPUEstimatorSpec(
    mode: str, eval_metrics: Any = None, scaffold_fn: Any = None, host_call: Any = None, **rest: Any
) -> Any:
    """What a model function returns. `eval_metrics` is a function and its arguments."""
    metrics = None
    if eval_metrics is not None:
        function, tensors = eval_metrics
        metrics = function(**tensors) if isinstance(tensors, dict) else function(*tensors)
    scaffold = scaffold_fn() if scaffold_fn else None
    return v1.estimator.EstimatorSpec(mode, eval_metric_ops=metrics, scaffold=scaffold, **rest)


class TPUEstimator(v1.estimator.Estimator):
    """An estimator whose functions find the batch size of their mode in `params`."""

    def __init__(
        self,
        model_fn: Callable[..., Any],
        model_dir: str | None = None,
        config: Any = None,
        params: Any = None,
        use_tpu: bool = True,
        train_batch_size: int | None = None,
        eval_batch_size: int | None = None,
        predict_batch_size: int | None = None,
        warm_start_from: Any = None,
        **unused: object,
    ) -> None:
        if use_tpu:
            raise ValueError("Only use_tpu=False is put back. Run the program with `--tf 1.15`.")
        sizes = {"train": train_batch_size, "eval": eval_batch_size, "infer": predict_batch_size}

        def with_batch_size(function: Callable[..., Any]) -> Callable[..., Any]:
            def call(mode: str, params: Any, config: Any, **data: Any) -> Any:
                own = {**params, "batch_size": sizes[mode], "use_tpu": False}
                known = {"mode": mode, "params": own, "config": config, **data}
                names = inspect.signature(function).parameters
                return function(**{name: known[name] for name in known if name in names})

            return call

        def model(features: Any, labels: Any, mode: str, params: Any, config: Any) -> Any:
            return with_batch_size(model_fn)(mode, params, config, features=features, labels=labels)

        self._with_batch_size = with_batch_size
        super().__init__(model, model_dir, config, params, warm_start_from)

    def train(self, input_fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Train, with `train_batch_size`."""
        return super().train(self._with_batch_size(input_fn), *args, **kwargs)

    def evaluate(self, input_fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Evaluate, with `eval_batch_size`."""
        return super().evaluate(self._with_batch_size(input_fn), *args, **kwargs)

    def predict(self, input_fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Predict, with `predict_batch_size`."""
        return super().predict(self._with_batch_size(input_fn), *args, **kwargs)
