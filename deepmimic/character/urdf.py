"""Reading a robot's URDF. Its visual meshes may be missing."""

from __future__ import annotations

import contextlib
import functools
import re
from pathlib import Path
from typing import Callable, List
from xml.etree.ElementTree import Element

import numpy as np

from deepmimic.character.description import (
    MAX_MAGNITUDE,
    MAX_SHAPES,
    WIDEST_RANGE,
    Description,
    DescriptionError,
    Part,
    check_link_count,
    to_number,
)
from deepmimic.character.looks import Visual
from deepmimic.character.mesh_files import find_mesh, read_hulls, read_triangles
from deepmimic.character.model import BALL, FIXED, HINGE
from deepmimic.character.shapes import Z_TO_LENGTH, Shape
from deepmimic.character.surface import shape_visual
from deepmimic.geometry import quaternion as quat

_JOINT_TYPES = {"revolute": HINGE, "continuous": HINGE, "spherical": BALL, "fixed": FIXED}
_MACRO = re.compile(r"\$[{(]")
_MeshReader = Callable[[str], List[np.ndarray]]


def read_urdf(robot: Element, path: Path) -> Description:
    """What a URDF says of its robot, given its outermost tag.

    Raises:
        DescriptionError: If it is damaged, is past a limit, or holds what can't be simulated.
    """
    _check_kind(robot)
    links = robot.findall("link")
    check_link_count(len(links))
    if len(robot.findall("link/collision")) > MAX_SHAPES:
        raise DescriptionError(f"it has more collision shapes than the limit of {MAX_SHAPES}")

    @functools.lru_cache(maxsize=None)
    def read_mesh(name: str) -> list[np.ndarray]:
        found = find_mesh(name, path.parent)
        if found is None:
            raise DescriptionError(f"the collision mesh {name} is missing")
        return read_hulls(found)

    description = Description(path.stem, [_read_link(link, read_mesh) for link in links])
    for link, part in zip(links, description.parts):
        with contextlib.suppress(DescriptionError):  # then the link is drawn as it collides
            visuals = link.findall("visual")[:MAX_SHAPES]
            part.visuals = [one for v in visuals for one in _read_visual(v, part.name, path.parent)]
    for joint in robot.findall("joint"):
        _read_joint(joint, description)
    return description


def _check_kind(robot: Element) -> None:
    for element in robot.iter():
        # An expanded file may keep macros in what we never read, such as a plugin's settings.
        values = element.attrib.values() if element.tag not in ("plugin", "mesh") else ()
        if element.tag.startswith("xacro:") or any(_MACRO.search(value) for value in values):
            raise DescriptionError("it is xacro. Expand it first: `xacro FILE > robot.urdf`")
    if robot.tag != "robot":
        raise DescriptionError(
            f"it holds <{robot.tag[:40]}>, not a URDF's <robot> or MJCF's <mujoco>"
        )


def _read_link(link: Element, read_mesh: _MeshReader) -> Part:
    name = _attribute(link, ".", "name", "a link")
    part = Part(name, name)
    inertial = link.find("inertial")
    if inertial is not None:
        part.mass = _numbers(inertial, "mass", "value", name, "0", low=0)[0]
        part.centre, rotation = _origin(inertial, name)
        rows = [["ixx", "ixy", "ixz"], ["ixy", "iyy", "iyz"], ["ixz", "iyz", "izz"]]
        inertia = np.array(
            [[_numbers(inertial, "inertia", key, name, "0")[0] for key in row] for row in rows]
        )
        if (inertia.diagonal() > 0).all():
            part.inertia = quat.rotate_tensor(rotation, inertia)
    for collision in link.findall("collision"):
        part.shapes += _read_shapes(collision, name, read_mesh)
    return part


def _read_shapes(collision: Element, link: str, read_mesh: _MeshReader) -> list[Shape]:
    solid = collision.find("geometry/*")
    if solid is None:
        raise DescriptionError(f"a <collision> of {link} has no geometry")
    position, rotation = _origin(collision, link)

    def length(key: str) -> float:
        return _numbers(solid, ".", key, link, low=0)[0]

    if solid.tag == "mesh":
        scale = _numbers(solid, ".", "scale", link, "1 1 1", count=3)
        hulls = read_mesh(_attribute(solid, ".", "filename", link))
        shapes = [Shape(0, "hull", position, rotation, points=hull * scale) for hull in hulls]
        return shapes if scale.all() else []
    if solid.tag == "box":
        sides = _numbers(solid, ".", "size", link, count=3, low=0)
        return [Shape(0, "box", position, rotation, sides / 2)] if sides.any() else []
    if solid.tag == "sphere":
        shape = Shape(0, "sphere", position, radius=length("radius"))
    elif solid.tag in ("cylinder", "capsule"):
        rotation = quat.multiply(rotation, Z_TO_LENGTH)
        half_extents = quat.Y * length("length") / 2
        shape = Shape(0, solid.tag, position, rotation, half_extents, length("radius"))
    else:
        raise DescriptionError(
            f"{link} collides by a <{solid.tag[:40]}>. Use a box, sphere, cylinder, capsule or mesh"
        )
    return [shape] if shape.radius else []


def _read_visual(visual: Element, link: str, folder: Path) -> list[Visual]:
    mesh = visual.find("geometry/mesh")
    if mesh is None:
        return [shape_visual(shape) for shape in _read_shapes(visual, link, lambda _: [])]
    name = _attribute(mesh, ".", "filename", link)
    scale = _numbers(mesh, ".", "scale", link, "1 1 1", count=3)
    read = functools.partial(read_triangles, name, folder.absolute())
    return [Visual(0, read, *_origin(visual, link), scale)]


def _read_joint(joint: Element, description: Description) -> None:
    """Complete the part of the joint's child, and move it to the end, into the joints' order."""
    name = _attribute(joint, ".", "name", "a joint")
    kind = _attribute(joint, ".", "type", name).lower()
    parts = {part.name: part for part in description.parts}
    parent, child = (_attribute(joint, end, "link", name) for end in ("parent", "child"))
    for link in (parent, child):
        if link not in parts:
            raise DescriptionError(f"the joint {name} names {link}, which is no link")
    part, above = parts[child], parts[parent]
    if kind == "floating" and above.parent is None and not (above.mass or above.shapes):
        # That parent stands for the world, in which every character is free anyway.
        description.parts = [other for other in description.parts if other is not above]
        return
    if kind not in _JOINT_TYPES:
        raise DescriptionError(
            f"the joint {name} is {kind[:40]}, but only these types are supported: "
            f"{', '.join(_JOINT_TYPES)}"
        )
    if part.parent is not None:
        raise DescriptionError(
            f"the joints {part.joint_name} and {name} both move {child}, which makes a loop, but "
            "the joints must form a tree"
        )
    part.joint_name = name
    part.parent = parent
    part.joint_type = _JOINT_TYPES[kind]
    part.offset, part.rotation = _origin(joint, name)
    description.parts = [*(other for other in description.parts if other is not part), part]
    if part.joint_type != FIXED:
        _read_motor(joint, kind, part, description)


def _read_motor(joint: Element, kind: str, part: Part, description: Description) -> None:
    name = part.joint_name
    part.torque_limit = max(_numbers(joint, "limit", "effort", name, "0")[0], 0) or None
    part.joint_damping = _numbers(joint, "dynamics", "damping", name, "0", low=0)[0]
    if part.joint_type == HINGE:
        part.axis = quat.normalize(_numbers(joint, "axis", "xyz", name, "1 0 0", count=3))
        if not part.axis.any():
            raise DescriptionError(f"the joint {name} has an axis of no length")
    lower, upper = (_numbers(joint, "limit", end, name, "0")[0] for end in ("lower", "upper"))
    if kind == "revolute" and 0 < upper - lower < WIDEST_RANGE:
        part.limits = lower, upper
    elif kind == "revolute":
        description.assumed.append(f"{name} has no range, so it turns freely.")
    if joint.find("mimic") is not None:
        description.assumed.append(f"{name} mimics another joint, but gets a motor of its own.")


def _origin(element: Element, owner: str) -> tuple[np.ndarray, np.ndarray]:
    position, angles = (
        _numbers(element, "origin", key, owner, "0 0 0", count=3) for key in ("xyz", "rpy")
    )
    return position, quat.from_roll_pitch_yaw(angles)


def _attribute(element: Element, path: str, key: str, owner: str, default: str = "") -> str:
    found = element.find(path)
    text = ("" if found is None else found.get(key, "")).strip() or default
    if not text:
        raise DescriptionError(f"<{element.tag if path == '.' else path}> of {owner} has no {key}")
    return text


def _numbers(
    element: Element,
    path: str,
    key: str,
    owner: str,
    default: str = "",
    count: int = 1,
    low: float = -MAX_MAGNITUDE,
) -> np.ndarray:
    words = _attribute(element, path, key, owner, default).replace(", ", " ").split()
    what = f"{key} in <{element.tag if path == '.' else path}> of {owner}"
    if len(words) != count:
        raise DescriptionError(f"{what} has {len(words)} numbers, and needs {count}")
    if path == "limit":  # these may be as large as a float can be
        words = [_capped(word) for word in words]
    return np.array([to_number(word, what, low) for word in words])


def _capped(word: str) -> str:
    try:
        return str(np.clip(float(word), -MAX_MAGNITUDE, MAX_MAGNITUDE))
    except ValueError:
        return word
