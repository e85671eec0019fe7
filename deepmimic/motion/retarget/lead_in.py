"""Finding the calibration pose that many files start with, and the frames that ease out of it."""

from __future__ import annotations

from typing import Mapping

import numpy as np

from deepmimic.geometry import quaternion as quat
from deepmimic.motion.bvh import Bvh
from deepmimic.motion.retarget.capture import Capture
from deepmimic.motion.retarget.joint_map import CHAINS

_LONGEST_SECONDS = 0.6
#: How much of the motion after that shows how fast its joints usually turn.
_USUAL_SECONDS = 3.0
_LEAST_CHANGE = np.radians(20)
_LEAST_SPEED = np.radians(90)
#: A turn of this much in a second is always fast, even if a glitch further on is faster.
_FASTEST_TURN = np.radians(1200)
#: Nobody's hips move this many of their legs' lengths in a second.
_FASTEST_LEGS_A_SECOND = 15
_STRAIGHT = np.cos(np.radians(20))
_ARMS_OUT = np.cos(np.radians(25))


def lead_in_frames(bvh: Bvh, joints: Mapping[str, int]) -> int:
    """How many frames at the start are no part of the motion."""
    frames = min(int((_LONGEST_SECONDS + _USUAL_SECONDS) / bvh.frame_time) + 12, 4000)
    start = Capture.of(bvh, joints, bvh.values[:frames])
    return max(_turning_frames(start, bvh.frame_time), _frames_elsewhere(start, bvh.frame_time))


def _frames_elsewhere(start: Capture, frame_time: float) -> int:
    """A calibration pose often stands at the origin, and the hips jump from it to the motion."""
    steps = np.linalg.norm(np.diff(start.middle("hip"), axis=0), axis=1)
    early = min(int(_LONGEST_SECONDS / frame_time), len(steps) // 2)
    fastest = _FASTEST_LEGS_A_SECOND * start.leg_length() * frame_time
    jumps = steps[:early] > max(fastest, 4 * steps[early:].max(initial=0))
    return int(np.flatnonzero(jumps).max(initial=-1)) + 1


def _turning_frames(start: Capture, frame_time: float) -> int:
    """Those whose joints turn out of a calibration pose, at once or by degrees."""
    steps = {
        name: quat.angle_between(turns[:-1], turns[1:]) for name, turns in start.rotations.items()
    }
    largest = np.max(list(steps.values()), axis=0)
    if len(largest) < 2:
        return 0
    jumps_out = largest[0] > max(_LEAST_CHANGE, 4 * largest[1:11].max())
    if not _is_calibration_pose(start):
        return int(jumps_out)

    early = min(int(_LONGEST_SECONDS / frame_time), len(largest) // 2)
    fast = np.zeros(early + 1, bool)
    for name, angles in steps.items():
        twin = name.replace("left", "right") if "left" in name else name.replace("right", "left")
        usual = max(angles[early:].max(), steps[twin][early:].max())
        limit = np.clip(2 * usual, _LEAST_SPEED * frame_time, _FASTEST_TURN * frame_time)
        fast[:-1] |= angles[:early] > limit
    first = int(fast.argmax())
    end = first + int(fast[first:].argmin())
    eases_out = largest[first:end].sum() > _LEAST_CHANGE > largest[:first].sum()
    return end if eases_out else int(jumps_out)


def _is_calibration_pose(motion: Capture) -> bool:
    """Whether the first pose is a T, an A, or the skeleton's own with no joint turned."""
    first = np.array([rotations[0] for rotations in motion.rotations.values()])
    if quat.angle_between(first, first[0]).max() < 1e-3:
        return True
    down = -motion.spine()[0]
    for upper, hinge, end in CHAINS:
        direction = quat.normalize(motion.bone(upper, hinge)[0])
        if direction @ quat.normalize(motion.bone(hinge, end)[0]) < _STRAIGHT:
            return False
        if upper.endswith("shoulder") and direction @ down > _ARMS_OUT:
            return False
    return True
