"""Measurements of a character at rest: its limbs, its feet, and what each joint carries."""

from __future__ import annotations

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.model import FIXED, Character
from deepmimic.geometry import quaternion as quat

GRAVITY = 9.8
_FOOT_BAND = 0.15  # of its height: how far above the lowest point a foot may end
_DIGIT_LENGTH = 0.12  # of its extent: branches shorter than this are fingers or toes
_TRACE_OF_MASS = 2e-6  # of the whole: a link with no more, and no shape, only marks a place


class Anatomy:
    """A character with every joint at zero.

    Attributes:
        character: What is measured.
        links: Its links in the world.
        joints: `[links, 3]`, where its joints are.
        below: `[links, links]`, whether the second link is the first or hangs from it.
        pieces: `[links]`, the nearest link at or above each that a joint moves, or the root. Links
            with the same one are one rigid piece.
        bottoms: `[links]`, how far each link's lowest point is above the lowest of all.
        heights: `[links]`, how far each joint is above that point.
        height: How far the centre of mass is above it.
        extent: The longest side of the box round its links.
    """

    def __init__(self, character: Character) -> None:
        self.character = character
        self.links = kinematics.forward(character, kinematics.rest_pose(character))
        self.joints = kinematics.joint_positions(character, self.links)
        self.below = np.eye(character.link_count, dtype=bool)
        self.pieces = np.arange(character.link_count)
        for link, parent in enumerate(character.parents[1:], 1):
            self.below[:, link] |= self.below[:, parent]
            if character.joint_types[link] == FIXED:
                self.pieces[link] = self.pieces[parent]
        clearances = kinematics.clearances(character, self.links)
        floor = clearances.min()
        self.bottoms = clearances - floor
        self.heights = self.joints[:, 1] - floor
        self.height = kinematics.mass_average(character, self.links.positions)[1] - floor
        points = np.concatenate([self.links.positions, self.joints])
        self.extent = max(np.ptp(points, axis=0).max(), self.height)

    def tips(self, link: int = 0) -> list[int]:
        """The last link of each limb from `link` down. A hand stands for its fingers."""
        character = self.character
        children = np.flatnonzero(character.parents == link)
        tips = [tip for child in children for tip in self.tips(int(child))]
        lengths = np.linalg.norm(self.links.positions[tips] - self.joints[link], axis=-1)
        if len(tips) > 1 and link and lengths.max() < _DIGIT_LENGTH * self.extent:
            return [link]
        has_shape = any(shape.link == link for shape in character.shapes)
        has_mass = character.tables.mass_shares[link, 0] > _TRACE_OF_MASS
        return tips or ([link] if has_shape or has_mass else [])

    def feet(self) -> list[int]:
        """The tips that reach about as low as any. Of several on one rigid piece, the lowest."""
        tips = np.array(self.tips())
        lowest = np.array([self.bottoms[self.below[tip]].min() for tip in tips])
        is_low = lowest <= lowest.min() + _FOOT_BAND * self.height
        by_height = tips[is_low][np.argsort(lowest[is_low], kind="stable")]
        return sorted(by_height[np.unique(self.pieces[by_height], return_index=True)[1]].tolist())

    def free_ends(self) -> list[int]:
        """The tips that two joints or more of their own move: hands, a head, a tail."""
        tips = self.tips()
        motors = self.below[self.character.motors][:, tips]
        own_motors = motors[motors.sum(axis=1) == 1].sum(axis=0)
        return np.compress(own_motors >= 2, tips).tolist()

    def reaches(self) -> np.ndarray:
        """`[links]`, from each joint to the far side of what hangs from it."""
        distances = np.linalg.norm(self.links.positions - self.joints[:, None], axis=-1)
        half_lengths = np.linalg.norm(self.character.centres, axis=-1)
        return ((distances + half_lengths) * self.below).max(axis=1)

    def inertias(self) -> np.ndarray:
        """`[links]`, the inertia of what hangs from each joint, about its hardest driven axis."""
        character = self.character
        arms = self.links.positions - self.joints[:, None]
        result = np.zeros(character.link_count)
        for axis, direction in enumerate(np.eye(3)):
            axes = quat.rotate(self.links.rotations, direction)[:, None]
            across = quat.cross(axes, arms)
            in_each_link = quat.rotate(quat.conjugate(self.links.rotations), axes)
            each = character.masses * quat.dot(across, across)
            each += quat.dot(in_each_link**2, character.inertias)
            result = np.maximum(result, (each * self.below).sum(axis=1) * character.driven[:, axis])
        return result

    def outstretched_torques(self) -> np.ndarray:
        """`[links]`, the torque that holds what hangs from each joint straight out."""
        arms = self.links.positions - self.joints[:, None]
        moments = (arms * (self.character.masses * self.below)[..., None]).sum(axis=1)
        return GRAVITY * np.linalg.norm(moments, axis=-1)

    def legs(self, feet: np.ndarray) -> np.ndarray:
        """`[links]`, whether each lies between the root and a foot."""
        return self.below[:, feet].sum(axis=1) > 0
