"""Reading and writing motion files, in the format that their content or name shows."""

from __future__ import annotations

from pathlib import Path
from typing import Mapping

from deepmimic.character.humanoid import humanoid
from deepmimic.character.model import Character
from deepmimic.motion.clip import Clip
from deepmimic.motion.formats.bvh_reader import read_bvh
from deepmimic.motion.formats.bvh_writer import read_back, write_bvh
from deepmimic.motion.formats.clip_file import read_clip, write_clip
from deepmimic.motion.retarget.to_humanoid import Retargeted, retarget
from tfharness.errors import ConfigError, FileError
from tfharness.system.files import PathLike
from tfharness.system.text import peek_text

_WRITERS = {".txt": write_clip, ".json": write_clip, ".bvh": write_bvh}


def read_motion(path: PathLike, character: Character | None = None) -> Clip:
    """Reads a DeepMimic clip, or converts a BVH file.

    Args:
        path: The file. Its content shows its format.
        character: Whose motion it is. The default is the humanoid.

    Returns:
        The motion. Its `warnings` say what had to be assumed.

    Raises:
        FileError: The file can't be read, is damaged, is past a limit, or is another character's.
    """
    character = character or humanoid()
    if is_bvh(path):
        return convert_bvh(path, character=character).clip
    return read_clip(path, character)


def write_motion(clip: Clip, path: PathLike) -> None:
    """Writes a motion, whole or not at all.

    Args:
        clip: The motion.
        path: A name that ends in `.txt` or `.json` for a DeepMimic clip, or in `.bvh`.

    Raises:
        FileError: The name has another suffix, or the file can't be written.
    """
    check_motion_name(path)
    _WRITERS[Path(path).suffix.lower()](clip, path)


def is_bvh(path: PathLike) -> bool:
    """Whether a file is BVH: by its content where that tells, and otherwise by its name."""
    start = peek_text(path).lstrip().lower()
    return start.startswith("hierarchy") or (
        Path(path).suffix.lower() == ".bvh" and not start.startswith("{")
    )


def convert_bvh(
    path: PathLike,
    joint_map: Mapping[str, str] | None = None,
    up: str | None = None,
    character: Character | None = None,
) -> Retargeted:
    """Retargets a BVH file. One on the character's own skeleton is taken as it is."""
    character = character or humanoid()
    bvh = read_bvh(path)
    own = None if joint_map or up else read_back(bvh, character)
    if own is not None:
        return Retargeted(own, 0.0, {})
    try:
        return retarget(bvh, character, joint_map, up)
    except ConfigError as error:
        raise FileError(f"{path}: {error}") from None


def check_motion_name(path: PathLike) -> None:
    """Refuses a name whose suffix isn't that of a format that can be written."""
    if Path(path).suffix.lower() not in _WRITERS:
        raise FileError(
            f"Can't write {path}: the name must end in .txt or .json for a clip, or in .bvh."
        )
