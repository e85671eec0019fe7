"""The built-in humanoid: DeepMimic's (Peng et al. 2018), with the measures of pybullet's port."""

from __future__ import annotations

import functools
from typing import NamedTuple, Tuple

import numpy as np

from deepmimic.character.model import BALL, FIXED, HINGE, STABLE_PD, Character
from deepmimic.character.shapes import Shape
from deepmimic.geometry import quaternion as quat

_Vector = Tuple[float, float, float]
_LAG = 0.1
_HINGE_LIMITS = {"knee": (-3.14, 0.0), "elbow": (0.0, 3.14)}


class _Link(NamedTuple):
    parent: str | None
    joint_type: str
    offset: _Vector
    mass: float
    stiffness: float
    torque_limit: float
    weight: float


class _Solid(NamedTuple):
    kind: str
    centre: _Vector
    radius: float
    half_extents: _Vector = (0.0, 0.0, 0.0)


# The trunk, and then the right leg and arm. The left ones are their mirror images.
_LINKS = {
    "root": _Link(None, FIXED, (0, 0, 0), 6.0, 0.0, 0.0, 1.0),
    "chest": _Link("root", BALL, (0, 0.236151, 0), 14.0, 1000.0, 200.0, 0.5),
    "neck": _Link("chest", BALL, (0, 0.223894, 0), 2.0, 100.0, 50.0, 0.3),
    "hip": _Link("root", BALL, (0, 0, 0.084887), 4.5, 500.0, 200.0, 0.5),
    "knee": _Link("hip", HINGE, (0, -0.421546, 0), 3.0, 500.0, 150.0, 0.3),
    "ankle": _Link("knee", BALL, (0, -0.40987, 0), 1.0, 400.0, 90.0, 0.2),
    "shoulder": _Link("chest", BALL, (-0.02405, 0.2435, 0.18311), 1.5, 400.0, 100.0, 0.3),
    "elbow": _Link("shoulder", HINGE, (0, -0.274788, 0), 1.0, 300.0, 60.0, 0.2),
    "wrist": _Link("elbow", FIXED, (0, -0.258947, 0), 0.5, 0.0, 0.0, 0.0),
}
# Each link is one solid, about its centre of mass.
_SOLIDS = {
    "root": _Solid("sphere", (0, 0.07, 0), 0.09),
    "chest": _Solid("sphere", (0, 0.12, 0), 0.11),
    "neck": _Solid("sphere", (0, 0.175, 0), 0.1025),
    "hip": _Solid("capsule", (0, -0.21, 0), 0.055, (0, 0.15, 0)),
    "knee": _Solid("capsule", (0, -0.2, 0), 0.05, (0, 0.155, 0)),
    "ankle": _Solid("box", (0.045, -0.0225, 0), 0.0, (0.0885, 0.0275, 0.045)),
    "shoulder": _Solid("capsule", (0, -0.14, 0), 0.045, (0, 0.09, 0)),
    "elbow": _Solid("capsule", (0, -0.12, 0), 0.04, (0, 0.0675, 0)),
    "wrist": _Solid("sphere", (0, 0, 0), 0.04),
}
_TRUNK = "root", "chest", "neck"


@functools.lru_cache(maxsize=None)
def humanoid() -> Character:
    """The humanoid of the stock skills. Each link is named after the joint that moves it."""
    limbs = [part for part in _LINKS if part not in _TRUNK]
    sides, parts = zip(
        *(("", part) for part in _TRUNK),
        *((side, part) for side in ("right_", "left_") for part in limbs),
    )
    names = tuple(side + part for side, part in zip(sides, parts))
    links = [_LINKS[part] for part in parts]
    solids = [_SOLIDS[part] for part in parts]
    parents = [
        str(link.parent) if link.parent in _TRUNK else f"{side}{link.parent}"
        for side, link in zip(sides[1:], links[1:])
    ]
    mirrors = np.array([(1.0, 1.0, -1.0 if side == "left_" else 1.0) for side in sides])
    centres = np.array([solid.centre for solid in solids], float)
    weights = np.array([link.weight for link in links])

    def indices(*wanted: str) -> np.ndarray:
        return np.array([names.index(name) for name in wanted])

    feet = indices("right_ankle", "left_ankle")
    return Character(
        name="humanoid",
        names=names,
        joint_names=names,
        joint_types=tuple(link.joint_type for link in links),
        parents=np.r_[-1, indices(*parents)],
        offsets=np.array([link.offset for link in links]) * mirrors + 0.0,  # + 0.0: no -0.0
        rest_rotations=np.tile(quat.IDENTITY, (len(names), 1)),
        limits=np.array([_HINGE_LIMITS.get(part, (-np.inf, np.inf)) for part in parts]),
        masses=np.array([link.mass for link in links]),
        centres=centres,
        inertias=np.zeros((len(names), 3)),
        shapes=tuple(
            Shape(link, kind, centres[link], half_extents=np.array(half, float), radius=radius)
            for link, (kind, _, radius, half) in enumerate(solids)
        ),
        stiffness=np.array([link.stiffness for link in links]),
        lags=np.full(len(names), _LAG),
        torque_limits=np.array([link.torque_limit for link in links]),
        joint_weights=weights / weights.sum(),
        ends=indices("right_ankle", "right_wrist", "left_ankle", "left_wrist"),
        feet=feet,
        balance_links=np.r_[indices("chest"), feet],
        may_touch_floor=feet,
        size=1.0,
        clip_motors=np.flatnonzero([link.stiffness for link in links]),
        clip_root_frame=quat.IDENTITY,
        clip_signs=np.ones(len(names)),
        clip_zeros=np.zeros(len(names)),
        clip_up="y",
        joint_damping=np.zeros(len(names)),
        motor_kind=STABLE_PD,
        ignores_rest_overlaps=False,
    )
