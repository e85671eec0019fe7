"""Which way each of the humanoid's links points, given a captured skeleton's joints.

A file may give its joints any frames. So a link is tied to a joint in a `neutral` pose, in which
the body is taken to stand straight, and follows that joint's rotation from there.
"""

from __future__ import annotations

import numpy as np

from deepmimic.geometry import quaternion as quat
from deepmimic.motion.retarget.capture import AXES, Capture, nearest_axis
from deepmimic.motion.retarget.joint_map import SIDES

#: The sine of the bend below which a limb's plane is too vague to trust alone.
_CLEAR_BEND = 0.35
_STRAIGHT = 0.02
_FULL_TWIST_BEND = 0.25
_SNAP_COSINE = np.cos(np.radians(25))


def link_orientations(
    motion: Capture, neutral: Capture, frame_time: float
) -> dict[str, np.ndarray]:
    """`[frames, 4]` rotations in the world, for the root and each link that a motor turns."""
    across_hips = neutral.rightwards("hip")
    forward = quat.cross(neutral.spine(), across_hips)
    world = {
        "root": _trunk(motion, neutral, "root", across_hips),
        "neck": _trunk(motion, neutral, "neck", neutral.rightwards("shoulder")),
        "chest": _chest(motion, neutral),
    }
    for side in SIDES:
        hip, knee, ankle = (f"{side}_{part}" for part in ("hip", "knee", "ankle"))
        knee_axis = neutral.within(f"above_{knee}", quat.normalize(across_hips)).mean(axis=0)
        world[hip], world[knee] = _limb(motion, (hip, knee, ankle), knee_axis, sign=-1)
        foot = _following(motion, neutral, ankle, neutral.bone(ankle, knee), across_hips)
        world[ankle] = _flattened(foot, motion.positions[ankle], world[knee], frame_time)

        shoulder, elbow, wrist = (f"{side}_{part}" for part in ("shoulder", "elbow", "wrist"))
        across_arm = quat.normalize(quat.cross(neutral.bone(shoulder, elbow), forward))
        elbow_axis = neutral.within(f"above_{elbow}", across_arm).mean(axis=0)
        world[shoulder], world[elbow] = _limb(motion, (shoulder, elbow, wrist), elbow_axis, sign=1)
    return world


def _following(
    motion: Capture, neutral: Capture, joint: str, up: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """A link that follows a joint, and whose axes are `up` and `right` in the neutral pose."""
    up = quat.normalize(neutral.within(joint, up).mean(axis=0))
    right = quat.normalize(neutral.within(joint, right).mean(axis=0))
    return quat.multiply(motion.rotations[joint], _frame(up, right))


def _trunk(motion: Capture, neutral: Capture, joint: str, right: np.ndarray) -> np.ndarray:
    up = quat.normalize(neutral.within(joint, neutral.spine()).mean(axis=0))
    # A spine curves, so it only shows which of the joint's axes the file's author meant.
    axis = AXES[nearest_axis(up)]
    if axis @ up > _SNAP_COSINE:
        up = axis
    return _following(motion, neutral, joint, quat.rotate(neutral.rotations[joint], up), right)


def _chest(motion: Capture, neutral: Capture) -> np.ndarray:
    """One rigid link stands for the spine. It twists like its top, and leans like the whole."""
    straight = neutral.within("chest", neutral.middle("shoulder") - neutral.positions["waist"])
    if_straight = quat.rotate(motion.rotations["chest"], straight.mean(axis=0))
    lean = quat.shortest_arc(if_straight, motion.middle("shoulder") - motion.positions["waist"])
    return quat.multiply(lean, _trunk(motion, neutral, "chest", neutral.rightwards("shoulder")))


def _limb(
    motion: Capture, chain: tuple[str, str, str], usual_axis: np.ndarray, sign: int
) -> tuple[np.ndarray, np.ndarray]:
    """Twist the upper bone until its hinge lies across the limb's plane. `sign` is a bend's."""
    upper, lower = (quat.normalize(motion.bone(*pair)) for pair in zip(chain, chain[1:]))
    normal = sign * quat.cross(upper, lower)
    bend = np.linalg.norm(normal, axis=1, keepdims=True)
    # A straight limb has no plane, so it takes the axis about which this joint bends elsewhere.
    carrier = f"above_{chain[1]}"
    learned = (motion.within(carrier, normal) * np.maximum(bend - _CLEAR_BEND, 0)).sum(axis=0)
    axis = quat.rotate(motion.rotations[carrier], quat.normalize(learned + 0.01 * usual_axis))
    across = quat.normalize(quat.cross(upper, axis))
    axis = quat.cross(across, upper)
    twists = _twists(np.arctan2(quat.dot(normal, across), quat.dot(normal, axis)), bend[:, 0])
    frame = _frame(-upper, np.cos(twists)[:, None] * axis + np.sin(twists)[:, None] * across)
    along = quat.rotate(quat.conjugate(frame), lower)
    return frame, quat.multiply(frame, quat.about(quat.Z, np.arctan2(along[:, 0], -along[:, 1])))


def _twists(planes: np.ndarray, bends: np.ndarray) -> np.ndarray:
    """How far to twist a bone so that its hinge follows a limb's plane, with no jump.

    Args:
        planes: `[frames]`, the angle of that plane about the bone.
        bends: `[frames]`, the sine of the bend. The twist fades out as the limb straightens.
    """
    twists = np.zeros(len(planes))
    edges = np.flatnonzero(np.diff(np.r_[False, bends > _STRAIGHT, False]))
    for bent in (slice(*pair) for pair in edges.reshape(-1, 2)):
        angles = np.unwrap(planes[bent])
        # Half a turn off is a hinge that bends the wrong way, which only a slight bend may be.
        period = np.pi if bends[bent].max() < 2 * _CLEAR_BEND else 2 * np.pi
        twists[bent] = angles - period * np.round(np.average(angles, weights=bends[bent]) / period)
    return twists * np.interp(bends, (_STRAIGHT, _FULL_TWIST_BEND), (0, 1))


def _flattened(
    foot: np.ndarray, ankle: np.ndarray, shin: np.ndarray, frame_time: float
) -> np.ndarray:
    """Tilt a foot's frame so that it is flat while planted. Rest poses don't always have it so."""
    if len(foot) < 2:
        return foot
    speed = np.linalg.norm(np.gradient(ankle, frame_time, axis=0), axis=1)
    planted = (ankle[:, 1] < ankle[:, 1].min() + 0.04) & (speed <= np.percentile(speed, 30))
    up = quat.rotate(quat.conjugate(foot), quat.Y)
    planted &= (quat.rotate(shin, quat.Y)[:, 1] > 0.8) & (up[:, 1] > 0.8)
    if not planted.any():
        return foot
    return quat.multiply(foot, quat.shortest_arc(quat.Y, np.median(up[planted], axis=0)))


def _frame(up: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The rotation whose y axis is `up`, and whose z axis is as near to `right` as can be."""
    forward = quat.normalize(quat.cross(up, right))
    return quat.from_axes(forward, up, quat.cross(forward, up))
