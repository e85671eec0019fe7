"""From the humanoid's motion back to a user's skeleton, in its own units and axes."""

from __future__ import annotations

import numpy as np

from deepmimic.character import kinematics
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.bvh import Bvh
from deepmimic.motion.clip import Clip
from deepmimic.motion.key_frames import chunks
from deepmimic.motion.placing import to_origin
from deepmimic.motion.retarget.joint_map import BONES, common_ancestor
from deepmimic.motion.retarget.to_humanoid import Fit

_SAMPLED_FRAMES = 500


def frames_for(clip: Clip, fit: Fit) -> np.ndarray:
    """The rows of channel values that make the fitted skeleton move as the clip does.

    The clip starts where the skeleton's own motion did, and facing the same way. Joints that the
    humanoid lacks, such as fingers, hold their mean pose in that motion.
    """
    bvh = fit.bvh
    clip = to_origin(fit.clip).inverse().apply(clip)
    sample = slice(None, None, -(-len(fit.clip) // _SAMPLED_FRAMES))
    neutral = _mean_pose(bvh, bvh.values[sample])
    links = _links_that_drive(fit)
    offsets = _offsets(fit, links, sample, neutral)
    to_file = quat.conjugate(fit.upright)
    hips = [fit.joints["right_hip"], fit.joints["left_hip"]]
    their_hips = bvh.world(hips, bvh.values[sample])[0].mean(axis=1)
    their_heights = fit.scale * quat.rotate(fit.upright, their_hips)[:, 1]
    floor = np.median(their_heights - fit.clip.root_positions[sample, 1]) * quat.Y

    values = np.repeat(neutral, len(clip), axis=0)
    for part in chunks(len(clip)):
        rows = values[part]
        world = quat.multiply(
            to_file, kinematics.world_rotations(clip.character, clip.rotations[part])
        )
        for joint in sorted(links):
            wanted = quat.multiply(world[:, links[joint]], offsets[joint])
            bvh.set_rotation(joint, quat.between(_parent_frame(bvh, joint, rows), wanted), rows)
        wanted = quat.rotate(to_file, clip.root_positions[part] + floor) / fit.scale
        _shift(fit, wanted - bvh.world(hips, rows)[0].mean(axis=1), rows)

    turning = [
        column for joint in links for column in bvh.joints[joint].columns("rotation").values()
    ]
    values[:, turning] = np.degrees(np.unwrap(np.radians(values[:, turning]), axis=0))
    return values


def _links_that_drive(fit: Fit) -> dict[int, int]:
    """For each of the skeleton's joints that is to move, the link that it follows."""
    character = fit.clip.character
    joints = fit.joints
    links = {joints[character.names[link]]: link for link in character.motors.tolist()}
    # The humanoid's back bends at the waist alone, and what lies above follows.
    links[joints["waist"]] = links[joints["chest"]] = character.index["chest"]
    links[common_ancestor(fit.bvh, joints["root"], joints["chest"])] = links[joints["root"]] = 0
    return links


def _offsets(
    fit: Fit, links: dict[int, int], sample: slice, neutral: np.ndarray
) -> dict[int, np.ndarray]:
    """Each moving joint's frame in its link's, as the conversion of the skeleton's motion shows."""
    character = fit.clip.character
    ours = kinematics.world_rotations(character, fit.clip.rotations[sample])
    theirs = quat.multiply(fit.upright, fit.bvh.world(list(links), fit.bvh.values[sample])[1])
    offsets = {
        joint: _mean_rotation(quat.between(ours[:, link], theirs[:, column]))
        for column, (joint, link) in enumerate(links.items())
    }
    for start, end in BONES:  # a mean may miss a little, and a bone must point exactly
        joint = fit.joints[start]
        positions, rotations = fit.bvh.world([joint, fit.joints[end]], neutral)
        bone = quat.rotate(quat.conjugate(rotations[0, 0]), positions[0, 1] - positions[0, 0])
        aim = character.offsets[character.index[end]]
        swing = quat.shortest_arc(quat.rotate(offsets[joint], bone), aim)
        offsets[joint] = quat.multiply(swing, offsets[joint])
    return offsets


def _mean_pose(bvh: Bvh, values: np.ndarray) -> np.ndarray:
    row = np.median(values, axis=0, keepdims=True)
    for joint in range(len(bvh.joints)):
        bvh.set_rotation(joint, _mean_rotation(bvh.local(joint, values)[1])[None], row)
    return row


def _mean_rotation(rotations: np.ndarray) -> np.ndarray:
    """The mean of quaternions, whatever their signs."""
    return np.linalg.eigh(rotations.T @ rotations)[1][:, -1]


def _parent_frame(bvh: Bvh, joint: int, rows: np.ndarray) -> np.ndarray:
    parent = bvh.joints[joint].parent
    return quat.IDENTITY if parent < 0 else bvh.world([parent], rows)[1][:, 0]


def _shift(fit: Fit, shifts: np.ndarray, rows: np.ndarray) -> None:
    """Moves the body by the position channels that move it most in the skeleton's own motion."""
    bvh = fit.bvh

    def spread(joint: int) -> tuple[int, float]:
        columns = list(bvh.joints[joint].columns("position").values())
        return len(columns), float(bvh.values[:, columns].std(axis=0).sum())

    trunk = common_ancestor(bvh, fit.joints["root"], fit.joints["chest"])
    joint = max(reversed(bvh.lineage(trunk)), key=spread)
    local = quat.rotate(quat.conjugate(_parent_frame(bvh, joint, rows)), shifts)
    for axis, column in bvh.joints[joint].columns("position").items():
        rows[:, column] += local[:, axis]
