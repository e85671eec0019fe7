"""Several clips under one name: a folder, or the original DeepMimic's list of clips."""

from __future__ import annotations

import os
import re
from pathlib import Path

from deepmimic.assets import installed_data
from deepmimic.motion.formats import SUFFIXES, split_take
from tfharness.errors import FileError
from tfharness.system.text import read_json_object, read_text

MAX_CLIPS = 5000
_MAX_LIST_BYTES = 2**20


def clip_files(path: Path) -> list[tuple[Path, float]] | None:
    """The clips that a folder holds or a list names, with their weights. None if it is neither.

    Raises:
        FileError: There are none or too many, the list is broken, or a clip is missing.
    """
    if os.path.isdir(path):
        files = [
            (file, 1.0)
            for file in sorted(path.iterdir())
            if file.suffix.lower() in SUFFIXES and not file.name.startswith(".")
        ]
    elif _is_list(path):
        files = _listed(path)
    else:
        return None
    if not 0 < len(files) <= MAX_CLIPS:
        raise FileError(f"{path} has {len(files):,} clips, and must have 1 to {MAX_CLIPS:,}.")
    return files


def _is_list(path: Path) -> bool:
    if not os.path.isfile(path) or path.stat().st_size > _MAX_LIST_BYTES:
        return False
    return bool(re.search(r'(?i)"motions"\s*:', read_text(path, _MAX_LIST_BYTES)))


def _listed(path: Path) -> list[tuple[Path, float]]:
    entries = read_json_object(path, _MAX_LIST_BYTES).get("motions")
    if not isinstance(entries, list) or len(entries) > MAX_CLIPS:
        raise FileError(f"{path}: Motions must be a list of at most {MAX_CLIPS:,} clips.")
    files = []
    for number, entry in enumerate(entries, 1):
        fields = {k.lower(): v for k, v in entry.items()} if isinstance(entry, dict) else {}
        name, weight = fields.get("file"), fields.get("weight", 1)
        if not (isinstance(name, str) and isinstance(weight, (int, float)) and 0 <= weight < 1e9):
            raise FileError(
                f'{path}: entry {number} of Motions must be like {{"File": "PATH", "Weight": 1}}.'
            )
        if weight:
            files.append((_find(name.replace("\\", "/"), path), float(weight)))
    return files


def _find(name: str, list_path: Path) -> Path:
    """The original's paths start at its checkout, two folders above its lists."""
    for folder in (*list(list_path.absolute().parents)[:3], Path(), *installed_data()):
        if os.path.isfile(split_take(folder / name)[0]):
            return folder / name
    raise FileError(f"{list_path} names {name[:200]!r}, which doesn't exist.")
