"""Reading the original DeepMimic's character file, and its controller."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Dict, Mapping

import numpy as np

from deepmimic.character.description import (
    MAX_FILE_BYTES,
    MAX_MAGNITUDE,
    Description,
    DescriptionError,
    Part,
    check_link_count,
    to_number,
)
from deepmimic.character.model import BALL, FIXED, HINGE
from deepmimic.character.shapes import Shape
from deepmimic.geometry import quaternion as quat
from tfharness.system.text import read_json_object

_JOINT_TYPES = {"spherical": BALL, "revolute": HINGE, "fixed": FIXED}
#: One object of a list in the file, with its keys in lower case.
_Entry = Dict[str, Any]


def read_original(content: Mapping[str, Any], name: str) -> Description:
    """What a character file says. It is already y up and faces +x, with hinges about z.

    Args:
        content: The file's JSON object, with its top keys in lower case.
        name: What to call the character.

    Raises:
        DescriptionError: If it is damaged, is past a limit, or holds what can't be simulated.
    """
    joints = _entries(_lowered(content["skeleton"], "Skeleton").get("joints"), "Joints")
    bodies = _entries(content.get("bodydefs"), "BodyDefs")
    check_link_count(len(joints))
    if len(bodies) != len(joints):
        raise DescriptionError(f"it has {len(joints)} Joints but {len(bodies)} BodyDefs")
    names = [str(joint.get("name") or f"joint{index}") for index, joint in enumerate(joints)]
    parts = [_read_joint(joint, own, names) for joint, own in zip(joints, names)]
    for part, body in zip(parts, bodies):
        _read_body(body, part)
    ends = [own for own, joint in zip(names, joints) if _number(joint, "IsEndEffector", own)]
    harmless = [
        own for own, body in zip(names, bodies) if not _number(body, "EnableFallContact", own)
    ]
    return Description(
        name,
        parts,
        up="y",
        forward="x",
        clip_up="y",
        ends=ends or None,
        may_touch_floor=harmless or None,
    )


def find_controller(character_file: Path) -> Path | None:
    """The controller that is named after a character, beside it or in the original's layout."""
    for folder in (character_file.parent, character_file.absolute().parent.parent / "controllers"):
        found = [
            path
            for path in sorted(folder.glob("*ctrl.txt"), key=lambda path: (len(path.name), path))
            if path.name.startswith(f"{character_file.stem}_")
        ]
        if found:
            return found[0]
    return None


def read_controller(path: Path, description: Description) -> None:
    """Give the description's motors the gains of a controller file."""
    content = read_json_object(path, MAX_FILE_BYTES)
    motors = _entries(content.get("pdcontrollers"), f"PDControllers of {path}")
    if len(motors) != len(description.parts):
        raise DescriptionError(
            f"it has {len(description.parts)} joints, but the controller {path} has {len(motors)}, "
            "so that is another character's"
        )
    for part, motor in zip(description.parts, motors):
        owner = f"{part.name} in {path}"
        part.stiffness = _number(motor, "Kp", owner, low=0) or None
        part.damping = _number(motor, "Kd", owner, low=0) or None


def _read_joint(joint: _Entry, name: str, names: list[str]) -> Part:
    part = Part(name, name)
    if "diffweight" in joint:
        part.weight = _number(joint, "DiffWeight", name, low=0)
    parent = _number(joint, "Parent", name, -1, low=-1)
    kind = str(joint.get("type")).strip().lower()
    if parent == -1 and kind == "none":
        part.rotation = _attachment(joint, name)[1]  # a clip gives its place
        return part
    if kind not in _JOINT_TYPES or parent == -1:
        raise DescriptionError(
            f"the joint {name} is {kind[:40]}, but the root's type must be none, and the others' "
            f"one of: {', '.join(_JOINT_TYPES)}"
        )
    if parent not in range(len(names)):
        raise DescriptionError(f"{name} has the parent {parent:g}, which is no joint")
    part.parent = names[int(parent)]
    part.joint_type = _JOINT_TYPES[kind]
    part.offset, part.rotation = _attachment(joint, name)
    part.torque_limit = _number(joint, "TorqueLim", name, low=0) or None
    lower, upper = (_number(joint, key, name) for key in ("LimLow0", "LimHigh0"))
    if part.joint_type == HINGE and lower < upper:
        part.limits = lower, upper
    return part


def _read_body(body: _Entry, part: Part) -> None:
    kind = str(body.get("shape")).strip().lower()
    part.mass = _number(body, "Mass", part.name, low=0)
    part.centre, rotation = _attachment(body, part.name)
    sizes = np.array([_number(body, f"Param{index}", part.name, low=0) for index in range(3)])
    if kind not in ("box", "sphere", "capsule", "cylinder", "null"):
        raise DescriptionError(
            f"{part.name} is a {kind[:40]}. Use a box, sphere, capsule or cylinder"
        )
    if kind == "null" or not sizes[0]:
        return
    if kind == "box":
        part.shapes = [Shape(0, kind, part.centre, rotation, sizes / 2)]
    else:
        half_extents = np.zeros(3) if kind == "sphere" else quat.Y * sizes[1] / 2
        part.shapes = [Shape(0, kind, part.centre, rotation, half_extents, sizes[0] / 2)]


def _attachment(entry: _Entry, owner: str) -> tuple[np.ndarray, np.ndarray]:
    position, angles = (
        np.array([_number(entry, f"{prefix}{axis}", owner) for axis in "XYZ"])
        for prefix in ("Attach", "AttachTheta")
    )
    return position, quat.from_roll_pitch_yaw(angles)


def _number(
    entry: _Entry, key: str, owner: str, default: float = 0, low: float = -MAX_MAGNITUDE
) -> float:
    value = entry.get(key.lower(), default)
    return to_number(int(value) if isinstance(value, bool) else value, f"{key} of {owner}", low)


def _entries(value: object, what: str) -> list[_Entry]:
    if not isinstance(value, list):
        raise DescriptionError(f"{what} must be a list")
    return [_lowered(entry, f"each of {what}") for entry in value]


def _lowered(value: object, what: str) -> _Entry:
    if not isinstance(value, dict):
        raise DescriptionError(f"{what} must be a JSON object")
    return {key.strip().lower(): item for key, item in value.items()}
