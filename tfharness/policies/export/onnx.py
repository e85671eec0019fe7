"""ONNX: one file for onnxruntime and other runtimes, with no TensorFlow."""

from __future__ import annotations

import contextlib
import logging
from typing import Iterator

from tfharness.errors import ConfigError
from tfharness.graph.compat import without_deprecation_notices
from tfharness.policies.export.serving import MARK, ServingGraph
from tfharness.system.files import PathLike, atomic_path

OPSET = 15
_IR_VERSION = 8  # the oldest that holds this opset, so that older runtimes open the file


def write_onnx(graph: ServingGraph, path: PathLike) -> None:
    """Convert the graph with tf2onnx, and write it with the tensors' own names."""
    try:
        import onnx
        import tf2onnx
    except ImportError:
        raise ConfigError(
            "Writing ONNX needs our extra. In the project's folder: pip install '.[onnx]'"
        ) from None
    inputs = [f"{name}:0" for name in graph.inputs]
    outputs = [f"{name}:0" for name in graph.outputs]
    with _silent("tf2onnx"), without_deprecation_notices():
        try:
            model, _ = tf2onnx.convert.from_graph_def(
                graph.definition,
                name="policy",
                input_names=inputs,
                output_names=outputs,
                opset=OPSET,
                tensors_to_rename={name: name[: -len(":0")] for name in inputs + outputs},
            )
        except (
            ValueError,
            RuntimeError,
            LookupError,
            AssertionError,
            NotImplementedError,
        ) as error:
            raise ConfigError(f"tf2onnx can't convert this policy: {error}") from None
    # tf2onnx keeps an op that it can't convert, and only logs that.
    foreign = [node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type)]
    if foreign:
        raise ConfigError(
            f"ONNX has nothing for the {foreign[0]} op in this policy's network. Export a frozen "
            "graph or a SavedModel."
        )
    model.ir_version = _IR_VERSION
    model.doc_string = MARK
    try:
        onnx.checker.check_model(model)
    except onnx.checker.ValidationError as error:
        cause = str(error).partition("\n")[0]
        raise ConfigError(f"tf2onnx can't convert this policy: {cause}") from None
    with atomic_path(path) as temporary:
        temporary.write_bytes(model.SerializeToString())


@contextlib.contextmanager
def _silent(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
