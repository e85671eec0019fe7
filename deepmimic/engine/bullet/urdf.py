"""A character as the files that Bullet loads. They hold our numbers alone, and no user's text."""

from __future__ import annotations

import functools

import numpy as np

from deepmimic.character.model import BALL, HINGE, Character
from deepmimic.character.shapes import Shape
from deepmimic.engine.base import words
from deepmimic.geometry import quaternion as quat
from deepmimic.geometry.hull import hull_triangles

URDF_NAME = "character.urdf"
#: A URDF's cylinders lie along z, and ours along y. The angle has the digits of pybullet's
#: humanoid, and the base its mass, so that ours moves like it to the last bit.
_Z_TO_Y = quat.about(quat.X, -1.570796)
_BASE_MASS = 1e-4


@functools.lru_cache(maxsize=8)
def bullet_files(character: Character) -> dict[str, str]:
    """The text of `URDF_NAME` and of the meshes that it names, by file name.

    A base with almost no mass carries the root, so that link i is Bullet's link i.
    """
    files = {}
    collisions: list[list[str]] = [[] for _ in character.names]
    for number, shape in enumerate(character.shapes):
        mesh = f"hull{number}.obj"
        if shape.kind == "hull":
            files[mesh] = _obj(shape.points)
        collisions[shape.link].append(_collision(shape, mesh))
    base_mass = _BASE_MASS * character.size**3
    lines = [_link(-1, base_mass, np.zeros(3), np.full(3, base_mass * character.size**2), [])]
    for link, shapes in enumerate(collisions):
        inertial = character.masses[link], character.centres[link], character.inertias[link]
        lines += [_link(link, *inertial, shapes), _joint(character, link)]
    files[URDF_NAME] = "\n".join(['<robot name="character">', *lines, "</robot>"])
    return files


def _link(
    link: int, mass: float, centre: np.ndarray, inertia: np.ndarray, shapes: list[str]
) -> str:
    xx, yy, zz = map(float, inertia)
    return (
        f'<link name="link{link}"><inertial>{_origin(centre, quat.IDENTITY)}<mass value="{mass}"/>'
        f'<inertia ixx="{xx}" iyy="{yy}" izz="{zz}" ixy="0" ixz="0" iyz="0"/></inertial>'
        f"{''.join(shapes)}</link>"
    )


def _joint(character: Character, link: int) -> str:
    kind = "spherical" if character.joint_types[link] == BALL else "fixed"
    limit = ""
    if character.joint_types[link] == HINGE:
        lower, upper = map(float, character.limits[link])
        kind = "continuous"
        if np.isfinite(lower):
            kind = "revolute"
            limit = f'<limit lower="{lower}" upper="{upper}" effort="1" velocity="1"/>'
    return (
        f'<joint name="joint{link}" type="{kind}"><parent link="link{character.parents[link]}"/>'
        f'<child link="link{link}"/><axis xyz="0 0 1"/>{limit}'
        f"{_origin(character.offsets[link], character.rest_rotations[link])}</joint>"
    )


def _collision(shape: Shape, mesh: str) -> str:
    rotation = shape.rotation
    if shape.kind == "hull":
        solid = f'<mesh filename="{mesh}"/>'
    elif shape.kind == "box":
        solid = f'<box size="{words(2 * shape.half_extents)}"/>'
    elif shape.kind == "sphere":
        solid = f'<sphere radius="{shape.radius}"/>'
    else:
        rotation = quat.multiply(rotation, _Z_TO_Y)
        solid = f'<{shape.kind} radius="{shape.radius}" length="{2 * shape.half_extents[1]}"/>'
    return f"<collision>{_origin(shape.position, rotation)}<geometry>{solid}</geometry></collision>"


def _origin(position: np.ndarray, rotation: np.ndarray) -> str:
    return f'<origin xyz="{words(position)}" rpy="{words(quat.to_roll_pitch_yaw(rotation))}"/>'


def _obj(points: np.ndarray) -> str:
    vertices = [f"v {words(point)}\n" for point in points]
    faces = [f"f {a} {b} {c}\n" for a, b, c in hull_triangles(points) + 1]
    return "".join(vertices + faces)
