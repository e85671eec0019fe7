"""`deepmimic character info`, and the flags by which other commands take a character."""

from __future__ import annotations

import argparse
import math
from typing import TYPE_CHECKING, Any, Iterable, NamedTuple, Sequence

from tfharness.errors import warn
from tfharness.system.tables import format_table
from tfharness.toolkit import Commands, Result, add_command

if TYPE_CHECKING:
    from deepmimic.character.loading import Reading
    from deepmimic.character.model import Character

_CHARACTER_HELP = "humanoid, laikago, URDF, MJCF, a DeepMimic character, or a JSON of overrides"


class ClipOptions(NamedTuple):
    """How to read a clip. The fields are arguments of `read_motion` and `load_skill`."""

    character: Character | None
    fps: float | None
    quaternion_order: str | None


def add_to(commands: Commands) -> None:
    """Add `character` and its subcommand."""
    parent = commands.add_parser("character", help="Look at a robot or a creature.")
    subcommands = parent.add_subparsers(title="commands", metavar="COMMAND", required=True)
    add_command(subcommands, "info", info).add_argument(
        "file", metavar="FILE", help=_CHARACTER_HELP
    )


def add_character_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `clip_options` reads."""
    add = parser.add_argument
    add("--character", metavar="C", help=f"whose clip it is: {_CHARACTER_HELP}")
    add("--clip-fps", type=float, metavar="N", help="the frame rate of a CSV (default: 30)")
    add(
        "--quaternion-order",
        type=str.lower,
        choices=["wxyz", "xyzw"],
        help="in a CSV or a robot's clip (default: the one that keeps it upright)",
    )


def clip_options(args: argparse.Namespace) -> ClipOptions:
    """Load the character that the flags name, if any, and warn if it looks wrong."""
    from deepmimic.character.loading import read_character
    from deepmimic.character.review import weak_motors

    character = None
    if args.character is not None:
        reading = read_character(args.character)
        character = reading.character
        for message in (*reading.warnings, *weak_motors(character)):
            warn(f"{character.name}: {message}")
    return ClipOptions(character, args.clip_fps, args.quaternion_order)


def given_clip_flags(args: argparse.Namespace) -> list[str]:
    """Those of `add_character_flags` that were given, as words for another command."""
    names = "character", "clip_fps", "quaternion_order"
    values = {name.replace("_", "-"): getattr(args, name) for name in names}
    return [f"--{name}={value}" for name, value in values.items() if value is not None]


def info(args: argparse.Namespace) -> Result:
    """Show what was read from a character's files, what was assumed, and what looks wrong."""
    from deepmimic.character.loading import read_character

    reading = read_character(args.file)
    character = reading.character

    def named(links: Iterable[int]) -> list[str]:
        return [character.names[link] for link in links]

    data = {
        "name": character.name,
        "mass": round(float(character.masses.sum()), 3),
        "size": character.size,
        "links": dict(zip(character.names, character.masses.tolist())),
        "joints": [_joint(character, link) for link in character.clip_motors],
        "feet": named(character.feet),
        "ends": named(character.ends),
        "may_touch_floor": named(character.may_touch_floor),
        "landmarks": _landmarks(character),
        "assumed": list(reading.assumed),
        "warnings": _warnings(reading),
    }
    return Result(data, _as_text(data))


def _landmarks(character: Character) -> dict[str, str]:
    from deepmimic.character.landmarks import find_landmarks, is_biped

    links = find_landmarks(character).links() if is_biped(character) else {}
    return {role: character.names[link] for role, link in links.items()}


def _warnings(reading: Reading) -> list[str]:
    from deepmimic.character.review import overlapping_links, weak_motors
    from deepmimic.engine.mujoco.engine import overlaps_at_rest

    character = reading.character
    overlaps = overlapping_links(character, overlaps_at_rest(character))
    return [*reading.warnings, *overlaps, *weak_motors(character)]


def _joint(character: Character, link: int) -> dict[str, Any]:
    limits = character.limits[link].tolist()
    return {
        "name": character.joint_names[link],
        "type": character.joint_types[link],
        "limits": limits if math.isfinite(limits[0]) else None,
        "kp": float(character.stiffness[link]),
        "kd": round(float(character.stiffness[link] * character.lags[link]), 6),
        "torque_limit": float(character.torque_limits[link]),
        "weight": round(float(character.joint_weights[link] / character.joint_weights[0]), 3),
    }


def _as_text(data: dict[str, Any]) -> str:
    def span(limits: Sequence[float] | None) -> str:
        return "none" if limits is None else f"{limits[0]:.3g} to {limits[1]:.3g}"

    landmarks = ", ".join(f"{role}={link}" for role, link in data["landmarks"].items())
    rows = [{**joint, "limits": span(joint["limits"])} for joint in data["joints"]]
    lines = [
        f"{data['name']}: {len(data['links'])} links, {len(rows)} joints, {data['mass']:.1f} kg, "
        f"size {data['size']:g}.",
        "",
        format_table(list(rows[0]), [list(row.values()) for row in rows]),
        "",
        *(f"{key}: {', '.join(data[key])}" for key in ("feet", "ends", "may_touch_floor")),
        f"landmarks: {landmarks or 'none, since it is no biped'}",
        "",
        *(f"Assumed: {note}" for note in data["assumed"]),
        *(f"Warning: {note}" for note in data["warnings"]),
    ]
    return "\n".join(lines).rstrip()
