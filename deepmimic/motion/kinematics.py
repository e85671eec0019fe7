"""From joint space to world space and back, for any number of characters at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from deepmimic.character.kinematics import Links as Links
from deepmimic.character.kinematics import Pose as Pose
from deepmimic.geometry import quaternion as quat
from deepmimic.motion import skeleton

_PARENTS = np.maximum(skeleton.PARENTS, 0)
_MASS_SHARES = (skeleton.MASSES / skeleton.MASSES.sum())[:, None]


class Body(NamedTuple):
    """Both views of the same characters."""

    pose: Pose
    links: Links

    @classmethod
    def from_pose(cls, pose: Pose) -> Body:
        return cls(pose, forward(pose))

    @classmethod
    def from_links(cls, links: Links) -> Body:
        return cls(inverse(links), links)


def world_rotations(rotations: np.ndarray) -> np.ndarray:
    world = rotations.copy()
    for level in skeleton.LEVELS:
        world[..., level, :] = quat.multiply(world.take(_PARENTS[level], -2), world.take(level, -2))
    return world


def forward(pose: Pose) -> Links:
    rotations = world_rotations(pose.rotations)
    bones = quat.rotate(rotations.take(_PARENTS, -2), skeleton.OFFSETS)
    levers = quat.rotate(rotations, skeleton.CENTRES)
    spins = _add_down_the_tree(pose.spins[..., 0, :], quat.rotate(rotations, pose.spins))
    swings = quat.cross(spins.take(_PARENTS, -2), bones)
    positions = _add_down_the_tree(pose.root_position, bones) + levers
    velocities = _add_down_the_tree(pose.root_velocity, swings) + quat.cross(spins, levers)
    return Links(positions, rotations, velocities, spins)


def inverse(links: Links) -> Pose:
    rotations = quat.between(links.rotations.take(_PARENTS, -2), links.rotations)
    spins = quat.rotate(
        quat.conjugate(links.rotations), links.spins - links.spins.take(_PARENTS, -2)
    )
    rotations[..., 0, :], spins[..., 0, :] = links.rotations[..., 0, :], links.spins[..., 0, :]
    lever = quat.rotate(rotations[..., 0, :], skeleton.CENTRES[0])
    velocity = links.velocities[..., 0, :] - quat.cross(spins[..., 0, :], lever)
    return Pose(links.positions[..., 0, :] - lever, velocity, rotations, spins)


def joint_positions(links: Links) -> np.ndarray:
    return links.positions - quat.rotate(links.rotations, skeleton.CENTRES)


def clearances(links: Links) -> np.ndarray:
    """The height of each link's lowest point above the floor, `[..., 15]`."""
    up = quat.heights_of_axes(links.rotations)
    return links.positions[..., 1] - quat.dot(np.abs(up), skeleton.HALF_EXTENTS) - skeleton.RADII


def mass_average(per_link: np.ndarray) -> np.ndarray:
    """The centre of mass's position or velocity, from the links'."""
    return (per_link * _MASS_SHARES).cumsum(-2)[..., -1, :]  # a sum in a fixed order


def _add_down_the_tree(root: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Each link's value is its parent's plus its own step. Overwrites `steps`."""
    steps[..., 0, :] = root
    for level in skeleton.LEVELS:
        steps[..., level, :] += steps.take(_PARENTS[level], -2)
    return steps
