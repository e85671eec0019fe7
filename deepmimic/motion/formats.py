"""Motion files of either format: DeepMimic's clips and BVH."""

from __future__ import annotations

from pathlib import Path
from typing import Mapping

from deepmimic.motion.bvh import read_bvh
from deepmimic.motion.clip import Clip
from deepmimic.motion.clip_file import read_clip, write_clip
from deepmimic.motion.humanoid_bvh import write_bvh
from deepmimic.motion.retarget import Retargeted, retarget
from tfharness.errors import ConfigError, FileError
from tfharness.system.files import PathLike
from tfharness.system.text import peek_text

_WRITERS = {".txt": write_clip, ".json": write_clip, ".bvh": write_bvh}


def is_bvh(path: PathLike) -> bool:
    """By its content where that tells, and otherwise by its name."""
    start = peek_text(path).lstrip().lower()
    return start.startswith("hierarchy") or (
        Path(path).suffix.lower() == ".bvh" and not start.startswith("{")
    )


def convert_bvh(
    path: PathLike, joint_map: Mapping[str, str] | None = None, up: str | None = None
) -> Retargeted:
    try:
        return retarget(read_bvh(path), joint_map, up)
    except ConfigError as error:
        raise FileError(f"{path}: {error}") from None


def read_motion(path: PathLike) -> Clip:
    """A clip, or a BVH file retargeted to the humanoid."""
    return convert_bvh(path).clip if is_bvh(path) else read_clip(path)


def check_motion_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in _WRITERS:
        raise FileError(
            f"Can't write {path}: the name must end in .txt or .json for a clip, or in .bvh."
        )


def write_motion(clip: Clip, path: PathLike) -> None:
    """A clip or BVH, by the file's suffix."""
    check_motion_name(path)
    _WRITERS[Path(path).suffix.lower()](clip, path)
