"""Trimming, resampling and mirroring a clip. Each returns a new one."""

from __future__ import annotations

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.model import Character
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.clip import Clip
from deepmimic.motion.key_frames import chunks
from deepmimic.motion.limits import MAX_FRAMES
from tfharness.errors import ConfigError, check_number, check_positive

_MIRRORED_POINT = np.array([1.0, 1.0, -1.0])
_MIRRORED_ROTATION = np.array([-1.0, -1.0, 1.0, 1.0])
#: Metres, for the humanoid, by which a joint may miss the mirror image of its twin.
_SYMMETRY = 0.03


def at_times(clip: Clip, times: np.ndarray, repeat: bool = False) -> Clip:
    """The clip with its key frames at these times. They may pass its ends if it may `repeat`."""
    sample = clip.sample if repeat else clip.sample_within
    poses = (sample(times[part]) for part in chunks(len(times)))
    positions, rotations = zip(*((pose.root_position, pose.rotations) for pose in poses))
    return clip.replace(
        times=times - times[0],
        root_positions=np.concatenate(positions),
        rotations=np.concatenate(rotations),
    )


def trim(clip: Clip, start: float = 0.0, end: float | None = None) -> Clip:
    """The part between two times in seconds. It doesn't loop."""
    last = float(clip.times[-1])
    end = last if end is None else min(check_number("end", end), last)
    if not 0 <= check_number("start", start) < end - 1e-4:
        raise ConfigError(
            f"Nothing lies between {start:g} s and {end:g} s; the motion lasts {last:.3g} s."
        )
    inside = clip.times[(clip.times > start + 1e-4) & (clip.times < end - 1e-4)]
    return at_times(clip, np.r_[start, inside, end]).replace(loop=False)


def resample(clip: Clip, fps: float) -> Clip:
    """The clip at as near to `fps` frames a second as keeps its length."""
    frames = round(check_positive("fps", fps, 10_000) * float(clip.times[-1])) + 1
    if frames > MAX_FRAMES:
        raise ConfigError(
            f"{fps:g} frames a second makes {frames:,} frames; the limit is {MAX_FRAMES:,}."
        )
    return at_times(clip, np.linspace(0, clip.times[-1], max(frames, min(len(clip), 2))))


def mirror(clip: Clip) -> Clip:
    """The same motion with left and right swapped. The character must be symmetrical."""
    character = clip.character
    rest = kinematics.forward(character, kinematics.rest_pose(character))
    twins = _twins(character, rest)
    # Links have frames of their own, so each joint's rotation is mirrored in the root's.
    frames = rest.rotations
    turns = quat.multiply(quat.multiply(frames, clip.rotations), quat.conjugate(frames))
    rotations = quat.multiply(quat.between(frames, turns[:, twins] * _MIRRORED_ROTATION), frames)
    if not character.tables.aligned:  # twins' axes may differ a little, and a hinge stays a hinge
        rotations[:, character.hinges] = quat.about(quat.Z, character.hinge_angles(rotations))
    return clip.replace(root_positions=clip.root_positions * _MIRRORED_POINT, rotations=rotations)


def _twins(character: Character, rest: kinematics.Links) -> list[int]:
    """For each link, the one that is its mirror image. A link in the middle is its own."""
    joints = kinematics.joint_positions(character, rest)
    types = np.array(character.joint_types)
    twins = [0]
    for link in range(1, character.link_count):
        parent = twins[character.parents[link]]
        misses = np.linalg.norm(joints - joints[link] * _MIRRORED_POINT, axis=1)
        misses[(character.parents != parent) | (types != types[link])] = np.inf
        centres = np.linalg.norm(rest.positions - rest.positions[link] * _MIRRORED_POINT, axis=1)
        twin = int((misses + centres).argmin())
        if misses[twin] <= _SYMMETRY * character.size:
            twins.append(twin)
        elif link not in character.motors:  # such as a camera on one side
            twins.append(link)
        else:
            raise ConfigError(
                f"Can't mirror a motion of the {character.name}: its {character.names[link]} has "
                "no twin on the other side."
            )
    return twins
