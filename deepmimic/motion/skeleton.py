"""The humanoid's 15 links, read from pybullet's URDF. It faces +x, y is up and +z is its right.

Each link is named after the joint that moves it. Arrays are indexed by link, in Bullet's order.
"""

from __future__ import annotations

from xml.etree import ElementTree

import numpy as np

from deepmimic.assets import PYBULLET_DATA
from deepmimic.geometry import quaternion as quat

URDF = PYBULLET_DATA / "humanoid" / "humanoid.urdf"
SCALE = 0.25

_robot = ElementTree.fromstring(URDF.read_bytes().replace(b"\0", b""))  # it ends with a NUL
_joints = _robot.findall("joint")
_links = _robot.findall("link")[1:]  # the first is a massless base that carries the root


def _numbers(element: ElementTree.Element, path: str, key: str, default: str = "0") -> np.ndarray:
    child = element.find(path)
    return np.array((default if child is None else child.attrib[key]).split(), float)


def _of_type(kind: str) -> np.ndarray:
    return np.array([index for index, joint in enumerate(_joints) if joint.get("type") == kind])


def _half_extents(link: ElementTree.Element) -> np.ndarray:
    """Every shape is a box grown by a radius: a sphere's box is a point, a capsule's a line."""
    length = _numbers(link, ".//capsule", "length")
    return (_numbers(link, ".//box", "size", "0 0 0") + length * quat.Y) / 2


NAMES = tuple(link.attrib["name"] for link in _links)
INDEX = {name: index for index, name in enumerate(NAMES)}
LINKS = len(NAMES)
PARENTS = np.array([INDEX.get(joint.findall("parent")[0].attrib["link"], -1) for joint in _joints])
BALLS, HINGES = _of_type("spherical"), _of_type("revolute")  # hinges turn about z
MOTORS = np.union1d(BALLS, HINGES)
ENDS = np.array(
    [INDEX[f"{side}_{end}"] for side in ("right", "left") for end in ("ankle", "wrist")]
)
FEET = ENDS[::2]

OFFSETS = SCALE * np.array([_numbers(joint, "origin", "xyz") for joint in _joints])
CENTRES = SCALE * np.array([_numbers(link, "inertial/origin", "xyz") for link in _links])
MASSES = np.array([_numbers(link, "inertial/mass", "value")[0] for link in _links])
HALF_EXTENTS = SCALE * np.array([_half_extents(link) for link in _links])
RADII = SCALE * np.array([_numbers(link, ".//*[@radius]", "radius")[0] for link in _links])
HINGE_LIMITS = np.array(
    [[_numbers(_joints[link], "limit", end)[0] for end in ("lower", "upper")] for link in HINGES]
)


def _levels() -> list[np.ndarray]:
    levels = [np.array([0])]
    while np.isin(PARENTS, levels[-1]).any():
        levels.append(np.flatnonzero(np.isin(PARENTS, levels[-1])))
    return levels[1:]


#: The links below the root, grouped by depth, so that each group can be posed at once.
LEVELS = _levels()
_HINGE_MIDDLES = HINGE_LIMITS.mean(axis=1)


def hinge_angles(rotations: np.ndarray) -> np.ndarray:
    """The angles of the four hinges in `[..., 15, 4]` joint rotations, nearest to their ranges."""
    angles = 2 * np.arctan2(rotations[..., HINGES, 2], rotations[..., HINGES, 3])
    return angles - 2 * np.pi * np.round((angles - _HINGE_MIDDLES) / (2 * np.pi))
