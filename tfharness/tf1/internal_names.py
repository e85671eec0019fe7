"""Names under `tensorflow.python` that have moved, and that tf-slim and old programs still use."""

from __future__ import annotations

import importlib
from types import ModuleType

#: For each module, the names that it has lost. `compat.v1` has them all.
_MOVED = {
    "framework.ops": "IndexedSlices Tensor register_tensor_conversion_function",
    "ops.array_ops": "stack unstack",
    "ops.control_flow_ops": "Assert case cond while_loop",
    "ops.variables": "Variable",
}


def put_back(v1: ModuleType) -> None:
    """Add the names that this TensorFlow lacks."""
    for path, names in _MOVED.items():
        module = importlib.import_module(f"tensorflow.python.{path}")
        for name in names.split():
            vars(module).setdefault(name, getattr(v1, name))
    graph_util = importlib.import_module("tensorflow.python.framework.graph_util")
    vars(graph_util).setdefault(
        "convert_variables_to_constants", v1.graph_util.convert_variables_to_constants
    )
    # Baselines' and Stable-Baselines' loggers write TensorBoard's files with this.
    writers = importlib.import_module("tensorflow.python.summary.writer.event_file_writer")
    vars(importlib.import_module("tensorflow.python.pywrap_tensorflow")).update(
        EventsWriter=writers._pywrap_events_writer.EventsWriter,
        NewCheckpointReader=v1.train.NewCheckpointReader,
    )
    # TensorFlow looks for these at a path that tf-keras doesn't have.
    normalization = importlib.import_module("tensorflow.python.layers.normalization")
    vars(normalization)["normalization"] = v1.layers
