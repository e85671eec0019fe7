"""The imitation reward of the original DeepMimic code, as a pure function of two bodies."""

from __future__ import annotations

import numpy as np

from deepmimic.geometry import quaternion as quat
from deepmimic.motion import kinematics, skeleton
from deepmimic.motion.kinematics import Body

#: The reward is the sum of `weight * exp(-scale * error)` over these terms.
WEIGHT_AND_SCALE = {
    "pose": (0.5, 2.0),
    "velocity": (0.05, 0.1),
    "ends": (0.15, 10.0),
    "root": (0.2, 5.0),
    "com": (0.1, 10.0),
}
_BY_JOINT = dict(root=1, chest=0.5, neck=0.3, hip=0.5, knee=0.3, ankle=0.2, shoulder=0.3, elbow=0.2)
JOINT_WEIGHTS = np.array([_BY_JOINT.get(name.split("_")[-1], 0.0) for name in skeleton.NAMES])
JOINT_WEIGHTS /= JOINT_WEIGHTS.sum()
_ROOT_AND_ENDS, _END_CENTRES = np.r_[0, skeleton.ENDS], skeleton.CENTRES[skeleton.ENDS]
_HORIZONTAL = quat.X + quat.Z


def errors(actual: Body, reference: Body) -> dict[str, np.ndarray]:
    """Each term's error, with one value per character."""
    ours, theirs = actual.pose, reference.pose
    angles = _square(quat.to_rotation_vector(quat.between(theirs.rotations, ours.rotations)))
    spins = _square(ours.spins - theirs.spins)
    drift = kinematics.mass_average(actual.links.velocities - reference.links.velocities)
    return {
        "pose": quat.total(angles * JOINT_WEIGHTS),
        "velocity": quat.total(spins * JOINT_WEIGHTS),
        "ends": quat.total(_end_errors(actual, reference)),
        "root": _square(ours.root_position - theirs.root_position)
        + 0.1 * angles[..., 0]
        + 0.01 * _square(ours.root_velocity - theirs.root_velocity)
        + 0.001 * spins[..., 0],
        "com": 0.1 * _square(drift),
    }


def reward(actual: Body, reference: Body) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The reward and its unweighted terms, all from 0 to 1."""
    total, terms = np.zeros(()), {}
    for name, error in errors(actual, reference).items():
        weight, scale = WEIGHT_AND_SCALE[name]
        terms[name] = np.exp(-scale * error)
        total = total + weight * terms[name]
    return total, terms


def _end_errors(*bodies: Body) -> np.ndarray:
    """Of ankles and wrists, in each body's heading frame, from the floor under its root."""
    positions = np.array([body.links.positions.take(skeleton.ENDS, -2) for body in bodies])
    rotations = np.array([body.links.rotations.take(_ROOT_AND_ENDS, -2) for body in bodies])
    under_root = np.array([body.pose.root_position for body in bodies]) * _HORIZONTAL
    ends = positions - quat.rotate(rotations[..., 1:, :], _END_CENTRES) - under_root[..., None, :]
    headings = quat.heading(rotations[..., :1, :])
    # A distance is the same in either frame, so only one body has to be turned.
    return _square(quat.rotate(quat.about(quat.Y, headings[1] - headings[0]), ends[0]) - ends[1])


def _square(vectors: np.ndarray) -> np.ndarray:
    return quat.dot(vectors, vectors)
