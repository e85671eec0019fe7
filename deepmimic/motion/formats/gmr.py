"""Reading the pickled robot clips that GMR writes. Nothing that such a file names is run."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.model import Character
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.clip import Clip
from deepmimic.motion.formats.clip_file import clip_from_rows
from deepmimic.motion.limits import MAX_BYTES, MAX_FRAMES
from tfharness import toolkit
from tfharness.errors import FileError
from tfharness.system.files import PathLike
from tfharness.system.text import read_bytes

_ARRAYS = "root_pos", "root_rot", "dof_pos"
#: Metres, for the humanoid, by which a link may be from where the file saw it.
_SAME_ROBOT = 0.05
_CHECKED_FRAMES = 100


def read_gmr(path: PathLike, character: Character, fps: float | None) -> Clip:
    """Its numbers as a clip, still in the file's axes. It has z up, and w last in a quaternion."""
    data = read_bytes(path, MAX_BYTES)
    try:
        content = toolkit.read_pickle(data)
    except toolkit.LimitError as error:
        raise FileError(f"{path} {error}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, MemoryError):
        raise FileError(f"{path} is damaged, or isn't a pickle.") from None
    parts = [content.get(key) for key in _ARRAYS] if isinstance(content, dict) else [None]
    arrays = [part for part in parts if isinstance(part, np.ndarray) and part.ndim == 2]
    if len(arrays) < len(_ARRAYS) or len({len(array) for array in arrays}) > 1:
        raise FileError(
            f"{path} is no clip of GMR's, with a row for each frame in {', '.join(_ARRAYS)}."
        )
    places, turns, angles = arrays
    if (places.shape[1], turns.shape[1]) != (3, 4) or not 0 < len(places) <= MAX_FRAMES:
        raise FileError(
            f"{path} must have 1 to {MAX_FRAMES:,} rows, with 3 in root_pos and 4 in root_rot."
        )
    if angles.shape[1] != len(character.hinges) or len(character.balls):
        raise FileError(
            f"{path} has {angles.shape[1]} joint angles, which don't fit the {character.name}. "
            "Give the robot that it was made for with --character."
        )
    rate = fps or content.get("fps")
    if not (isinstance(rate, (int, float, np.integer, np.floating)) and 0.001 <= rate <= 100_000):
        raise FileError(f"{path} gives no frame rate as fps. Say it with --clip-fps.")
    with np.errstate(all="ignore"):
        rows = np.c_[np.full(len(places), 1 / rate), places, turns, angles].real.astype(float)
        clip = clip_from_rows(rows, {"loop": False}, character, path)
        _check_robot(content, clip, path)
    return clip


def _check_robot(content: Mapping[str, Any], clip: Clip, path: PathLike) -> None:
    """Its joints have no names, but where it has the links' places, those show whose they are."""
    names, places = content.get("link_body_list"), content.get("local_body_pos")
    if not (isinstance(names, list) and isinstance(places, np.ndarray)):
        return
    character = clip.character
    shared = [
        (n, character.index[name])
        for n, name in enumerate(map(str, names))
        if name in character.index
    ]
    if not shared or places.shape != (len(clip), len(names), 3):
        return
    theirs, ours = map(list, zip(*shared))
    frames = slice(None, None, len(clip) // _CHECKED_FRAMES + 1)
    rotations = clip.rotations[frames].copy()
    rotations[:, 0] = character.clip_root_frame
    world = kinematics.world_rotations(character, rotations)
    joints = kinematics.joints_from(character, np.zeros(3), world)
    misses = joints[:, ours] - places[frames][:, theirs]
    worst = np.sqrt(quat.dot(misses, misses)).max(axis=0)
    if not worst.max() <= _SAME_ROBOT * character.size:
        raise FileError(
            f"{path} was made for another robot: with its angles, the {character.name}'s "
            f"{character.names[ours[worst.argmax()]]} is {100 * worst.max():.0f} cm from where "
            "it says."
        )
