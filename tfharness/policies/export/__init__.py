"""A policy as a file that runs where this package isn't installed."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from tfharness.errors import ConfigError, FileError
from tfharness.policies.export.frozen import write_frozen
from tfharness.policies.export.onnx import write_onnx
from tfharness.policies.export.saved_model import write_saved_model
from tfharness.policies.export.sb3.writing import write_sb3
from tfharness.policies.export.serving import MARK, serving_graph
from tfharness.policies.neural import NeuralPolicy
from tfharness.rollout.envs.wrappers import STATISTICS_KEY
from tfharness.system.files import PathLike, check_output

_WRITERS = {"saved_model": write_saved_model, "frozen": write_frozen, "onnx": write_onnx}
_SUFFIXES = {"": "saved_model", ".pb": "frozen", ".onnx": "onnx", ".zip": "sb3"}
FORMATS = (*_WRITERS, "sb3")


def export_policy(
    policy: NeuralPolicy, path: PathLike, format: str | None = None, *, overwrite: bool = False
) -> dict[str, Any]:
    """Write a policy's noiseless actions, with its normalizer and memory, for other runtimes.

    Args:
        policy: An agent's `policy`, or one from `load_policy` or `import_policy`.
        path: The file or folder to write. It may replace an earlier export.
        format: "saved_model", "frozen", "onnx" or "sb3". By default `.pb` means a frozen graph,
            `.onnx` ONNX, `.zip` a model of Stable-Baselines3,
            and a name with no suffix means a SavedModel.
        overwrite: Whether it may replace a file that another program wrote.

    Returns:
        The `format`, and the `inputs` and `outputs`, which map each tensor's name to its dtype
        and shape, as in `{"obs": "float32 [None, 4]"}`. For "sb3" those are empty, and `model` is
        the class that loads it.

    Raises:
        ConfigError: The format or the suffix is unknown, an extra isn't installed, or the format
            can't express a part of the policy.
        FileError: The path can't be written, or holds something else.
    """
    if not os.fspath(path):
        raise FileError("The name to export to is empty.")
    format = format or _format_of(Path(path))
    if format not in FORMATS:
        raise ConfigError(f"There is no export format {format!r}. Use {', '.join(FORMATS)}.")
    if format != "saved_model":
        check_output(path, "an export of ours", None if overwrite else _is_export)
    if not isinstance(policy, NeuralPolicy):
        raise ConfigError(
            f"Can't export a {type(policy).__name__}: an export is built from the graph of an "
            "agent's policy or an imported one. For a graph of your own, save it with "
            "tf.train.Saver and export what import_policy makes of that."
        )
    if policy.metadata.get(STATISTICS_KEY):
        raise ConfigError(
            "This policy was trained under NormalizeObservation, whose statistics no export holds. "
            "Train without that wrapper: a policy's own normalizer is exported with it."
        )
    if format == "sb3":
        return {"format": format, "inputs": {}, "outputs": {}, "model": write_sb3(policy, path)}
    graph = serving_graph(policy)
    _WRITERS[format](graph, path)
    return {"format": format, "inputs": graph.inputs, "outputs": graph.outputs}


def _is_export(path: Path) -> bool:
    return MARK.encode() in path.read_bytes()


def _format_of(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    if suffix[1:].isdigit() or os.path.isdir(path):  # "model-1.2" is a folder's name
        return "saved_model"
    raise ConfigError(
        f"There is no export format for {suffix!r}. End the name in .onnx, .pb or .zip, give it "
        "no suffix for a SavedModel, or say which with --format."
    )
