"""From any human skeleton's motion to the humanoid's."""

from __future__ import annotations

import dataclasses
from typing import Mapping, NamedTuple

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.humanoid import humanoid
from deepmimic.character.model import Character
from deepmimic.geometry import quaternion as quat
from deepmimic.motion import grounding
from deepmimic.motion.bvh import Bvh
from deepmimic.motion.clip import Clip
from deepmimic.motion.key_frames import HORIZONTAL, chunks
from deepmimic.motion.placing import at_origin
from deepmimic.motion.retarget.capture import AXES, Capture, find_up_axis
from deepmimic.motion.retarget.joint_map import BONES, CHAINS, SIDES, map_joints
from deepmimic.motion.retarget.lead_in import lead_in_frames
from deepmimic.motion.retarget.orientations import link_orientations
from deepmimic.motion.retarget.proportions import implausible_limbs
from tfharness.errors import ConfigError

_HIGHEST_ANKLE = 0.15  # metres above the toes
_MOST_FOOT_JOINTS = 16


class Retargeted(NamedTuple):
    """A converted motion.

    Attributes:
        clip: The humanoid's motion.
        error_degrees: The mean angle between the file's upper and lower limbs and the humanoid's.
            None if the file was a clip.
        findings: What was worked out: the joint map, the up axis and the scale.
    """

    clip: Clip
    error_degrees: float | None = None
    findings: Mapping[str, object] = {}


class Fit(NamedTuple):
    """How a skeleton and the humanoid correspond.

    Attributes:
        bvh: The skeleton and its motion, without any calibration frames.
        joints: The index in `bvh.joints` for each of the humanoid's links, and for the `waist`.
        up: The file's up axis, as a key of `AXES`.
        scale: Metres of the humanoid for each of the file's units.
        clip: The humanoid's motion on the floor, placed and facing as in the file.
        error_degrees: The mean angle between the file's upper and lower limbs and the humanoid's.
    """

    bvh: Bvh
    joints: dict[str, int]
    up: str
    scale: float
    clip: Clip
    error_degrees: float

    @property
    def upright(self) -> np.ndarray:
        """The rotation from the file's axes to the humanoid's world."""
        return _upright(self.up)


def retarget(fit: Fit, in_place: bool = False) -> Retargeted:
    """A fit's motion from the origin. A walk on the spot travels, unless it stays `in_place`."""
    clip = fit.clip
    travelling = None if in_place else grounding.with_travel(clip)
    if travelling is not None:
        steps = np.diff(travelling.root_positions * HORIZONTAL, axis=0)
        note = (
            "It walks on the spot; rebuilt its travel from the feet "
            f"({np.linalg.norm(steps, axis=1).sum():.1f} m in {clip.duration:.1f} s)."
        )
        clip = travelling.replace(warnings=(*clip.warnings, note))
    names = {part: fit.bvh.joints[fit.joints[part]].name for part in clip.character.names}
    findings = {"joints": names, "up": fit.up, "metres_per_unit": fit.scale}
    return Retargeted(at_origin(clip), fit.error_degrees, findings)


def fit_humanoid(
    bvh: Bvh,
    character: Character,
    joint_map: Mapping[str, str] | None = None,
    up: str | None = None,
) -> Fit:
    """Finds a human skeleton's joints, axes and size, and gives the humanoid its motion."""
    if not character.has_joints_of(humanoid()):
        raise ConfigError(
            f"only the humanoid's motion can go on a human skeleton, not the {character.name}'s."
        )
    if up is not None and up not in AXES:
        raise ConfigError(f"the up axis must be one of {', '.join(AXES)}, not {up!r}.")
    joints = map_joints(bvh, joint_map or {})
    warnings = list(bvh.warnings)
    lead_in = lead_in_frames(bvh, joints)
    if lead_in == 1:
        warnings.append("Frame 0 is a calibration pose; dropped it.")
    elif lead_in:
        warnings.append(
            f"The first {lead_in} frames lead in from a calibration pose; dropped them."
        )
    bvh = dataclasses.replace(bvh, values=bvh.values[lead_in:])
    # A twist bone above a knee or an elbow turns the hinge's axis, so that is its frame.
    carriers = {f"above_{hinge}": bvh.joints[joints[hinge]].parent for _, hinge, _ in CHAINS}
    posed = {**joints, **{name: max(joint, 0) for name, joint in carriers.items()}}
    motion = Capture.of(bvh, posed, bvh.values)
    rest = Capture.of(bvh, posed, bvh.rest_values())
    _check_lengths(motion)
    warnings += implausible_limbs(bvh, joints)

    if not rest.stands() and not bvh.hierarchy:
        warnings.append(
            "It holds no rest pose, so the tilt of its pelvis, chest and head is a guess. Export "
            "it with its skinned mesh, or as glTF or BVH."
        )

    up = up or find_up_axis(motion, rest)
    leg = [character.offsets[character.index[name]] for name in ("left_knee", "left_ankle")]
    scale = float(sum(map(np.linalg.norm, leg)) / motion.leg_length())
    motion = motion.transformed(_upright(up), scale)
    # A rest pose that doesn't stand (LAFAN1's is folded up) says nothing; the mean pose must do.
    world = link_orientations(motion, rest if rest.stands() else motion, bvh.frame_time)
    rotations = _joint_rotations(character, world)
    times = np.arange(len(rotations)) * bvh.frame_time
    clip = Clip(times, motion.middle("hip"), rotations, len(times) == 1, tuple(warnings), character)
    grounded = grounding.on_floor(clip, _foot_heights(bvh, joints, scale * AXES[up]))
    return Fit(bvh, joints, up, scale, grounded, _limb_error(clip, motion))


def _upright(up: str) -> np.ndarray:
    return quat.shortest_arc(AXES[up], quat.Y)


def _foot_heights(bvh: Bvh, joints: Mapping[str, int], up: np.ndarray) -> np.ndarray:
    """How far off the floor the file's feet are. Ankles and toes each rest at their own height."""
    ankles = {joints[f"{side}_ankle"] for side in SIDES}
    feet = [joint for joint in range(len(bvh.joints)) if not ankles.isdisjoint(bvh.lineage(joint))]
    feet = sorted(feet, key=lambda joint: len(bvh.lineage(joint)))[:_MOST_FOOT_JOINTS]
    heights = np.concatenate(
        [bvh.world(feet, bvh.values[part])[0] @ up for part in chunks(len(bvh.values))]
    )
    resting = np.percentile(heights, 10, axis=0)
    return (heights - np.minimum(resting, resting.min() + _HIGHEST_ANKLE)).min(axis=1)


def _check_lengths(motion: Capture) -> None:
    bones = [motion.spine(), motion.rightwards("hip"), *(motion.bone(*bone) for bone in BONES)]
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


def _limb_error(clip: Clip, motion: Capture) -> float:
    index = clip.character.index
    total = 0.0
    for part in chunks(len(clip)):
        joints = kinematics.joint_positions(clip.character, clip.links(part))
        for start, end in BONES:
            ours = quat.normalize(joints[:, index[end]] - joints[:, index[start]])
            theirs = quat.normalize(motion.positions[end][part] - motion.positions[start][part])
            total += np.arccos(np.clip(quat.dot(ours, theirs), -1, 1)).sum()
    return float(np.degrees(total / len(clip) / len(BONES)))
