"""Writing BVH: on a user's skeleton, or on the character's own, y up and in centimetres."""

from __future__ import annotations

import re

import numpy as np

from deepmimic.character.model import Character
from deepmimic.geometry import quaternion as quat
from deepmimic.motion import editing
from deepmimic.motion.bvh import Bvh, euler_angles
from deepmimic.motion.clip import Clip
from deepmimic.motion.limits import MAX_FRAMES
from deepmimic.motion.retarget.from_humanoid import frames_for
from deepmimic.motion.retarget.to_humanoid import Fit
from tfharness.system.files import PathLike, atomic_path

_CENTIMETRES = 100
_RESAMPLING_ERROR = 0.01  # radians
_HIGHEST_RATE = 1000  # frames a second, of a resampled clip
_ROTATION_CHANNELS = "Zrotation Xrotation Yrotation"
_ROTATION_ORDER = 2, 0, 1


def write_bvh(clip: Clip, path: PathLike) -> None:
    """Writes a clip on its character's skeleton."""
    clip = evenly_spaced(clip)
    character = clip.character
    rotations = character.local_rotations(clip.rotations)
    columns = [clip.root_positions * _CENTIMETRES]
    for link in _file_order(character):
        angles = euler_angles(rotations[:, link], _ROTATION_ORDER)
        columns.append(np.degrees(np.unwrap(angles, axis=0)))
    hierarchy = "\n".join(["HIERARCHY", *_joint_lines(character, 0)])
    _write(hierarchy, np.concatenate(columns, axis=1), clip.duration, path)


def write_on_skeleton(clip: Clip, fit: Fit, path: PathLike) -> None:
    """Writes a clip under the hierarchy of a user's file."""
    clip = evenly_spaced(clip)
    _write(fit.bvh.hierarchy, frames_for(clip, fit), clip.duration, path)


def _write(hierarchy: str, rows: np.ndarray, seconds: float, path: PathLike) -> None:
    with atomic_path(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write(f"{hierarchy}\nMOTION\nFrames: {len(rows)}\n")
        file.write(f"Frame Time: {seconds / max(len(rows) - 1, 1):.10f}\n")
        np.savetxt(file, rows, fmt="%.5f")


def read_back(bvh: Bvh, character: Character) -> Clip | None:
    """The motion as it is if the skeleton is the one that `write_bvh` writes, and else None."""
    order = _file_order(character)
    moving = [index for index, joint in enumerate(bvh.joints) if joint.channels]
    if [bvh.joints[index].name for index in moving] != [_name(character, link) for link in order]:
        return None
    joints = [moving[order.index(link)] for link in range(character.link_count)]
    offsets = np.array([bvh.joints[index].offset for index in joints]) / _CENTIMETRES
    if not np.allclose(offsets[1:], character.offsets[1:], atol=1e-4):
        return None
    rotations = np.tile(quat.IDENTITY, (len(bvh.values), character.link_count, 1))
    for link in (0, *character.motors):
        local = bvh.local(joints[link], bvh.values)[1]
        rotations[:, link] = quat.positive(quat.between(character.rest_rotations[link], local))
    if (np.abs(rotations[:, character.hinges, :2]) > 1e-3).any():  # edited, and no longer hinges
        return None
    positions = bvh.local(0, bvh.values)[0] / _CENTIMETRES
    times = np.arange(len(rotations)) * bvh.frame_time
    return Clip(times, positions, rotations, len(times) == 1, bvh.warnings, character)


def _children(character: Character, link: int) -> list[int]:
    return np.flatnonzero(character.parents == link).tolist()


def _file_order(character: Character, link: int = 0) -> list[int]:
    """The links depth first, as a BVH hierarchy lists them."""
    order = [link]
    for child in _children(character, link):
        order += _file_order(character, child)
    return order


def _name(character: Character, link: int) -> str:
    """The link's name as one word that can't be taken for the file's own punctuation."""
    return re.sub(r"[^\w.:-]", "_", character.names[link])


def _joint_lines(character: Character, link: int) -> list[str]:
    if link == 0:
        title = "ROOT"
        channels = f"CHANNELS 6 Xposition Yposition Zposition {_ROTATION_CHANNELS}"
        body = [_offset_line(np.zeros(3)), channels]
    else:
        title = "JOINT"
        body = [_offset_line(character.offsets[link]), f"CHANNELS 3 {_ROTATION_CHANNELS}"]
    children = _children(character, link)
    for child in children:
        body += _joint_lines(character, child)
    if not children:
        body += ["End Site", "{", "\t" + _offset_line(_tip(character, link)), "}"]
    return [f"{title} {_name(character, link)}", "{", *("\t" + line for line in body), "}"]


def _tip(character: Character, link: int) -> np.ndarray:
    """Where the bone of a link with no children ends. Editors drop a bone of no length."""
    if character.centres[link].any():
        return 2 * character.centres[link]
    return -0.04 * character.size * quat.Y


def _offset_line(metres: np.ndarray) -> str:
    return "OFFSET " + " ".join(f"{value:.4f}" for value in metres * _CENTIMETRES)


def evenly_spaced(clip: Clip) -> Clip:
    """BVH has one frame time. Uneven frames are resampled to keep their poses, within a limit."""
    even = clip.replace(times=np.linspace(0, clip.times[-1], len(clip)))
    while len(clip) > 2 and 2 * len(even) <= min(MAX_FRAMES, _HIGHEST_RATE * clip.duration):
        poses = editing.at_times(even, clip.times).rotations
        if quat.angle_between(poses, clip.rotations).max() < _RESAMPLING_ERROR:
            break
        even = editing.at_times(clip, np.linspace(0, clip.times[-1], 2 * len(even) - 1))
    return even
