"""Reading and writing motion files, in the format that their content or name shows."""

from __future__ import annotations

from pathlib import Path
from typing import Mapping, Sequence

from deepmimic.character.humanoid import humanoid
from deepmimic.character.loading import CharacterSource, load_character
from deepmimic.character.model import Character
from deepmimic.motion.bvh import Bvh
from deepmimic.motion.clip import Clip
from deepmimic.motion.formats import bvh_writer, captures, gltf_writer, robot
from deepmimic.motion.formats.bvh_reader import read_bvh
from deepmimic.motion.formats.csv_table import holds_numbers
from deepmimic.motion.formats.scene import split_take
from deepmimic.motion.limits import MAX_BYTES
from deepmimic.motion.retarget.to_biped import to_biped
from deepmimic.motion.retarget.to_humanoid import Fit, Retargeted, fit_humanoid, retarget
from tfharness.errors import ConfigError, FileError, check_number
from tfharness.system.files import PathLike, check_output, check_unused
from tfharness.system.text import peek_text, read_json_object

#: Of the files that are read.
SUFFIXES = (*robot.SUFFIXES, *captures.SUFFIXES)
_WRITERS = {
    ".txt": robot.write_robot_clip,
    ".json": robot.write_robot_clip,
    ".csv": robot.write_robot_csv,
    ".bvh": bvh_writer.write_bvh,
    ".glb": gltf_writer.write_glb,
}


def read_motion(
    path: PathLike,
    character: CharacterSource = None,
    *,
    fps: float | None = None,
    quaternion_order: str | None = None,
) -> Clip:
    """Reads a character's own clip, or a human's motion, which it puts on the character.

    Args:
        path: BVH, FBX, glTF or SMPL; or a clip as JSON, as a CSV or as GMR's pickle. `FILE#TAKE`
            picks one of several takes or figures, by its name or number.
        character: Whose motion it is, as for `load_character`. The default is the humanoid.
        fps: The frame rate of a CSV, or of SMPL or GMR, in place of the file's own or else 30.
        quaternion_order: "wxyz" or "xyzw", for a CSV or a robot's clip. By default it is the
            format's own, or the one that keeps the character upright.

    Returns:
        The motion. Its `warnings` say what had to be assumed.

    Raises:
        FileError: The file can't be read, is damaged, is past a limit, or is another character's.
        ConfigError: It is a human's motion, and the character isn't a biped.
    """
    character = load_character(character)
    return on_character(read_source(path, character, fps, quaternion_order).clip, character)


def read_source(
    path: PathLike,
    character: Character,
    fps: float | None = None,
    quaternion_order: str | None = None,
    joint_map: Mapping[str, str] | None = None,
    up: str | None = None,
    in_place: bool = False,
) -> Retargeted:
    """The character's own clip as it is, or a human's motion on the humanoid's joints."""
    if fps is not None:
        check_number("fps", fps, 0.001, 100_000)
    bvh = captures.read_capture(path, fps)
    if bvh is None:
        return Retargeted(robot.read_robot_clip(path, character, fps, quaternion_order))
    for body in [] if joint_map or up else [character, humanoid()]:
        own = bvh_writer.read_back(bvh, body) or gltf_writer.read_back(bvh, body)
        if own is not None:
            return Retargeted(own, 0.0)
    body = character if character.has_joints_of(humanoid()) else humanoid()
    return retarget(_fit(bvh, path, body, joint_map, up), in_place)


def on_character(clip: Clip, character: Character) -> Clip:
    """A clip from `read_source`, retargeted unless it is the character's already."""
    return clip if clip.character == character else to_biped(clip, character)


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
        bvh_writer.write_on_skeleton(clip, skeleton, path)
    else:
        bvh_writer.write_on_skeleton(clip, read_skeleton(skeleton, clip.character), path)


def as_written(clip: Clip, path: PathLike) -> Clip:
    """The clip with the frames that `write_motion` gives it in this file."""
    return bvh_writer.evenly_spaced(clip) if Path(path).suffix.lower() == ".bvh" else clip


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
    files = [split_take(one)[0] if isinstance(one, (str, Path)) else one for one in inputs]
    check_output(path, "a motion", _holds_motion, inputs=files)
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
