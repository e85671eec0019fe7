"""The built-in humanoid: pybullet's URDF, with the original DeepMimic's motors and weights."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from deepmimic.assets import pybullet_data
from deepmimic.character.model import BALL, FIXED, HINGE, Character
from deepmimic.character.shapes import Shape
from deepmimic.geometry import quaternion as quat

#: Metres in each of the URDF's units.
URDF_SCALE = 0.25
_LAG = 0.1
_JOINT_TYPES = {"spherical": BALL, "revolute": HINGE, "fixed": FIXED}


class _Joint(NamedTuple):
    stiffness: float
    torque_limit: float
    weight: float


_JOINTS = {
    "root": _Joint(0.0, 0.0, 1.0),
    "chest": _Joint(1000.0, 200.0, 0.5),
    "neck": _Joint(100.0, 50.0, 0.3),
    "hip": _Joint(500.0, 200.0, 0.5),
    "knee": _Joint(500.0, 150.0, 0.3),
    "ankle": _Joint(400.0, 90.0, 0.2),
    "shoulder": _Joint(400.0, 100.0, 0.3),
    "elbow": _Joint(300.0, 60.0, 0.2),
    "wrist": _Joint(0.0, 0.0, 0.0),
}


def urdf_path() -> Path:
    """Where pybullet keeps the humanoid."""
    return pybullet_data() / "humanoid" / "humanoid.urdf"


@functools.lru_cache(maxsize=None)
def humanoid() -> Character:
    """The humanoid of the stock skills. Each link is named after the joint that moves it.

    Raises:
        EnvError: If pybullet isn't installed.
    """
    robot = ElementTree.fromstring(urdf_path().read_bytes().replace(b"\0", b""))  # it ends in NUL
    joints = robot.findall("joint")
    links = robot.findall("link")[1:]  # the first is a massless base that carries the root
    names = tuple(link.attrib["name"] for link in links)
    parents = [joint.findall("parent")[0].attrib["link"] for joint in joints]
    settings = [_JOINTS[name.split("_")[-1]] for name in names]
    weights = np.array([joint.weight for joint in settings])
    centres = URDF_SCALE * np.array([_numbers(link, "inertial/origin", "xyz") for link in links])

    def indices(*wanted: str) -> np.ndarray:
        return np.array([names.index(name) for name in wanted])

    feet = indices("right_ankle", "left_ankle")
    return Character(
        name="humanoid",
        names=names,
        joint_names=names,
        joint_types=tuple(_JOINT_TYPES[joint.attrib["type"]] for joint in joints),
        parents=np.r_[-1, indices(*parents[1:])],
        offsets=URDF_SCALE * np.array([_numbers(joint, "origin", "xyz") for joint in joints]),
        rest_rotations=np.tile(quat.IDENTITY, (len(names), 1)),
        limits=np.array([_limits(joint) for joint in joints]),
        masses=np.array([_numbers(link, "inertial/mass", "value")[0] for link in links]),
        centres=centres,
        inertias=np.zeros((len(names), 3)),
        shapes=tuple(_shape(link, index, centres[index]) for index, link in enumerate(links)),
        stiffness=np.array([joint.stiffness for joint in settings]),
        lags=np.full(len(names), _LAG),
        torque_limits=np.array([joint.torque_limit for joint in settings]),
        joint_weights=weights / weights.sum(),
        ends=indices("right_ankle", "right_wrist", "left_ankle", "left_wrist"),
        feet=feet,
        balance_links=np.r_[indices("chest"), feet],
        may_touch_floor=feet,
        size=1.0,
        clip_motors=np.flatnonzero([joint.stiffness for joint in settings]),
        clip_root_frame=quat.IDENTITY,
        clip_signs=np.ones(len(names)),
        clip_zeros=np.zeros(len(names)),
        clip_up="y",
    )


def _numbers(element: ElementTree.Element, path: str, key: str) -> np.ndarray:
    return np.array(element.findall(path)[0].attrib[key].split(), float)


def _limits(joint: ElementTree.Element) -> list[float]:
    if joint.get("type") != "revolute":
        return [-np.inf, np.inf]
    return [_numbers(joint, "limit", end)[0] for end in ("lower", "upper")]


def _shape(link: ElementTree.Element, index: int, centre: np.ndarray) -> Shape:
    """Each link is one solid about its centre of mass, and the capsules are upright."""
    solid = link.findall("collision/geometry/*")[0]
    sides = np.array(solid.get("size", "0 0 0").split(), float)
    sides += float(solid.get("length", 0)) * quat.Y
    radius = URDF_SCALE * float(solid.get("radius", 0))
    return Shape(index, solid.tag, centre, half_extents=URDF_SCALE * sides / 2, radius=radius)
