"""What training needs of a character, worked out from its body wherever its files are silent."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from deepmimic.character.anatomy import GRAVITY, Anatomy
from deepmimic.character.assembly import rounded
from deepmimic.character.description import Description, DescriptionError
from deepmimic.character.model import Character

# These are fitted to the values that the original DeepMimic gives its humanoid and its dog.
_HUMANOID_HEIGHT = 0.892  # metres, of its centre of mass
_SWING_RATE_SQUARED = 1000.0  # kp / inertia at the humanoid's size
_STANCE_FIRMNESS = 2.5  # a leg's kp, against the kp at which its load would just topple it
_MAX_SAG = 0.05  # radians, of an outstretched limb under its own weight
_LAG = 0.1  # seconds
_FULL_TORQUE_ERROR = 0.3  # radians
_MAX_WEIGHT = 0.5  # of a joint, against the root's 1


def complete(body: Character, description: Description) -> Character:
    """The assembled body with its ends, motors and weights. The description notes each guess."""
    anatomy = Anatomy(body)
    size = description.size
    if size is None:
        # Half its length stands in for the height of a flat creature.
        size = max(round(max(anatomy.height, anatomy.extent / 2) / _HUMANOID_HEIGHT, 3), 0.001)
        description.assumed.append(f"It is {size:g} times the humanoid's size.")
    body = _with_ends(body.replace(size=float(size)), anatomy, description)
    return _with_motors(body, anatomy, description)


def _with_ends(body: Character, anatomy: Anatomy, description: Description) -> Character:
    def chosen(given: list[str] | None, found: Sequence[int], note: str) -> np.ndarray:
        if given is not None:
            return np.array([body.index[name] for name in given], int)
        description.assumed.append(note)
        return np.array(found, int)

    feet = chosen(description.feet, anatomy.feet(), "The feet are the lowest ends of its limbs.")
    ends = chosen(
        description.ends,
        sorted({*feet, *anatomy.free_ends()}),
        "The ends are the tips of its limbs.",
    )
    on_feet = np.flatnonzero(anatomy.below[anatomy.pieces[feet]].any(axis=0)).tolist()
    return body.replace(
        feet=feet,
        ends=ends,
        balance_links=np.r_[body.masses.argmax(), feet],
        may_touch_floor=chosen(
            description.may_touch_floor,
            on_feet,
            "Only the feet, and what is fixed to them, may touch the floor.",
        ),
    )


def _with_motors(body: Character, anatomy: Anatomy, description: Description) -> Character:
    by_name = {part.name: part for part in description.parts}
    has_motor = body.driven.any(axis=1)

    def filled(field: str, found: np.ndarray, note: str) -> np.ndarray:
        given = np.array([getattr(by_name[name], field) for name in body.names], float)
        missing = np.isnan(given)  # NumPy turns None into NaN
        count = (missing & has_motor).sum()
        if count:
            description.assumed.append(f"For {count} of {has_motor.sum()} joints, {note}.")
        return np.where(missing, _significant(found), given)

    stiffness = filled("stiffness", _stiffness(body, anatomy), "kp follows the joint's inertia")
    damping = filled("damping", _LAG * stiffness, f"kd is {_LAG:g} times kp")
    torque_limits = filled(
        "torque_limit",
        _FULL_TORQUE_ERROR * stiffness,
        f"the torque limit is {_FULL_TORQUE_ERROR:g} times kp",
    )
    weights = filled("weight", _weights(body, anatomy), "the reward's weight follows the reach")
    if not weights[0]:
        raise DescriptionError("the root's weight must be above 0")
    weights = np.where(body.moving.any(axis=1), weights, 0.0)
    return body.replace(
        stiffness=np.where(has_motor, stiffness, 0.0),
        lags=rounded(np.where(has_motor, damping / stiffness, _LAG)),
        torque_limits=np.where(has_motor, torque_limits, 0.0),
        joint_weights=rounded(weights / weights.sum()),
    )


def _stiffness(body: Character, anatomy: Anatomy) -> np.ndarray:
    """A free limb swings at one rate. A leg moves the body, of which it carries up to a half."""
    swinging = anatomy.inertias() * _SWING_RATE_SQUARED / body.size
    holding = anatomy.outstretched_torques() / _MAX_SAG
    load = body.masses.sum() / min(len(body.feet), 2)
    standing = _STANCE_FIRMNESS * load * GRAVITY * _HUMANOID_HEIGHT * body.size
    free = np.minimum(np.maximum(swinging, holding), 2 * standing)
    return np.maximum(np.where(anatomy.legs(body.feet), standing, free), 1e-3 * standing)


def _weights(body: Character, anatomy: Anatomy) -> np.ndarray:
    """The further a joint reaches, the more its error shows."""
    reaches = anatomy.reaches()
    shares = reaches / (reaches[body.motors].max() or 1.0)
    return np.r_[1.0, _MAX_WEIGHT * np.sqrt(np.maximum(shares[1:], 0.04))]


def _significant(values: np.ndarray) -> np.ndarray:
    """Three digits, so that what `character info` prints is what is used."""
    return np.array([float(f"{value:.3g}") for value in values])
