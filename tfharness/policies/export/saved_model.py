"""The SavedModel: a folder that TensorFlow Serving and `tf.saved_model.load` take."""

from __future__ import annotations

from pathlib import Path

from tfharness.graph.compat import Message, tf, v1, without_deprecation_notices
from tfharness.graph.saver import first_line
from tfharness.graph.scope import GraphScope
from tfharness.policies.export.serving import ServingGraph
from tfharness.system.files import PathLike, atomic_folder


def write_saved_model(graph: ServingGraph, path: PathLike) -> None:
    """Write the graph to a new or empty folder, with one signature, "serving_default"."""
    with GraphScope() as scope, atomic_folder(path) as temporary, without_deprecation_notices():
        with scope.build():
            tf.import_graph_def(graph.definition, name="")
            tensor = scope.graph.get_tensor_by_name
            signature = v1.saved_model.predict_signature_def(
                inputs={name: tensor(f"{name}:0") for name in graph.inputs},
                outputs={name: tensor(f"{name}:0") for name in graph.outputs},
            )
        scope.initialize()
        _write(scope, signature, temporary)


def _write(scope: GraphScope, signature: Message, folder: Path) -> None:
    try:
        builder = v1.saved_model.Builder(str(folder))
        with scope.graph.as_default():
            builder.add_meta_graph_and_variables(
                scope.session, ["serve"], {"serving_default": signature}, strip_default_attrs=True
            )
        builder.save()
    except tf.errors.OpError as error:
        raise OSError(first_line(error)) from None  # which `atomic_folder` reports
