"""Inverse kinematics: bending any character's limbs so that their ends are where they should be."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.model import Character
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.clip import Clip
from deepmimic.motion.key_frames import chunks

# Metres that count as much as one radian, for the humanoid. The root is so reluctant to move that
# it only does what a straight limb can't.
_ROOT_METRES = 0.05
_TILT_METRES = 0.2
_DAMPING_METRES = 0.01
_TOLERANCE_METRES = 1e-5
_ITERATIONS = 30
_MAX_STEP_RADIANS = 0.3
#: Where a goal is missed by these metres or more, hinges start this far inside their limits.
_FULL_BEND_METRES, _START_BEND = 0.02, 0.15


class Goal(NamedTuple):
    """Where one link should be in each frame.

    Attributes:
        link: Its index.
        anchor: `[3]`, a point of the link, from its centre of mass.
        positions: `[frames, 3]`, of that point in the world.
        rotations: `[frames, 4]`, of the link. A limb of fewer than six axes ignores them.
    """

    link: int
    anchor: np.ndarray
    positions: np.ndarray
    rotations: np.ndarray

    @classmethod
    def of(cls, clip: Clip, link: int, anchor: np.ndarray) -> Goal:
        """Where the link is in a clip."""
        positions = np.empty((len(clip), 3))
        rotations = np.empty((len(clip), 4))
        for part in chunks(len(clip)):
            links = clip.links(part)
            rotations[part] = links.rotations[:, link]
            positions[part] = links.positions[:, link] + quat.rotate(rotations[part], anchor)
        return cls(link, anchor, positions, rotations)


def reach(clip: Clip, goals: Sequence[Goal]) -> Clip:
    """The clip, changed as little as will meet the goals. No hinge goes further past a limit."""
    if not goals:
        return clip
    positions = clip.root_positions.copy()
    rotations = clip.rotations.copy()
    for part in chunks(len(clip)):
        piece = clip.replace(
            times=clip.times[part], root_positions=positions[part], rotations=rotations[part]
        )
        wanted = [
            goal._replace(positions=goal.positions[part], rotations=goal.rotations[part])
            for goal in goals
        ]
        positions[part], rotations[part] = _solve(piece, wanted)
    return clip.replace(root_positions=positions, rotations=rotations)


def _solve(clip: Clip, goals: Sequence[Goal]) -> tuple[np.ndarray, np.ndarray]:
    """Damped least squares, for all frames at once."""
    character = clip.character
    angles = character.hinge_angles(clip.rotations)
    lowest = np.minimum(character.hinge_limits[:, 0], angles)
    highest = np.maximum(character.hinge_limits[:, 1], angles)
    still = np.zeros((len(clip), character.link_count, 3))
    pose = kinematics.Pose(clip.root_positions.copy(), still[:, 0], clip.rotations.copy(), still)
    for iteration in range(_ITERATIONS):
        links = kinematics.forward(character, pose)
        parts = [_linearize(character, links, goal) for goal in goals]
        errors, jacobian = (np.concatenate(part, axis=1) for part in zip(*parts))
        if np.abs(errors).max() < _TOLERANCE_METRES:
            break
        step = _least_squares(character, jacobian, errors)
        # A hinge that is pushed against its limit can't do its share, so the others must.
        pushes = step[:, character.hinges, 2]
        is_free = np.ones(step.shape, bool)
        is_free[:, character.hinges, 2] = np.where(pushes > 0, angles < highest, angles > lowest)
        step = _least_squares(character, jacobian * is_free.reshape(len(step), 1, -1), errors)
        step /= np.maximum(np.abs(step[:, 1:]).max(axis=(1, 2)) / _MAX_STEP_RADIANS, 1)[
            :, None, None
        ]

        if iteration == 0:  # A straight knee can't show which way it would shorten the leg.
            lower, upper = character.hinge_limits.T
            inside = np.clip(angles, lower + _START_BEND, upper - _START_BEND)
            is_used = jacobian.reshape(*errors.shape, -1, 3)[:, :, character.hinges, 2].any(axis=1)
            need = np.minimum(np.abs(errors).max(axis=1) / (_FULL_BEND_METRES * character.size), 1)
            step[...] = 0
            step[:, character.hinges, 2] = (inside - angles) * is_used * need[:, None]

        pose.root_position[...] += step[:, 0] * _ROOT_METRES * character.size
        turns = quat.from_rotation_vector(step[:, character.balls])
        pose.rotations[:, character.balls] = quat.multiply(
            pose.rotations[:, character.balls], turns
        )
        angles = np.clip(angles + step[:, character.hinges, 2], lowest, highest)
        pose.rotations[:, character.hinges] = quat.about(quat.Z, angles)
    return pose.root_position, pose.rotations


def _least_squares(character: Character, jacobian: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The smallest `[frames, links, 3]` step that removes the errors. Large ones are damped."""
    transposed = jacobian.swapaxes(1, 2)
    damping = (_DAMPING_METRES * character.size) ** 2 + np.square(errors).sum(axis=1) / 2
    normal = jacobian @ transposed + damping[:, None, None] * np.eye(errors.shape[1])
    return (transposed @ np.linalg.solve(normal, errors[..., None])).reshape(len(errors), -1, 3)


def _linearize(
    character: Character, links: kinematics.Links, goal: Goal
) -> tuple[np.ndarray, np.ndarray]:
    """A goal's `[frames, 6]` errors, and their `[frames, 6, 3 * links]` derivatives.

    The root's three columns are for its position, and each other link's for its joint's axes.
    """
    rotation = links.rotations[:, goal.link]
    point = links.positions[:, goal.link] + quat.rotate(rotation, goal.anchor)
    limb = np.zeros(character.link_count, bool)
    link = goal.link
    while link > 0:
        limb[link] = True
        link = character.parents[link]
    used = character.driven & limb[:, None]
    tilt_metres = _TILT_METRES * character.size if used.sum() >= 6 else 0.0

    axes = quat.rotate(links.rotations[:, :, None], np.eye(3)) * used[..., None]
    levers = point[:, None] - kinematics.joint_positions(character, links)
    moves = quat.cross(axes, levers[:, :, None])
    moves[:, 0] = _ROOT_METRES * character.size * np.eye(3)
    jacobian = np.concatenate([moves, tilt_metres * axes], axis=-1).reshape(len(point), -1, 6)
    tilt = quat.to_rotation_vector(quat.multiply(goal.rotations, quat.conjugate(rotation)))
    errors = np.concatenate([goal.positions - point, tilt_metres * tilt], axis=1)
    return errors, jacobian.swapaxes(1, 2)
