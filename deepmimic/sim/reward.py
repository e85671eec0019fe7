"""The imitation reward of the original DeepMimic code, as a pure function of two bodies."""

from __future__ import annotations

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.kinematics import Body, Links
from deepmimic.character.model import Character
from deepmimic.geometry import quaternion as quat

#: The reward is the sum of `weight * exp(-scale * error)` over these terms.
WEIGHT_AND_SCALE = {
    "pose": (0.5, 2.0),
    "velocity": (0.05, 0.1),
    "ends": (0.15, 10.0),
    "root": (0.2, 5.0),
    "com": (0.1, 10.0),
}
_HORIZONTAL = quat.X + quat.Z


def errors(character: Character, actual: Body, reference: Body) -> dict[str, np.ndarray]:
    """Each term's error, with one value per character. Lengths count in units of its size."""
    ours = actual.pose
    theirs = reference.pose
    size_squared = character.size**2
    angles = _square(quat.to_rotation_vector(quat.between(theirs.rotations, ours.rotations)))
    spins = _square(ours.spins - theirs.spins)
    drift = kinematics.mass_average(character, actual.links.velocities - reference.links.velocities)
    return {
        "pose": quat.total(angles * character.joint_weights),
        "velocity": quat.total(spins * character.joint_weights),
        "ends": quat.total(_end_errors(character, actual, reference)) / size_squared,
        "root": _square(ours.root_position - theirs.root_position) / size_squared
        + 0.1 * angles[..., 0]
        + 0.01 * _square(ours.root_velocity - theirs.root_velocity) / size_squared
        + 0.001 * spins[..., 0],
        "com": 0.1 * _square(drift) / size_squared,
    }


def reward(
    character: Character, actual: Body, reference: Body
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The reward and its unweighted terms, all from 0 to 1."""
    total = np.zeros(())
    terms = {}
    for name, error in errors(character, actual, reference).items():
        weight, scale = WEIGHT_AND_SCALE[name]
        terms[name] = np.exp(-scale * error)
        total = total + weight * terms[name]
    return total, terms


def joint_error(character: Character, actual: Body, reference: Body) -> np.ndarray:
    """The mean millimetres from each joint to the reference's, with the two roots put together."""
    links = Links(*map(np.array, zip(actual.links, reference.links)))
    joints = kinematics.joint_positions(character, links)
    gaps = joints[0] - joints[1]
    distances = np.sqrt(_square(gaps[..., 1:, :] - gaps[..., :1, :]))
    return 1000 * quat.total(distances) / distances.shape[-1]


def _end_errors(character: Character, *bodies: Body) -> np.ndarray:
    """Of feet and hands, in each body's heading frame, from the floor under its root."""
    links = character.ends
    root_and_ends = np.concatenate([[0], links])
    positions = np.array([body.links.positions.take(links, -2) for body in bodies])
    rotations = np.array([body.links.rotations.take(root_and_ends, -2) for body in bodies])
    under_root = np.array([body.pose.root_position for body in bodies]) * _HORIZONTAL
    joints = positions - quat.rotate(rotations[..., 1:, :], character.centres[links])
    ends = joints - under_root[..., None, :]
    headings = quat.heading(rotations[..., :1, :])
    # A distance is the same in either frame, so only one body has to be turned.
    return _square(quat.rotate(quat.about(quat.Y, headings[1] - headings[0]), ends[0]) - ends[1])


def _square(vectors: np.ndarray) -> np.ndarray:
    return quat.dot(vectors, vectors)
