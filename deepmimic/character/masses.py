"""Masses and inertias for the links whose file gives none."""

from __future__ import annotations

import numpy as np

from deepmimic.character.description import Description, DescriptionError, Part
from deepmimic.character.model import FIXED
from deepmimic.character.surface import joined, shape_surface

DENSITY = 1000.0  # kg a cubic metre, if no link has a mass
#: The share of the whole mass that a massless link gets. Bullet would give it a kilogram.
_FIXED_SHARE, _MOVING_SHARE = 1e-6, 1e-3
_POINT_RADIUS = 0.01  # metres, of a link with no shape


def complete_masses(description: Description) -> None:
    """Give every part a mass, a centre and an inertia, and note what was missing."""
    parts = description.parts
    massless = [part.name for part in parts if not part.mass]
    guessed = [part.name for part in parts if part.mass and part.inertia is None]
    solids = [_solid(part) for part in parts]
    if len(massless) == len(parts):
        description.warnings.append("No link has a mass, so its shapes are as dense as water.")
        for part, (volume, _, _) in zip(parts, solids):
            part.mass = DENSITY * volume
    elif massless:
        description.warnings.append(
            f"These links have no mass, and are simulated with almost none: {', '.join(massless)}."
        )
    if guessed:
        description.assumed.append(
            f"For {len(guessed)} of {len(parts)} links, the inertia follows the shapes."
        )
    total = sum(part.mass for part in parts)
    if not total:
        raise DescriptionError("no link has a mass, and its shapes are flat, so they give none")
    for part, (_, centre, inertia_per_mass) in zip(parts, solids):
        if not part.mass:
            part.mass = total * (_FIXED_SHARE if part.joint_type == FIXED else _MOVING_SHARE)
            part.inertia = None
        if part.centre is None:
            part.centre = centre
        if part.inertia is None:
            part.inertia = part.mass * inertia_per_mass


def _solid(part: Part) -> tuple[float, np.ndarray, np.ndarray]:
    """The volume of a part's shapes, their centre, and the inertia about it of one kilogram."""
    surface = joined([shape_surface(shape) for shape in part.shapes])
    with np.errstate(all="ignore"):  # it divides by the volume
        if not len(surface.faces) or not surface.volume > 1e-12:
            return 0.0, np.zeros(3), 0.4 * _POINT_RADIUS**2 * np.eye(3)
    return surface.volume, surface.center_mass, surface.moment_inertia / surface.volume
