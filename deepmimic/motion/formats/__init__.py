"""Reading and writing motion files, in the format that their content or name shows."""

from __future__ import annotations

from pathlib import Path
from typing import Mapping, Sequence

from deepmimic.character.humanoid import humanoid
from deepmimic.character.loading import CharacterSource, load_character
from deepmimic.character.model import Character
from deepmimic.motion.bvh import Bvh
from deepmimic.motion.clip import Clip
from deepmimic.motion.formats.bvh_reader import read_bvh
from deepmimic.motion.formats.bvh_writer import (
    evenly_spaced,
    read_back,
    write_bvh,
    write_on_skeleton,
)
from deepmimic.motion.formats.csv_table import holds_numbers
from deepmimic.motion.formats.robot import (
    read_robot_clip,
    write_robot_clip,
    write_robot_csv,
)
from deepmimic.motion.limits import MAX_BYTES
from deepmimic.motion.retarget.to_humanoid import Fit, Retargeted, fit_humanoid, retarget
from tfharness.errors import ConfigError, FileError
from tfharness.system.files import PathLike, check_output, check_unused
from tfharness.system.text import peek_text, read_json_object


def _write_glb(clip: Clip, path: PathLike) -> None:
    from deepmimic.motion.formats.gltf import write_glb  # its library is slow to import

    write_glb(clip, path)


_WRITERS = {
    ".txt": write_robot_clip,
    ".json": write_robot_clip,
    ".csv": write_robot_csv,
    ".bvh": write_bvh,
    ".glb": _write_glb,
}


def read_motion(
    path: PathLike,
    character: CharacterSource = None,
    *,
    fps: float | None = None,
    quaternion_order: str | None = None,
) -> Clip:
    """Reads a clip of DeepMimic's or motion_imitation's or a CSV, or converts a BVH file.

    Args:
        path: The file. Its content shows its format.
        character: Whose motion it is, as for `load_character`. The default is the humanoid.
        fps: The frame rate of a CSV that has no column of times. The default is 30.
        quaternion_order: "wxyz" or "xyzw", for a CSV or a robot's clip. By default it is the
            format's own, or the one that keeps the character upright.

    Returns:
        The motion. Its `warnings` say what had to be assumed.

    Raises:
        FileError: The file can't be read, is damaged, is past a limit, or is another character's.
    """
    character = load_character(character)
    if peek_text(path).startswith("glTF"):
        raise FileError(f"{path} is glTF, which can be written but not read. Export it as BVH.")
    if is_bvh(path):
        return convert_bvh(path, character=character).clip
    return read_robot_clip(path, character, fps, quaternion_order)


def write_motion(clip: Clip, path: PathLike, skeleton: PathLike | Fit | None = None) -> None:
    """Writes a motion, whole or not at all.

    Args:
        clip: The motion.
        path: A name that ends in `.txt` or `.json` for a DeepMimic clip, in `.csv`, in
            `.bvh`, or in `.glb` for glTF with a skinned mesh.
        skeleton: A BVH file of a human. The motion is then written as BVH on that skeleton, with
            its names, units and axes. Only the humanoid's motion can be.

    Raises:
        FileError: The name has another suffix, the file can't be written, or the skeleton can't
            be read.
    """
    _check_name(path, skeleton is not None)
    if skeleton is None:
        _WRITERS[Path(path).suffix.lower()](clip, path)
    elif isinstance(skeleton, Fit):
        write_on_skeleton(clip, skeleton, path)
    else:
        write_on_skeleton(clip, read_skeleton(skeleton, clip.character), path)


def as_written(clip: Clip, path: PathLike) -> Clip:
    """The clip with the frames that `write_motion` gives it in this file."""
    return evenly_spaced(clip) if Path(path).suffix.lower() == ".bvh" else clip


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
    in_place: bool = False,
) -> Retargeted:
    """Retargets a BVH file. One on the character's own skeleton is taken as it is."""
    character = character or humanoid()
    bvh = read_bvh(path)
    own = None if joint_map or up else read_back(bvh, character)
    if own is not None:
        return Retargeted(own, 0.0, {})
    return retarget(_fit(bvh, path, character, joint_map, up), in_place)


def read_skeleton(
    path: PathLike,
    character: Character,
    joint_map: Mapping[str, str] | None = None,
    up: str | None = None,
) -> Fit:
    """Reads a BVH file for `write_motion` to put a motion on."""
    return _fit(read_bvh(path), path, character, joint_map, up)


def check_motion_output(
    path: PathLike, inputs: Sequence[object], overwrite: bool, on_skeleton: bool = False
) -> None:
    """Refuses a name that `write_motion` would, and any file but a motion to `overwrite`."""
    _check_name(path, on_skeleton)
    check_output(path, "a motion", _holds_motion, inputs=inputs)
    check_unused(path, overwrite)


def _holds_motion(path: Path) -> bool:
    """Whether a file is what its suffix says. A .txt or .json file could be anything."""
    if path.suffix.lower() in (".txt", ".json"):
        return "frames" in read_json_object(path, MAX_BYTES)
    if path.suffix.lower() == ".csv":
        return holds_numbers(path)
    return peek_text(path).lstrip().lower().startswith(("hierarchy", "gltf"))


def _fit(
    bvh: Bvh,
    path: PathLike,
    character: Character,
    joint_map: Mapping[str, str] | None,
    up: str | None,
) -> Fit:
    try:
        return fit_humanoid(bvh, character, joint_map, up)
    except ConfigError as error:
        raise FileError(f"{path}: {error}") from None


def _check_name(path: PathLike, on_skeleton: bool) -> None:
    suffix = Path(path).suffix.lower()
    if on_skeleton and suffix != ".bvh":
        raise FileError(f"Can't write {path}: a motion on your own skeleton must be named .bvh.")
    if suffix not in _WRITERS:
        raise FileError(
            f"Can't write {path}: the name must end in .txt, .json, .csv, .bvh or .glb."
        )
