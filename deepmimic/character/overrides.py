"""The small JSON file that names a character's file, and overrides what is read or worked out."""

from __future__ import annotations

import fnmatch
from typing import Any, Mapping

from deepmimic.character.description import Description, DescriptionError, Part, to_number
from deepmimic.character.landmarks import ROLES
from deepmimic.character.model import FIXED

AXES = ("x", "y", "z", "-x", "-y", "-z")
_CHOICES = {"up": AXES, "forward": AXES, "clip_up": ("y", "z")}
_LINK_LISTS = ("feet", "ends", "may_touch_floor")
_TABLES = ("masses", "joints", "landmarks")
_KEYS = ("file", "controller", "name", "scale", "size", *_CHOICES, *_LINK_LISTS, *_TABLES)
#: For each key of a joint that is one number: the field of `Part`, and the lowest value.
_JOINT_NUMBERS = {
    "kp": ("stiffness", 1e-6),
    "kd": ("damping", 1e-6),
    "torque_limit": ("torque_limit", 1e-6),
    "weight": ("weight", 0.0),
    "zero": ("zero", -100.0),
}


def apply_overrides(overrides: Mapping[str, Any], description: Description) -> None:
    """Change a description. Names may be patterns such as `*_knee`, and later ones win.

    Raises:
        DescriptionError: If a key or a name is unknown, or a value can't be used.
    """
    _check_keys(overrides, _KEYS, "")
    description.name = str(overrides.get("name", description.name))
    if "scale" in overrides:
        for part in description.parts:
            _scale(part, to_number(overrides["scale"], "scale", 1e-6))
    if "size" in overrides:
        description.size = to_number(overrides["size"], "size", 1e-3)
    for key, choices in _CHOICES.items():
        if key in overrides:
            choice = str(overrides[key]).strip().lower().lstrip("+")
            if choice not in choices:
                raise DescriptionError(f"{key} must be one of {', '.join(choices)}")
            setattr(description, key, choice)
    for key in _LINK_LISTS:
        if key in overrides:
            setattr(description, key, _link_names(overrides[key], key, description))
    for pattern, value in _object(overrides.get("masses", {}), "masses").items():
        for part in _matching(pattern, "masses", description):
            mass = to_number(value, f"the mass of {pattern}", 1e-6)
            if part.inertia is not None:
                part.inertia = part.inertia * mass / part.mass if part.mass else None
            part.mass = mass
    for pattern, settings in _object(overrides.get("joints", {}), "joints").items():
        for part in _matching(pattern, "joints", description):
            _set_joint(part, _object(settings, f"the joint {pattern}"))
    landmarks = _object(overrides.get("landmarks", {}), "landmarks")
    _check_keys({role.lower(): None for role in landmarks}, ROLES, " in landmarks")
    for role, pattern in landmarks.items():
        link, *others = _matching(str(pattern), "landmarks", description)
        if others:
            raise DescriptionError(f"{role} must be one link, but {pattern!r} matches several")
        description.landmarks[role.lower()] = link.name


def _set_joint(part: Part, given: Mapping[str, Any]) -> None:
    settings = {key.strip().lower(): value for key, value in given.items()}
    _check_keys(settings, (*_JOINT_NUMBERS, "limits", "sign"), " for a joint")
    for key, (field, low) in _JOINT_NUMBERS.items():
        if key in settings:
            setattr(part, field, to_number(settings[key], f"{key} of {part.joint_name}", low))
    if "sign" in settings:
        part.sign = to_number(settings["sign"], f"sign of {part.joint_name}")
        if abs(part.sign) != 1:
            raise DescriptionError(f"sign of {part.joint_name} must be 1 or -1")
    if "limits" in settings:
        what = f"limits of {part.joint_name}"
        pair = settings["limits"] if isinstance(settings["limits"], list) else []
        limits = [to_number(value, what) for value in pair]
        if len(limits) != 2 or limits[0] >= limits[1]:
            raise DescriptionError(f"{what} must be [lowest, highest], in radians")
        part.limits = limits[0], limits[1]


def _scale(part: Part, factor: float) -> None:
    """Change every length. Masses stay."""
    part.offset = factor * part.offset
    if part.centre is not None:
        part.centre = factor * part.centre
    if part.inertia is not None:
        part.inertia = factor**2 * part.inertia
    part.shapes = [
        shape._replace(
            position=factor * shape.position,
            half_extents=factor * shape.half_extents,
            radius=factor * shape.radius,
            points=factor * shape.points,
        )
        for shape in part.shapes
    ]
    part.visuals = [
        visual._replace(position=factor * visual.position, scale=factor * visual.scale)
        for visual in part.visuals
    ]


def _link_names(patterns: object, key: str, description: Description) -> list[str]:
    if not isinstance(patterns, list) or not (patterns or key == "may_touch_floor"):
        raise DescriptionError(f"{key} must be a list of links' names")
    parts = [part for pattern in patterns for part in _matching(str(pattern), key, description)]
    return list(dict.fromkeys(part.name for part in parts))


def _matching(pattern: str, key: str, description: Description) -> list[Part]:
    """The parts that a pattern names. A joint also goes by the name of its link."""
    parts = description.parts
    if key == "joints":
        parts = [part for part in parts if part.joint_type != FIXED or part.parent is None]
    names = [(part.joint_name if key == "joints" else part.name, part.name) for part in parts]
    found = [
        part
        for part, own in zip(parts, names)
        if pattern in own or any(fnmatch.fnmatchcase(name, pattern) for name in own)
    ]
    if not found:
        known = ", ".join(own[0] for own in names)
        raise DescriptionError(f"{key} names {pattern[:60]!r}, which matches none of: {known}")
    return found


def _object(value: object, what: str) -> Mapping[str, Any]:
    if not isinstance(value, dict):
        raise DescriptionError(f"{what} must be a JSON object in braces")
    return value


def _check_keys(given: Mapping[str, Any], known: tuple[str, ...], where: str) -> None:
    for key in given:
        if key not in known:
            raise DescriptionError(f"there is no key {key[:40]!r}{where}. Use: {', '.join(known)}")
