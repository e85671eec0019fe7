"""TF 1's modules that are gone or have moved, and that libraries import."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any

from tensorflow.python.ops.resource_variable_ops import BaseResourceVariable

from tfharness.tf1.modules import Names, Source, add_missing, provide, provide_all
from tfharness.tf1.probe.hooks import after_import

_V1 = "tensorflow.compat.v1"
_OURS = "tfharness.tf1.tensorflow"
_CELLS = """
    BasicLSTMCell BasicRNNCell DeviceWrapper DropoutWrapper GRUCell LSTMCell LSTMStateTuple
    MultiRNNCell RNNCell ResidualWrapper
"""
#: For each module under `tensorflow.python`, the names that it has lost.
_LOST = {
    "framework.graph_util": Names(f"{_V1}:graph_util"),
    "framework.ops": Names(
        _V1, "IndexedSlices IndexedSlicesValue Tensor register_tensor_conversion_function"
    ),
    "ops.array_ops": Names(_V1, "stack unstack"),
    "ops.control_flow_ops": Names(_V1, "Assert case cond switch_case while_loop"),
    "ops.variables": Names(_V1, "Variable VariableV1=Variable is_variable_initialized"),
    "training.training": Names(f"{_V1}:train"),
    "util.nest": Names(
        "tensorflow.python.util.nest",
        "is_sequence=is_nested is_sequence_or_composite=is_nested_or_composite",
    ),
}
#: Modules under `tensorflow.python` that are gone.
_GONE = {
    "training.checkpoint_management": ["tensorflow.python.checkpoint.checkpoint_management"],
    "training.tracking": [],
    "training.tracking.base": ["tensorflow.python.trackable.base"],
    "training.tracking.tracking": ["tensorflow.python.trackable.autotrackable"],
    "training.tracking.util": ["tensorflow.python.checkpoint.checkpoint"],
}
_HOOKS = """
    CheckpointSaverHook CheckpointSaverListener FeedFnHook FinalOpsHook GlobalStepWaiterHook
    LoggingTensorHook NanLossDuringTrainingError NanTensorHook ProfilerHook SecondOrStepTimer
    SessionRunArgs SessionRunContext SessionRunHook SessionRunValues StepCounterHook StopAtStepHook
    SummarySaverHook VocabInfo
"""


def put_back(v1: Any) -> None:
    """Add what this TensorFlow lacks."""
    for path, names in _LOST.items():
        add_missing(f"tensorflow.python.{path}", names)
    shapes = {
        "scalar": lambda: v1.TensorShape([]),
        "vector": lambda length: v1.TensorShape([length]),
        "matrix": lambda rows, cols: v1.TensorShape([rows, cols]),
    }
    add_missing("tensorflow.python.framework.tensor_shape", shapes)
    for path, sources in _GONE.items():
        if not _exists(f"tensorflow.python.{path}"):
            provide(f"tensorflow.python.{path}", *sources)
    # Baselines' and Stable-Baselines' loggers write TensorBoard's files with this.
    writers = importlib.import_module("tensorflow.python.summary.writer.event_file_writer")
    vars(importlib.import_module("tensorflow.python.pywrap_tensorflow")).update(
        EventsWriter=writers._pywrap_events_writer.EventsWriter,
        NewCheckpointReader=v1.train.NewCheckpointReader,
    )
    # TensorFlow looks for these at a path that tf-keras doesn't have.
    normalization = importlib.import_module("tensorflow.python.layers.normalization")
    vars(normalization)["normalization"] = v1.layers
    if hasattr(v1.layers, "Dense"):
        _use_one_set_of_cells(v1)
    if not _exists("tensorflow_estimator"):
        _put_back_estimator(v1)
    # Resource variables, such as Keras's weights, were of the class `tf.Variable` too.
    if not issubclass(BaseResourceVariable, v1.Variable):
        v1.Variable.register(BaseResourceVariable)
    mnist = f"{_OURS}.mnist"
    provide("tensorflow.examples")
    provide_all("tensorflow.examples", {"tutorials.mnist.input_data": [mnist]})
    vars(v1.config).setdefault(
        "experimental_list_devices", lambda: [one.name for one in v1.config.list_logical_devices()]
    )


def _exists(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:
        return False


def _use_one_set_of_cells(v1: Any) -> None:
    """TensorFlow keeps a second, stale copy of the cells, whose classes fail `isinstance`."""
    cells = {name: getattr(v1.nn.rnn_cell, name) for name in _CELLS.split()}
    home = importlib.import_module(cells["GRUCell"].__module__)
    cells["LayerRNNCell"] = home.LayerRNNCell
    for module in ("rnn_cell", "rnn_cell_impl"):
        after_import(f"tensorflow.python.ops.{module}", lambda stale: stale.__dict__.update(cells))


def _put_back_estimator(v1: Any) -> None:
    estimator, specs = f"{_OURS}.estimator", f"{_OURS}.estimator_specs"
    sources: list[Source] = [Names(f"{_V1}:train", _HOOKS), specs, estimator]
    vars(v1)["estimator"] = provide("tensorflow.estimator", *sources)
    provide("tensorflow.compat.v1.estimator", *sources)
    provide("tensorflow.estimator.inputs", Names(f"{_OURS}.estimator_inputs", "numpy_input_fn"))
    provide("tensorflow.estimator.export", f"{_OURS}.estimator_export")
    provide("tensorflow.python.estimator")
    table = {"estimator": sources, "model_fn": sources, "run_config": sources}
    provide_all("tensorflow.python.estimator", table)
