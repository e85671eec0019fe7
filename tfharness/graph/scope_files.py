"""The file that `GraphScope.save` writes, and the reading of whatever `restore` takes."""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping, NamedTuple

import numpy as np

from tfharness import checkpoint
from tfharness.graph import renaming, saver
from tfharness.graph.compat import Variable
from tfharness.system.files import PathLike, check_output, starts_with


class Saved(NamedTuple):
    """What a checkpoint holds for a scope."""

    values: dict[str, np.ndarray]
    streams: dict[str, Any]
    report: saver.RestoreReport


def write(
    path: PathLike, weights: Mapping[str, np.ndarray], streams: Mapping[str, Any], extra: object
) -> None:
    """Write a scope's state, in place of nothing but an earlier one."""
    check_output(
        path, "a scope's checkpoint", lambda file: "scope" in checkpoint.read(file, replay=False)
    )
    checkpoint.write(path, {"weights": weights, "scope": {"streams": streams, "extra": extra}})


def read(
    path: PathLike,
    variables: Mapping[str, Variable],
    former_names: Mapping[str, str],
    partial: bool,
    rename: Mapping[str, str],
) -> Saved:
    """Return what fits `variables`, or raise a `CheckpointError` as `GraphScope.restore` says."""
    is_ours = starts_with(path, checkpoint.MAGIC)
    content: dict[str, Any] = (
        checkpoint.read(path, replay=False) if is_ours else {"weights": saver.read_variables(path)}
    )
    with checkpoint.parsing(path):
        own = content.get("scope", {"streams": {}, "extra": None})
        streams, extra = {} if partial or rename else dict(own["streams"]), own["extra"]
        saved, sources = renaming.as_in_scope(content["weights"], variables, rename, former_names)
    values, report = saver.match(variables, saved)
    if not (partial and values):
        saver.require_match(report, path)
    if not is_ours:
        renaming.require_same_gates(variables, report.restored, sources, path)
    return Saved(values, streams, dataclasses.replace(report, state=extra))
