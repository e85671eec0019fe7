"""From any human skeleton's motion to the humanoid's."""

from __future__ import annotations

from typing import Mapping, NamedTuple

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.humanoid import humanoid
from deepmimic.character.model import Character
from deepmimic.geometry import quaternion as quat
from deepmimic.motion import editing
from deepmimic.motion.bvh import Bvh
from deepmimic.motion.clip import Clip, chunks
from deepmimic.motion.retarget.capture import (
    AXES,
    Capture,
    find_up_axis,
    nearest_axis,
    starts_with_calibration,
)
from deepmimic.motion.retarget.joint_map import LIMBS, SIDES, map_joints
from tfharness.errors import ConfigError

#: Each limb's joints, from the trunk outwards.
_CHAINS = [[f"{side}_{part}" for part in reversed(limb)] for limb in LIMBS for side in SIDES]
_BONES = [pair for chain in _CHAINS for pair in zip(chain, chain[1:])]
#: The sine of the bend below which a limb's plane is too vague to trust alone.
_CLEAR_BEND = 0.35
_SNAP_COSINE = np.cos(np.radians(25))


class Retargeted(NamedTuple):
    """A converted motion.

    Attributes:
        clip: The humanoid's motion.
        error_degrees: The mean angle between the file's upper and lower limbs and the humanoid's.
        findings: What was worked out: the joint map, the up axis and the scale.
    """

    clip: Clip
    error_degrees: float
    findings: dict[str, object]


def retarget(
    bvh: Bvh,
    character: Character,
    joint_map: Mapping[str, str] | None = None,
    up: str | None = None,
) -> Retargeted:
    """Gives the humanoid a human skeleton's motion, on the floor and starting at the origin."""
    if character != humanoid():
        raise ConfigError(f"motion capture can drive only the humanoid, not {character.name}.")
    if up is not None and up not in AXES:
        raise ConfigError(f"the up axis must be one of {', '.join(AXES)}, not {up!r}.")
    joints = map_joints(bvh, joint_map or {})
    warnings = list(bvh.warnings)
    values = bvh.values
    if starts_with_calibration(bvh, joints):
        warnings.append("Frame 0 is a calibration pose; dropped it.")
        values = values[1:]
    motion = Capture.of(bvh, joints, values)
    rest = Capture.of(bvh, joints, np.zeros_like(values[:1]))
    _check_lengths(motion)

    up = up or find_up_axis(motion, rest)
    leg = [character.offsets[character.index[name]] for name in ("left_knee", "left_ankle")]
    scale = float(sum(map(np.linalg.norm, leg)) / motion.leg_length())
    motion = motion.transformed(quat.shortest_arc(AXES[up], quat.Y), scale)
    # A rest pose that doesn't stand (LAFAN1's is folded up) says nothing; the mean pose must do.
    world = _world_rotations(motion, rest if rest.stands() else motion, bvh.frame_time)
    rotations = _joint_rotations(character, world)
    times = np.arange(len(rotations)) * bvh.frame_time
    clip = Clip(times, motion.middle("hip"), rotations, len(times) == 1, tuple(warnings), character)

    names = {part: bvh.joints[joints[part]].name for part in character.names}
    findings = {"joints": names, "up": up, "metres_per_unit": scale}
    return Retargeted(
        editing.at_origin(editing.on_floor(clip)), _limb_error(clip, motion), findings
    )


def _check_lengths(motion: Capture) -> None:
    bones = [motion.spine(), motion.rightwards("hip"), *(motion.bone(*bone) for bone in _BONES)]
    if min(np.linalg.norm(bone, axis=1).min() for bone in bones) < 1e-6:
        raise ConfigError(
            "a limb, the spine or the pelvis has no length. Check the offsets, or use --map."
        )


def _joint_rotations(character: Character, world: Mapping[str, np.ndarray]) -> np.ndarray:
    """Each link's rotation against its parent, from the links' rotations in the world."""
    rotations = np.tile(quat.IDENTITY, (len(world["root"]), character.link_count, 1))
    for name, rotation in world.items():
        link = character.index[name]
        parent = world[character.names[character.parents[link]]] if link else quat.IDENTITY
        rotations[:, link] = quat.positive(quat.between(parent, rotation))
    return rotations


def _world_rotations(motion: Capture, neutral: Capture, frame_time: float) -> dict[str, np.ndarray]:
    """The orientation of each of the humanoid's links that a motor turns, and of its root."""

    def fitted(joint: str, up: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The joint's rotation, re-expressed for a link with these axes in the neutral pose."""
        up, right = (quat.normalize(neutral.within(joint, v).mean(axis=0)) for v in (up, right))
        return quat.multiply(motion.rotations[joint], _frame(up, right))

    def trunk(joint: str, right: np.ndarray) -> np.ndarray:
        up = quat.normalize(neutral.within(joint, neutral.spine()).mean(axis=0))
        axis = AXES[nearest_axis(up)]
        # A spine curves, so it only shows which axis the file's author meant.
        return fitted(
            joint,
            quat.rotate(neutral.rotations[joint], axis if axis @ up > _SNAP_COSINE else up),
            right,
        )

    right = neutral.rightwards("shoulder")
    world = {"root": trunk("root", neutral.rightwards("hip")), "neck": trunk("neck", right)}
    # One rigid chest stands for the whole spine: it twists like the top, and leans like the chord.
    chord = neutral.within("chest", neutral.middle("shoulder") - neutral.positions["waist"]).mean(
        axis=0
    )
    lean = quat.shortest_arc(
        quat.rotate(motion.rotations["chest"], chord),
        motion.middle("shoulder") - motion.positions["waist"],
    )
    world["chest"] = quat.multiply(lean, trunk("chest", right))

    for upper, hinge, end in _CHAINS:
        is_leg = hinge.endswith("knee")
        forward = quat.cross(neutral.spine(), neutral.rightwards("hip"))
        usual_axis = (
            quat.normalize(quat.cross(neutral.bone(upper, hinge), forward))
            if not is_leg
            else quat.normalize(neutral.rightwards("hip"))
        )
        usual_axis = neutral.within(upper, usual_axis).mean(axis=0)
        world[upper], world[hinge] = _limb(
            motion, (upper, hinge, end), usual_axis, -1 if is_leg else 1
        )
        if is_leg:
            foot = fitted(end, neutral.bone(end, hinge), neutral.rightwards("hip"))
            world[end] = _flattened(foot, motion.positions[end], world[hinge], frame_time)
    return world


def _limb(
    motion: Capture, chain: tuple[str, str, str], usual_axis: np.ndarray, sign: int
) -> tuple[np.ndarray, np.ndarray]:
    """Twist the upper bone until its hinge lies across the limb's plane. `sign` is a bend's."""
    upper, lower = (quat.normalize(motion.bone(*pair)) for pair in zip(chain, chain[1:]))
    normal = sign * quat.cross(upper, lower)
    bend = np.linalg.norm(normal, axis=1, keepdims=True)
    # A straight limb has no plane, so it takes the axis about which this joint bends elsewhere.
    learned = (motion.within(chain[0], normal) * np.maximum(bend - _CLEAR_BEND, 0)).sum(axis=0)
    axis = quat.rotate(motion.rotations[chain[0]], quat.normalize(learned + 0.01 * usual_axis))
    overstretched = (quat.dot(normal, axis)[:, None] < 0) & (bend < 2 * _CLEAR_BEND)
    axis = np.where(overstretched, -normal, normal) + axis * np.maximum(_CLEAR_BEND - bend, 0)
    frame = _frame(-upper, axis)
    along = quat.rotate(quat.conjugate(frame), lower)
    return frame, quat.multiply(frame, quat.about(quat.Z, np.arctan2(along[:, 0], -along[:, 1])))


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


def _limb_error(clip: Clip, motion: Capture) -> float:
    index = clip.character.index
    total = 0.0
    for part in chunks(len(clip)):
        joints = kinematics.joint_positions(clip.character, clip.links(part))
        for start, end in _BONES:
            ours = quat.normalize(joints[:, index[end]] - joints[:, index[start]])
            theirs = quat.normalize(motion.positions[end][part] - motion.positions[start][part])
            total += np.arccos(np.clip(quat.dot(ours, theirs), -1, 1)).sum()
    return float(np.degrees(total / len(clip) / len(_BONES)))
