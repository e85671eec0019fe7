"""A character as MJCF. The text holds our numbers alone, and no user's text."""

from __future__ import annotations

from typing import Iterable, Iterator

import numpy as np

from deepmimic.character.anatomy import GRAVITY, Anatomy
from deepmimic.character.model import BALL, FIXED, Character
from deepmimic.character.shapes import Shape
from deepmimic.engine.base import FRICTION, PHYSICS_HZ, words
from deepmimic.geometry import quaternion as quat

#: MuJoCo's quaternions have w first. These indices take them from ours.
W_FIRST = [3, 0, 1, 2]
_Z_TO_Y = quat.about(quat.X, -np.pi / 2)  # MuJoCo's cylinders lie along z, and ours along y
_THINNEST = 1e-6  # metres. MuJoCo refuses a size of 0.
#: Seconds in which a contact or a limit gives way. Under two physics steps it would be unstable.
_SOFTNESS = 0.01


def character_mjcf(character: Character, apart: Iterable[tuple[int, int]] = ()) -> str:
    """The character on a floor, with y up. Link i is the body `link{i}`, and the floor geom 0.

    Args:
        character: What to describe.
        apart: Pairs of links that never collide, besides a link and those above it.
    """
    below = Anatomy(character).below
    pairs = {*apart, *zip(*np.nonzero(below & ~np.eye(character.link_count, dtype=bool)))}
    excluded = [f'<exclude body1="link{a}" body2="link{b}"/>' for a, b in sorted(pairs)]
    meshes = [mesh_mjcf(shape, f"hull{number}") for number, shape in enumerate(character.shapes)]
    return f"""<mujoco>
<compiler angle="radian" balanceinertia="true" boundmass="1e-9" boundinertia="1e-12"/>
<option timestep="{1 / PHYSICS_HZ}" gravity="0 {-GRAVITY} 0" tolerance="1e-6"/>
<default>
  <geom friction="{FRICTION**2}" solref="{_SOFTNESS} 1"/><joint solreflimit="{_SOFTNESS} 1"/>
</default>
<asset>{"".join(meshes)}</asset>
<worldbody><geom type="plane" size="0 0 1" zaxis="0 1 0"/>{_body(character, 0)}</worldbody>
<contact>{"".join(excluded)}</contact>
<actuator>{"".join(_motors(character))}</actuator>
</mujoco>"""


def mesh_mjcf(shape: Shape, name: str) -> str:
    """The asset that a hull's geom needs. Other shapes have none."""
    if shape.kind != "hull":
        return ""
    return f'<mesh name="{name}" vertex="{words(shape.points.ravel())}"/>'


def geom_mjcf(shape: Shape, mesh: str, attributes: str = "") -> str:
    """A shape in its link's frame. `mesh` is the name that `mesh_mjcf` was given."""
    rotation = shape.rotation
    if shape.kind == "hull":
        solid = f'type="mesh" mesh="{mesh}"'
    else:
        size = shape.half_extents
        if shape.kind != "box":
            size = np.array([shape.radius, shape.half_extents[1]])
            rotation = quat.multiply(rotation, _Z_TO_Y)
        solid = f'type="{shape.kind}" size="{words(np.maximum(size, _THINNEST))}"'
    return f"<geom {solid} {_place(shape.position, rotation)} {attributes}/>"


def _body(character: Character, link: int) -> str:
    shapes = {n: shape for n, shape in enumerate(character.shapes) if shape.link == link}
    mass = character.masses[link]
    parts = ["<freejoint/>" if link == 0 else _joint(character, link)]
    if character.inertias[link].any():
        parts.append(
            f'<inertial pos="{words(character.centres[link])}" mass="{mass}" '
            f'diaginertia="{words(character.inertias[link])}"/>'
        )
    parts += [geom_mjcf(s, f"hull{n}", f'mass="{mass / len(shapes)}"') for n, s in shapes.items()]
    parts += [_body(character, int(child)) for child in np.flatnonzero(character.parents == link)]
    place = _place(character.offsets[link], character.rest_rotations[link])
    return f'<body name="link{link}" {place}>{"".join(parts)}</body>\n'


def _joint(character: Character, link: int) -> str:
    if character.joint_types[link] == FIXED:
        return ""
    # With this much added inertia, a motor's torque is the one for the end of the step. That is
    # stable PD (Tan et al. 2011) for any gains, and the solver of the contacts knows of it.
    step = 1 / PHYSICS_HZ
    armature = step * character.stiffness[link] * (character.lags[link] + step)
    limits = character.limits[link]
    limited = f'limited="true" range="{words(limits)}"' if np.isfinite(limits[0]) else ""
    return (
        f'<joint name="joint{link}" type="{character.joint_types[link]}" axis="0 0 1" {limited} '
        f'armature="{armature}" damping="{character.joint_damping[link]}"/>'
    )


def _motors(character: Character) -> Iterator[str]:
    """A PD motor for each driven axis, in the order of an action."""
    for link in character.motors:
        kp, limit = character.stiffness[link], character.torque_limits[link]
        for gear in np.eye(3) if character.joint_types[link] == BALL else [[1]]:
            yield (
                f'<general joint="joint{link}" gear="{words(gear)}" gainprm="{kp}" '
                f'biastype="affine" biasprm="0 {-kp} {-kp * character.lags[link]}" '
                f'forcelimited="true" forcerange="{-limit} {limit}"/>'
            )


def _place(position: np.ndarray, rotation: np.ndarray) -> str:
    return f'pos="{words(position)}" quat="{words(rotation[W_FIRST])}"'
