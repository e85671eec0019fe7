"""The imitation reward of the original DeepMimic code, as a pure function of two bodies."""

from __future__ import annotations

import numpy as np

from deepmimic.motion import kinematics, skeleton
from deepmimic.motion import quaternion as quat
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
_JOINT_WEIGHTS = np.array([_BY_JOINT.get(name.split("_")[-1], 0.0) for name in skeleton.NAMES])
_JOINT_WEIGHTS /= _JOINT_WEIGHTS.sum()


def errors(actual: Body, reference: Body) -> dict[str, np.ndarray]:
    """Each term's error, with one value per character."""
    ours, theirs = actual.pose, reference.pose
    angles = _square(quat.to_rotation_vector(quat.between(theirs.rotations, ours.rotations)))
    spins = _square(ours.spins - theirs.spins)
    drift = kinematics.mass_average(actual.links.velocities - reference.links.velocities)
    return {
        "pose": quat.dot(angles, _JOINT_WEIGHTS),
        "velocity": quat.dot(spins, _JOINT_WEIGHTS),
        "ends": quat.dot(_square(_ends(actual) - _ends(reference)), np.ones(len(skeleton.ENDS))),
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


def _ends(body: Body) -> np.ndarray:
    """Ankles and wrists in the body's heading frame, from the floor under its root."""
    under_root = body.pose.root_position[..., None, :] * (quat.X + quat.Z)
    ends = kinematics.joint_positions(body.links).take(skeleton.ENDS, -2) - under_root
    return quat.rotate(quat.about(quat.Y, -quat.heading(body.pose.rotations[..., :1, :])), ends)


def _square(vectors: np.ndarray) -> np.ndarray:
    return quat.dot(vectors, vectors)
