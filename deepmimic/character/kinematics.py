"""From joint space to world space and back, for any number of poses at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from deepmimic.character.model import Character
from deepmimic.geometry import quaternion as quat


class Pose(NamedTuple):
    """A character in joint space. Row 0 is the root, whose values are in the world frame.

    Attributes:
        root_position: `[..., 3]`.
        root_velocity: `[..., 3]`.
        rotations: `[..., links, 4]`, how far each joint is turned from rest.
        spins: `[..., links, 3]`, angular velocity against the parent, in the link's frame.
    """

    root_position: np.ndarray
    root_velocity: np.ndarray
    rotations: np.ndarray
    spins: np.ndarray


class Links(NamedTuple):
    """A character in world space.

    Attributes:
        positions: `[..., links, 3]`, of each link's centre of mass.
        rotations: `[..., links, 4]`.
        velocities: `[..., links, 3]`, of each centre of mass.
        spins: `[..., links, 3]`, angular velocities.
    """

    positions: np.ndarray
    rotations: np.ndarray
    velocities: np.ndarray
    spins: np.ndarray


class Body(NamedTuple):
    """The same poses in joint space and in world space."""

    pose: Pose
    links: Links

    @classmethod
    def from_pose(cls, character: Character, pose: Pose) -> Body:
        """Add the view in world space."""
        return cls(pose, forward(character, pose))

    @classmethod
    def from_links(cls, character: Character, links: Links) -> Body:
        """Add the view in joint space."""
        return cls(inverse(character, links), links)


def rest_pose(character: Character) -> Pose:
    """Every joint at zero, and the root at the origin."""
    rotations = np.tile(quat.IDENTITY, (character.link_count, 1))
    return Pose(np.zeros(3), np.zeros(3), rotations, np.zeros((character.link_count, 3)))


def world_rotations(character: Character, rotations: np.ndarray) -> np.ndarray:
    """Each link's orientation in the world, from its joint's rotation. Both `[..., links, 4]`."""
    parents = character.tables.parents
    world = character.local_rotations(rotations).copy()
    for level in character.levels:
        world[..., level, :] = quat.multiply(world.take(parents[level], -2), world.take(level, -2))
    return world


def world_rotation_of(character: Character, rotations: np.ndarray, link: int) -> np.ndarray:
    """One link's `[..., 4]` row of `world_rotations`, without the work for the others."""
    own = quat.multiply(character.rest_rotations[link], rotations[..., link, :])
    if link == 0:
        return own
    return quat.multiply(world_rotation_of(character, rotations, character.parents[link]), own)


def joints_from(character: Character, root_position: np.ndarray, world: np.ndarray) -> np.ndarray:
    """Where each link's joint is, `[..., links, 3]`, given its `world_rotations`."""
    bones = quat.rotate(world.take(character.tables.parents, -2), character.offsets)
    return _add_down_the_tree(character, root_position, bones)


def forward(character: Character, pose: Pose) -> Links:
    """Where each link is, and how it moves."""
    parents = character.tables.parents
    rotations = world_rotations(character, pose.rotations)
    bones = quat.rotate(rotations.take(parents, -2), character.offsets)
    levers = quat.rotate(rotations, character.centres)
    spins = _add_down_the_tree(character, pose.spins[..., 0, :], quat.rotate(rotations, pose.spins))
    swings = quat.cross(spins.take(parents, -2), bones)
    joints = _add_down_the_tree(character, pose.root_position, bones)
    joint_velocities = _add_down_the_tree(character, pose.root_velocity, swings)
    return Links(joints + levers, rotations, joint_velocities + quat.cross(spins, levers), spins)


def inverse(character: Character, links: Links) -> Pose:
    """The pose that `forward` turns into these links."""
    parents = character.tables.parents
    rotations = quat.between(links.rotations.take(parents, -2), links.rotations)
    if not character.tables.aligned:
        rotations = quat.between(character.rest_rotations, rotations)
    rotations[..., 0, :] = links.rotations[..., 0, :]
    against_parents = links.spins - links.spins.take(parents, -2)
    spins = quat.rotate(quat.conjugate(links.rotations), against_parents)
    spins[..., 0, :] = links.spins[..., 0, :]
    lever = quat.rotate(rotations[..., 0, :], character.centres[0])
    velocity = links.velocities[..., 0, :] - quat.cross(spins[..., 0, :], lever)
    return Pose(links.positions[..., 0, :] - lever, velocity, rotations, spins)


def joint_positions(character: Character, links: Links) -> np.ndarray:
    """Where each link's joint is in the world, `[..., links, 3]`."""
    return links.positions - quat.rotate(links.rotations, character.centres)


def clearances(character: Character, links: Links) -> np.ndarray:
    """The height of each link's lowest point above the floor, `[..., links]`."""
    tables = character.tables
    up = quat.heights_of_axes(links.rotations)[..., None, :]
    centres = links.positions[..., 1:2] + quat.dot(up, tables.box_centres)
    bottoms = centres - quat.dot(np.abs(up), tables.box_half_extents) - tables.box_radii
    return bottoms.min(axis=-1)


def mass_average(character: Character, per_link: np.ndarray) -> np.ndarray:
    """The centre of mass's position or velocity, `[..., 3]`, from the links'."""
    weighted = per_link * character.tables.mass_shares
    return weighted.cumsum(-2)[..., -1, :]  # a sum in a fixed order


def _add_down_the_tree(character: Character, root: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Each link's value is its parent's plus its own step. Overwrites `steps`."""
    steps[..., 0, :] = root
    for level in character.levels:
        steps[..., level, :] += steps.take(character.tables.parents[level], -2)
    return steps
