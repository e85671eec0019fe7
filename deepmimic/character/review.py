"""What looks wrong in a character, before hours are spent on training it."""

from __future__ import annotations

from typing import Mapping

import numpy as np

from deepmimic.character.anatomy import GRAVITY, Anatomy
from deepmimic.character.model import BALL, Character
from deepmimic.geometry import quaternion as quat

_LEAN = 0.1  # of a joint's height: how far to the side of it a standing foot must be able to press
_MAX_SAG = 1.0  # radians


def overlapping_links(character: Character, overlaps: Mapping[tuple[int, int], float]) -> list[str]:
    """A warning for each pair of links and depth in `overlaps`, unless the two meet at a joint."""
    anatomy = Anatomy(character)
    names = character.names
    return [
        f"{names[first]} and {names[second]} overlap by {100 * depth:.1f} cm at rest, so they "
        "won't collide with each other."
        for (first, second), depth in overlaps.items()
        if not _are_neighbours(anatomy, first, second)
    ]


def weak_motors(character: Character) -> list[str]:
    """One warning, if any motors are too weak or too soft to hold the character up."""
    needed = _standing_torques(Anatomy(character))
    available = np.minimum(character.torque_limits, _MAX_SAG * character.stiffness)
    weak = [
        f"{character.joint_names[link]} gives {available[link]:.3g} of {needed[link]:.3g} N m"
        for link in character.motors
        if available[link] < needed[link]
    ]
    return [f"These motors are too weak to stand: {', '.join(weak)}."] if weak else []


def _standing_torques(anatomy: Anatomy) -> np.ndarray:
    """`[links]`, what each joint of a leg needs to stand at rest, with the feet sharing evenly."""
    character = anatomy.character
    load = GRAVITY * character.masses.sum() / len(character.feet)
    links = anatomy.links
    soles = anatomy.joints[character.feet]
    needed = np.zeros(character.link_count)
    for link in np.flatnonzero(anatomy.legs(character.feet)):
        carried = anatomy.below[link, character.feet]
        # The moment of a unit force that pushes up at the middle of the feet below.
        moment = quat.cross(soles[carried].mean(axis=0) - anatomy.joints[link], quat.Y)
        axis = quat.rotate(links.rotations[link], quat.Z)
        if character.joint_types[link] == BALL:
            axis = quat.normalize(moment) if moment.any() else quat.Z
        lean = _LEAN * anatomy.heights[link] * np.hypot(axis[0], axis[2])
        needed[link] = load * carried.sum() * (abs(quat.dot(moment, axis)) + lean)
    return needed


def _are_neighbours(anatomy: Anatomy, first: int, second: int) -> bool:
    """Whether two links are one piece, or meet at a joint, where shapes are meant to overlap."""
    character = anatomy.character
    solid = {anatomy.pieces[shape.link] for shape in character.shapes}
    upper, lower = sorted(anatomy.pieces[[first, second]])
    above = lower
    while above:
        above = anatomy.pieces[character.parents[above]]
        if above in solid:
            break
    return bool(upper in (lower, above))
