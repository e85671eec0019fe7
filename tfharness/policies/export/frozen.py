"""The frozen graph: one `GraphDef`, with the weights as constants."""

from __future__ import annotations

from tfharness.policies.export.serving import ServingGraph
from tfharness.system.files import PathLike, atomic_path


def write_frozen(graph: ServingGraph, path: PathLike) -> None:
    """Write the graph to one file."""
    with atomic_path(path) as temporary:
        temporary.write_bytes(graph.definition.SerializeToString())
