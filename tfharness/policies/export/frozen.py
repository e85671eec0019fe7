"""The frozen graph: one `GraphDef`, with the weights as constants."""

from __future__ import annotations

from pathlib import Path

from google.protobuf.message import DecodeError

from tfharness.graph.compat import v1
from tfharness.policies.export.serving import ServingGraph
from tfharness.system.files import PathLike, atomic_path


def write_frozen(graph: ServingGraph, path: PathLike) -> None:
    """Write the graph to one file."""
    with atomic_path(path) as temporary:
        temporary.write_bytes(graph.definition.SerializeToString())


def is_frozen(path: Path) -> bool:
    """Tell whether a file holds a `GraphDef`."""
    try:
        nodes = v1.GraphDef.FromString(path.read_bytes()).node
    except DecodeError:
        return False
    return len(nodes) > 0 and all(node.op for node in nodes)
