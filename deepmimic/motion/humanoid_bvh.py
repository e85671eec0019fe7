"""BVH files on the humanoid's own skeleton: y up, in centimetres, facing +x."""

from __future__ import annotations

import numpy as np

from deepmimic.geometry import quaternion as quat
from deepmimic.motion import editing, skeleton
from deepmimic.motion.bvh import Bvh
from deepmimic.motion.clip import Clip
from deepmimic.motion.clip_file import MAX_FRAMES
from tfharness.system.files import PathLike, atomic_path

_CENTIMETRES = 100
_RESAMPLING_ERROR = 0.01  # radians


def _depth_first(link: int) -> list[int]:
    children = np.flatnonzero(link == skeleton.PARENTS).tolist()
    return [link, *(below for child in children for below in _depth_first(child))]


#: The links in the order of a BVH hierarchy, which isn't Bullet's.
_ORDER = _depth_first(0)


def write_bvh(clip: Clip, path: PathLike) -> None:
    clip = _evenly_spaced(clip)
    angles = [np.unwrap(_euler_zxy(clip.rotations[:, link]), axis=0) for link in _ORDER]
    rows = np.concatenate([clip.root_positions * _CENTIMETRES, *map(np.degrees, angles)], axis=1)
    frame_time = clip.duration / max(len(clip) - 1, 1)
    header = [
        "HIERARCHY",
        *_joint_lines(0),
        "MOTION",
        f"Frames: {len(clip)}",
        f"Frame Time: {frame_time:.10f}",
    ]
    with atomic_path(path) as temporary:
        np.savetxt(str(temporary), rows, fmt="%.5f", header="\n".join(header), comments="")


def as_clip(bvh: Bvh) -> Clip | None:
    """The motion as it is, if the skeleton is the one that `write_bvh` writes."""
    moving = [index for index, joint in enumerate(bvh.joints) if not joint.name.endswith("_end")]
    if [bvh.joints[index].name for index in moving] != [skeleton.NAMES[link] for link in _ORDER]:
        return None
    moving = [moving[_ORDER.index(link)] for link in range(skeleton.LINKS)]
    offsets = np.array([bvh.joints[index].offset for index in moving]) / _CENTIMETRES
    if not np.allclose(offsets[1:], skeleton.OFFSETS[1:], atol=1e-4):
        return None
    rotations = np.tile(quat.IDENTITY, (len(bvh.values), skeleton.LINKS, 1))
    for link in (0, *skeleton.MOTORS):
        rotations[:, link] = quat.positive(bvh.local(moving[link], bvh.values)[1])
    if np.abs(rotations[:, skeleton.HINGES, :2]).max() > 1e-3:  # edited, and no longer hinges
        return None
    positions = bvh.local(0, bvh.values)[0] / _CENTIMETRES
    times = np.arange(len(rotations)) * bvh.frame_time
    return Clip(times, positions, rotations, len(times) == 1, bvh.warnings)


def _joint_lines(link: int) -> list[str]:
    def offset(metres: np.ndarray) -> str:
        return "OFFSET " + " ".join(f"{value:.4f}" for value in metres * _CENTIMETRES)

    rotation = "Zrotation Xrotation Yrotation"
    body = [
        offset(skeleton.OFFSETS[link] * bool(link)),
        f"CHANNELS 3 {rotation}"
        if link
        else f"CHANNELS 6 Xposition Yposition Zposition {rotation}",
    ]
    children = np.flatnonzero(link == skeleton.PARENTS)
    for child in children:
        body += _joint_lines(int(child))
    if not len(children):
        tip = 2 * skeleton.CENTRES[link] - skeleton.RADII[link] * quat.Y * (
            not skeleton.CENTRES[link].any()
        )
        body += ["End Site", "{", "\t" + offset(tip), "}"]
    return [
        f"{'JOINT' if link else 'ROOT'} {skeleton.NAMES[link]}",
        "{",
        *("\t" + line for line in body),
        "}",
    ]


def _euler_zxy(rotations: np.ndarray) -> np.ndarray:
    """Each angle is taken off before the next is measured, which is safe at gimbal lock."""
    up = quat.rotate(rotations, quat.Y)
    z = np.arctan2(-up[:, 0], up[:, 1])
    x = np.arctan2(up[:, 2], np.hypot(up[:, 0], up[:, 1]))
    rest = quat.between(quat.multiply(quat.about(quat.Z, z), quat.about(quat.X, x)), rotations)
    return np.stack([z, x, quat.heading(rest)], axis=1)


def _evenly_spaced(clip: Clip) -> Clip:
    """BVH has one frame time. Uneven frames are resampled finely enough to keep their poses."""
    even = clip.replace(times=np.linspace(0, clip.times[-1], len(clip)))
    while len(clip) > 2 and 2 * len(even) <= MAX_FRAMES:
        poses = editing.at_times(even, clip.times).rotations
        if quat.angle_between(poses, clip.rotations).max() < _RESAMPLING_ERROR:
            break
        even = editing.at_times(clip, np.linspace(0, clip.times[-1], 2 * len(even) - 1))
    return even
