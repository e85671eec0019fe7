"""Parsing a saved graph's file into a `MetaGraphDef`, within limits on its size."""

from __future__ import annotations

import contextlib
from typing import Iterator

from google.protobuf import message, text_format

from tfharness.errors import CheckpointError, HarnessError
from tfharness.graph import compat, saver
from tfharness.graph.compat import Message, tf, v1
from tfharness.graph.saved_files import SavedFiles
from tfharness.system.files import PathLike

MAX_GRAPH_BYTES = 2**30
MAX_TEXT_GRAPH_BYTES = 64 * 2**20
MAX_OPS = 200_000


def read_meta_graph(files: SavedFiles) -> Message:
    """Parse the graph's file. A frozen graph becomes a `MetaGraphDef` with only its ops."""
    path = files.graph
    if path is None:
        raise CheckpointError(
            f"{files.variables} has variables but no graph: {files.variables}.meta is missing. "
            "Build the network in a GraphScope, and call scope.restore()."
        )
    meta_graph = v1.MetaGraphDef()
    saved_model = compat.SavedModel()
    target = {"checkpoint": meta_graph, "frozen": meta_graph.graph_def, "saved_model": saved_model}
    try:
        _require_at_most(path, path.stat().st_size, MAX_GRAPH_BYTES)
        data = path.read_bytes()
    except OSError as error:
        raise CheckpointError(f"Can't read {path}: {error.strerror}.") from None
    with reporting_damage(path):
        if _is_text(data):
            _require_at_most(path, len(data), MAX_TEXT_GRAPH_BYTES)
            text_format.Parse(data.decode("utf-8-sig"), target[files.kind])
        else:
            target[files.kind].ParseFromString(data)
    if saved_model.meta_graphs:
        serving = (m for m in saved_model.meta_graphs if "serve" in m.meta_info_def.tags)
        return next(serving, saved_model.meta_graphs[0])
    return meta_graph


def check_limits(graph_def: Message, source: PathLike) -> None:
    """Raise a `CheckpointError` for a graph with no ops, too many, or too large tensors."""
    nodes = list(graph_def.node)
    if not nodes:
        raise CheckpointError(f"{source} is damaged, or isn't a graph: it has no ops.")
    nodes += [node for function in graph_def.library.function for node in function.node_def]
    if len(nodes) > MAX_OPS:
        raise CheckpointError(f"{source} has {len(nodes):,} ops. The limit is {MAX_OPS:,}.")
    # A constant that repeats one value takes a few bytes in the file, whatever its shape.
    constants = [
        (_sizes(value.tensor.tensor_shape), tf.as_dtype(value.tensor.dtype))
        for node in nodes
        for value in node.attr.values()
        if value.HasField("tensor")
    ]
    saver.check_size(source, "constants", constants)
    variables = [
        (_sizes(node.attr["shape"].shape), tf.as_dtype(node.attr["dtype"].type))
        for node in nodes
        if node.op in compat.VARIABLE_OPS
    ]
    saver.check_size(source, "variables", variables)


@contextlib.contextmanager
def reporting_damage(source: PathLike) -> Iterator[None]:
    """Report whatever protobuf or TensorFlow raises for a malformed graph as a damaged file."""
    malformed = (LookupError, TypeError, ValueError, AttributeError, RuntimeError, AssertionError)
    try:
        yield
    except (message.Error, text_format.Error, tf.errors.OpError, HarnessError, *malformed) as error:
        if isinstance(error, CheckpointError):
            raise
        raise CheckpointError(
            f"{source} is damaged, or isn't a graph that this TensorFlow can open: "
            f"{saver.first_line(error)}"
        ) from None


def _is_text(data: bytes) -> bool:
    """Every op in a binary graph is tagged with the byte 0x12, which text never holds."""
    return b"\x12" not in data


def _sizes(shape: Message) -> list[int]:
    return [abs(dim.size) for dim in shape.dim]


def _require_at_most(path: PathLike, size: int, limit: int) -> None:
    if size > limit:
        raise CheckpointError(f"{path} has {size:,} bytes. The limit is {limit // 2**20:,} MB.")
