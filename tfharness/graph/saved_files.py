"""Finding the files of a graph that TensorFlow saved. This module doesn't import TensorFlow."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from tfharness.errors import CheckpointError
from tfharness.system.files import PathLike

_SAVED_MODEL_NAMES = ("saved_model.pb", "saved_model.pbtxt")
_CHECKPOINT_SUFFIX = re.compile(r"\.(meta|index|data-\d{5}-of-\d{5})$")
# A binary GraphDef starts with its first node's name and op, and a text one with `node {`.
_GRAPH_START = re.compile(rb"\n[\x80-\xff]{0,4}[\x01-\x7f]\n[\x01-\x7f][\w./>-]+\x12|\s*node\s*\{")
_FROZEN_SUFFIXES = (".pb", ".pbtxt")
_NEWEST_LINE = re.compile(rb'model_checkpoint_path\s*:\s*"(.+)"')
#: The last bytes of a checkpoint that is one file.
_TABLE_END = bytes.fromhex("57fb808b247547db")


class SavedFiles(NamedTuple):
    """Where the parts of a saved graph are.

    Attributes:
        kind: "checkpoint" (from a `Saver`), "frozen" or "saved_model".
        graph: the file that holds the ops; None for a checkpoint with no `.meta`.
        variables: the prefix of the files that hold the variables; None if there are none.
    """

    kind: str
    graph: Path | None
    variables: Path | None


def find_saved_graph(path: PathLike) -> SavedFiles | None:
    """Find the saved graph that `path` means, or return None if it means none.

    `path` may be a checkpoint's prefix, any one of the files, or their folder. Raises
    `CheckpointError` for a folder that holds several with nothing to say which is the newest.
    """
    if not os.fspath(path):
        return None
    path = Path(path)
    try:
        return _in_folder(path) if os.path.isdir(path) else _at(path)
    except OSError as error:
        raise CheckpointError(f"Can't read {path}: {error.strerror}.") from None


def require_saved_graph(path: PathLike) -> SavedFiles:
    """As `find_saved_graph`, but raise a `CheckpointError` if there is none."""
    files = find_saved_graph(path)
    if files is not None:
        return files
    problem = "isn't a saved graph" if os.path.exists(path) else "doesn't exist"
    raise CheckpointError(
        f"{path} {problem}. Give a Saver checkpoint (such as model.ckpt, for model.ckpt.index), a "
        "frozen .pb file or a SavedModel's folder."
    )


def _at(path: Path) -> SavedFiles | None:
    if path.name in _SAVED_MODEL_NAMES and os.path.isfile(path):
        variables = path.parent / "variables" / "variables"
        return SavedFiles("saved_model", path, variables if _has(variables, ".index") else None)
    prefix = Path(_CHECKPOINT_SUFFIX.sub("", str(path)))
    meta = Path(f"{prefix}.meta") if _has(prefix, ".meta") else None
    # Before TF 0.12, the variables were in one file, called by the prefix itself.
    has_variables = _has(prefix, ".index") or (
        os.path.isfile(prefix) and (meta is not None or _is_table(prefix))
    )
    if meta is not None or has_variables:
        return SavedFiles("checkpoint", meta, prefix if has_variables else None)
    if not os.path.isfile(path):
        return None
    if path.suffix.lower() in _FROZEN_SUFFIXES or _GRAPH_START.match(_start(path)):
        return SavedFiles("frozen", path, None)
    return None


def _in_folder(folder: Path) -> SavedFiles | None:
    for name in _SAVED_MODEL_NAMES:
        if os.path.isfile(folder / name):
            return _at(folder / name)
    if os.path.isfile(folder / "checkpoint"):
        # Only the name counts: the rest of the path is where the folder was when it was written.
        newest = _NEWEST_LINE.search(_start(folder / "checkpoint"))
        files = _at(folder / _unescaped(newest[1])) if newest else None
        if files is not None:
            return files
    for suffixes in ((".index", ".meta"), _FROZEN_SUFFIXES):
        paths = [path for path in sorted(folder.iterdir()) if path.suffix.lower() in suffixes]
        found = list(dict.fromkeys(filter(None, map(_at, paths))))
        if len(found) > 1:
            some = ", ".join(str(files.variables or files.graph) for files in found[:5])
            raise CheckpointError(f"{folder} holds several saved graphs. Name one: {some}.")
        if found:
            return found[0]
    return None


def _has(prefix: Path, suffix: str) -> bool:
    return os.path.isfile(f"{prefix}{suffix}")


def _unescaped(path: bytes) -> str:
    """The file's name in a path of protobuf's text, where bytes past ASCII may be octal."""
    raw = path.decode("unicode_escape", errors="replace").encode("latin-1", errors="replace")
    return re.split(r"[/\\]", os.fsdecode(raw))[-1]


def _is_table(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(_TABLE_END), 0))
        return file.read() == _TABLE_END


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)
