"""Several clips under one name: a folder, or the original DeepMimic's list of clips."""

from __future__ import annotations

import os
from pathlib import Path

from deepmimic.assets import pybullet_data
from tfharness.errors import FileError
from tfharness.system.text import peek_text, read_json_object

MAX_CLIPS = 1000
_MAX_LIST_BYTES = 2**20
_CLIP_SUFFIXES = ".txt", ".json", ".bvh", ".csv"


def clip_files(path: Path) -> list[Path] | None:
    """The clips that a folder holds or a list names, or None if `path` is neither.

    Raises:
        FileError: There are none or too many, the list is broken, or a clip is missing.
    """
    if os.path.isdir(path):
        files = [
            file
            for file in sorted(path.iterdir())
            if file.suffix.lower() in _CLIP_SUFFIXES and not file.name.startswith(".")
        ]
    elif '"motions"' in peek_text(path).lower():
        files = _listed(path)
    else:
        return None
    if not 0 < len(files) <= MAX_CLIPS:
        raise FileError(f"{path} has {len(files):,} clips, and must have 1 to {MAX_CLIPS:,}.")
    return files


def _listed(path: Path) -> list[Path]:
    entries = read_json_object(path, _MAX_LIST_BYTES).get("motions")
    if not isinstance(entries, list) or len(entries) > MAX_CLIPS:
        raise FileError(f"{path}: Motions must be a list of at most {MAX_CLIPS:,} clips.")
    files = []
    for number, entry in enumerate(entries, 1):
        fields = entry if isinstance(entry, dict) else {}
        name = {key.lower(): value for key, value in fields.items()}.get("file")
        if not isinstance(name, str):
            raise FileError(f'{path}: entry {number} of Motions must be {{"File": "PATH"}}.')
        files.append(_find(name.replace("\\", "/"), path))
    return files


def _find(name: str, list_path: Path) -> Path:
    """The original's paths start at its checkout, two folders above its lists."""
    for folder in (*list(list_path.absolute().parents)[:3], Path(), pybullet_data()):
        if os.path.isfile(folder / name):
            return folder / name
    raise FileError(f"{list_path} names {name[:200]!r}, which doesn't exist.")
