"""The records of `tf.estimator.export`, which model functions make even if nothing is exported."""

from __future__ import annotations

from typing import Any, NamedTuple

from tensorflow.python.saved_model.model_utils.export_output import (
    ClassificationOutput,
    ExportOutput,
    PredictOutput,
    RegressionOutput,
)

__all__ = [
    "ClassificationOutput",
    "ExportOutput",
    "PredictOutput",
    "RegressionOutput",
    "ServingInputReceiver",
]


class ServingInputReceiver(NamedTuple):
    """A model's features, and the placeholders that they are made from."""

    features: Any
    receiver_tensors: Any
    receiver_tensors_alternatives: Any = None
