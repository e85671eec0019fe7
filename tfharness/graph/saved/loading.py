"""Opening a saved graph as a scope."""

from __future__ import annotations

from typing import Mapping

import numpy as np

from tfharness.errors import CheckpointError
from tfharness.graph import saver
from tfharness.graph.compat import v1
from tfharness.graph.saved import reading, variables
from tfharness.graph.saved.scope import SavedGraphScope
from tfharness.graph.saved_files import require_saved_graph
from tfharness.system.files import PathLike


def load_graph(path: PathLike) -> SavedGraphScope:
    """Open a graph that TensorFlow saved, with its variables restored.

    None of its Python or file ops ever runs, now or later. Outputs that need one are refused.

    Args:
        path: a `Saver` checkpoint with its `.meta` (the prefix, one of the files or their
            folder), a frozen `.pb` or `.pbtxt`, or a TF 1 SavedModel's folder.

    Returns:
        An initialized `GraphScope`, whose `run` and `function` take tensors by name. It also lists
        the graph's `inputs`, its likely `outputs` and its `signatures`. Close it when you are done.

    Raises:
        CheckpointError: the files are missing, damaged, of another kind or past a limit: 1 GB of
            graph, 200,000 ops, and 4 GB each of constants and of variables.
    """
    files = require_saved_graph(path)
    meta_graph = reading.read_meta_graph(files)
    with reading.reporting_damage(path):
        reading.check_limits(meta_graph.graph_def, path)
        saved = saver.read_variables(path) if files.variables else {}
        if any(key.endswith("/.ATTRIBUTES/VARIABLE_VALUE") for key in saved):
            raise CheckpointError(
                f"{path} was saved by TF 2's tf.saved_model.save or Keras, and not from a session. "
                "Open it with tf.saved_model.load."
            )
        return SavedGraphScope(meta_graph, variables.by_variable(meta_graph, saved), str(path))


def open_graph(graph_def: bytes, weights: Mapping[str, np.ndarray], source: str) -> SavedGraphScope:
    """Open what `SavedGraphScope.extract` returned, with all of `load_graph`'s checks.

    `source` is what errors call it.
    """
    meta_graph = v1.MetaGraphDef()
    with reading.reporting_damage(source):
        meta_graph.graph_def.ParseFromString(graph_def)
        reading.check_limits(meta_graph.graph_def, source)
        return SavedGraphScope(meta_graph, weights, source)
