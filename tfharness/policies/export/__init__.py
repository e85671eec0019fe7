"""A policy as a file that runs where this package isn't installed."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tfharness.errors import ConfigError
from tfharness.policies.export.frozen import write_frozen
from tfharness.policies.export.saved_model import write_saved_model
from tfharness.policies.export.serving import serving_graph
from tfharness.policies.neural import NeuralPolicy
from tfharness.system.files import PathLike

_WRITERS = {"saved_model": write_saved_model, "frozen": write_frozen}
FORMATS = tuple(_WRITERS)


def export_policy(
    policy: NeuralPolicy, path: PathLike, format: str | None = None
) -> dict[str, Any]:
    """Write a policy's noiseless actions, with its normalizer and memory, for other runtimes.

    Args:
        policy: An agent's `policy`, or one from `load_policy`.
        path: The file or folder to write.
        format: "saved_model" or "frozen". By default a path that ends in `.pb` gets a frozen
            graph, and any other a SavedModel.

    Returns:
        The `format`, and the `inputs` and `outputs`, which map each tensor's name to its dtype
        and shape, as in `{"obs": "float32 [None, 4]"}`.

    Raises:
        ConfigError: The format is unknown.
        FileError: The path can't be written, or is a SavedModel's folder and isn't empty.
    """
    if not format:
        format = "frozen" if Path(path).suffix.lower() == ".pb" else "saved_model"
    if format not in FORMATS:
        raise ConfigError(f"There is no export format {format!r}. Use {' or '.join(FORMATS)}.")
    graph = serving_graph(policy)
    _WRITERS[format](graph, path)
    return {"format": format, "inputs": graph.inputs, "outputs": graph.outputs}
