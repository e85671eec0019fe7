"""The table of formats that hold a human's motion on a skeleton of its own."""

from __future__ import annotations

from pathlib import Path
from typing import Callable, NamedTuple

from deepmimic.motion.bvh import Bvh
from deepmimic.motion.formats.bvh_reader import read_bvh
from deepmimic.motion.formats.fbx import read_fbx
from deepmimic.motion.formats.gltf_reader import read_gltf
from deepmimic.motion.formats.scene import split_take
from deepmimic.motion.formats.smpl import read_smpl
from tfharness.errors import FileError
from tfharness.system.files import PathLike
from tfharness.system.text import peek_text


class _Format(NamedTuple):
    #: How its files begin, in lower case.
    starts: tuple[str, ...]
    suffixes: tuple[str, ...]
    #: Takes the file, the take that is wanted, and the frame rate if the user gave one.
    read: Callable[[str, str | None, float | None], Bvh]
    has_takes: bool = False


_FORMATS = [
    _Format(("hierarchy",), (".bvh",), lambda path, take, fps: read_bvh(path)),
    _Format(("kaydara fbx", "; fbx"), (".fbx",), read_fbx, has_takes=True),
    _Format(("gltf",), (".glb", ".gltf"), read_gltf, has_takes=True),
    _Format(("pk\x03\x04",), (".npz",), read_smpl),
]
SUFFIXES = tuple(suffix for one in _FORMATS for suffix in one.suffixes)


def read_capture(source: PathLike, fps: float | None = None) -> Bvh | None:
    """The motion in `FILE` or `FILE#TAKE`, or None if it is in none of these formats."""
    path, take = split_take(source)
    found = _format_of(path)
    if take is not None and not (found and found.has_takes):
        raise FileError(f"{path} has only one take. Leave out #{take}.")
    return found.read(path, take, fps) if found else None


def _format_of(path: str) -> _Format | None:
    """By the file's content where that tells, and otherwise by its name."""
    start, suffix = peek_text(path).lstrip().lower(), Path(path).suffix.lower()
    by_content = [one for one in _FORMATS if start.startswith(one.starts)]
    is_clip = start.startswith("{") and suffix != ".gltf"
    by_name = [one for one in _FORMATS if suffix in one.suffixes and not is_clip]
    return next(iter(by_content + by_name), None)
