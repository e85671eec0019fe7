"""Any character's clips, in the axes of its own files: DeepMimic's, motion_imitation's, and CSV."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any, Mapping, NamedTuple

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.model import Character
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.clip import Clip
from deepmimic.motion.formats import clip_file
from deepmimic.motion.formats.csv_table import read_table, write_table
from tfharness.errors import ConfigError, FileError, check_number
from tfharness.system.files import PathLike
from tfharness.system.text import peek_text

DEFAULT_FPS = 30.0
QUATERNION_ORDERS = ("wxyz", "xyzw")
#: For each axis that may be up in a file, the rotation from that world to ours.
_TO_Y_UP = {"y": quat.IDENTITY, "z": quat.about(quat.X, -np.pi / 2)}
_SEAM_RADIANS = 0.05  # how alike a CSV's first and last poses must be for it to loop
_DEGREES_FROM = 2 * np.pi + 1  # a limited hinge's angle past this can't be in radians


class _Contents(NamedTuple):
    """A file's motion before its axes are known.

    Attributes:
        clip: Its numbers, read as if w came first.
        orders: The orders that its quaternions may have, the likeliest first.
        up: The axis that is up, if the file says.
    """

    clip: Clip
    orders: tuple[str, ...]
    up: str | None = None


def is_csv(path: PathLike) -> bool:
    """Whether a file is a table: by its name, unless it holds JSON."""
    start = peek_text(path).lstrip()
    return Path(path).suffix.lower() in (".csv", ".tsv") and not start.startswith("{")


def read_robot_clip(
    path: PathLike,
    character: Character,
    fps: float | None = None,
    quaternion_order: str | None = None,
) -> Clip:
    """Reads a clip, and turns it to our axes. Its warnings say what was assumed."""
    if fps is not None:
        check_number("fps", fps, 0.001, 100_000)
    if quaternion_order not in (None, *QUATERNION_ORDERS):
        raise ConfigError(f"quaternion_order must be wxyz or xyzw, not {quaternion_order!r}.")
    read = _read_csv if is_csv(path) else _read_json
    contents = read(path, character, fps)
    orders = (quaternion_order,) if quaternion_order else contents.orders
    known_up = contents.up or character.clip_up
    choices = list(itertools.product(orders, [known_up] if known_up else ["z", "y"]))
    order, up = max(choices, key=lambda choice: _plausibility(contents.clip, *choice))
    notes = []
    if len(orders) > 1:
        notes.append(f"Assumed that its quaternions are {order}; --quaternion-order sets that.")
    if not known_up:
        notes.append(f"Assumed that {up} is up in it.")
    return _noted(_in_our_axes(contents.clip, order, up), notes)


def write_robot_clip(clip: Clip, path: PathLike) -> None:
    """Writes DeepMimic's format. A robot's file names its axes, so that nothing is guessed."""
    character = clip.character
    rows = clip_file.rows_of(_in_file_axes(clip))
    hinges, columns = character.hinges, clip_file.Layout(character).hinge_columns
    rows[:, columns] -= character.clip_zeros[hinges]
    rows[:, columns] *= character.clip_signs[hinges]
    keys = {"Loop": "wrap" if clip.loop else "none"}
    if character.clip_up != "y":
        keys.update(Up=character.clip_up or "z", QuaternionOrder="wxyz")
    clip_file.write_rows(rows, keys, path)


def write_robot_csv(clip: Clip, path: PathLike) -> None:
    """Writes a CSV with a header and a column of times."""
    write_table(clip.times, clip_file.rows_of(_in_file_axes(clip))[:, 1:], clip.character, path)


def _read_json(path: PathLike, character: Character, fps: float | None) -> _Contents:
    content = clip_file.read_content(path, character)
    if "frameduration" in content or "loopmode" in content:
        return _read_motion_imitation(content, path, character, fps)
    layout = clip_file.Layout(character)
    rows = clip_file.read_rows(content.get("frames"), len(layout.names), character, path)
    rows[:, layout.hinge_columns] *= character.clip_signs[character.hinges]
    rows[:, layout.hinge_columns] += character.clip_zeros[character.hinges]
    order = _choice(content, "QuaternionOrder", QUATERNION_ORDERS, path)
    if order is None and character.clip_up == "y":
        order = "wxyz"  # the original's own convention. Robots' clips don't all keep to it.
    return _Contents(
        clip_file.clip_from_rows(rows, content, character, path),
        QUATERNION_ORDERS if order is None else (order,),
        _choice(content, "Up", tuple(_TO_Y_UP), path),
    )


def _read_motion_imitation(
    content: Mapping[str, Any], path: PathLike, character: Character, fps: float | None
) -> _Contents:
    width = len(clip_file.Layout(character).names) - 1
    values = clip_file.read_rows(content.get("frames"), width, character, path)
    try:
        seconds = float(content.get("frameduration", 1 / fps if fps else None))
    except (TypeError, ValueError, OverflowError):
        seconds = np.nan
    if not 1e-5 <= seconds <= 1000:
        raise FileError(f"{path}: FrameDuration must be the seconds from one frame to the next.")
    mode = _choice(content, "LoopMode", ("wrap", "clamp"), path)
    rows = np.c_[np.full(len(values), seconds), values]
    clip = clip_file.clip_from_rows(rows, {"loop": mode == "wrap"}, character, path)
    if "enablecycleoffsetrotation" in content:
        clip = clip.replace(
            turns=str(content["enablecycleoffsetrotation"]).lower() in ("true", "1")
        )
    notes = [] if mode else ["It has no LoopMode key; assumed that it doesn't loop."]
    return _Contents(_noted(clip, notes), ("xyzw",), character.clip_up or "z")


def _read_csv(path: PathLike, character: Character, fps: float | None) -> _Contents:
    table = read_table(path, character)
    notes = table.notes
    if table.times is not None and fps is None:
        durations = np.r_[np.diff(table.times), 0.0]
    else:
        durations = np.full(len(table.values), 1 / (fps or DEFAULT_FPS))
        if fps is None:
            notes.append(f"Assumed {DEFAULT_FPS:g} frames a second; --clip-fps sets that.")
    rows = np.c_[durations, table.values]
    columns = np.array(clip_file.Layout(character).hinge_columns, int)
    limited = columns[np.isfinite(character.hinge_limits[:, 0])]
    if np.mean((np.abs(np.nan_to_num(rows[:, limited])) > _DEGREES_FROM).any(axis=1)) > 0.5:
        rows[:, columns] = np.radians(rows[:, columns])
        notes.append("Assumed that its angles are in degrees.")
    clip = clip_file.clip_from_rows(rows, {"loop": False}, character, path)
    seam = quat.angle_between(clip.rotations[0], clip.rotations[-1]).max()
    if seam < _SEAM_RADIANS:
        clip = clip.replace(loop=True)
        notes.append("It ends as it begins; assumed that it loops.")
    orders = (table.quaternion_order,) if table.quaternion_order else QUATERNION_ORDERS
    return _Contents(_noted(clip, notes), orders)


def _choice(
    content: Mapping[str, Any], key: str, choices: tuple[str, ...], path: PathLike
) -> str | None:
    if key.lower() not in content:
        return None
    choice = str(content[key.lower()]).strip().lower()
    if choice not in choices:
        raise FileError(f"{path}: {key} is {choice[:40]!r}; it must be {' or '.join(choices)}.")
    return choice


def _noted(clip: Clip, notes: list[str]) -> Clip:
    return clip.replace(warnings=(*clip.warnings, *notes))


def _in_our_axes(clip: Clip, order: str, up: str) -> Clip:
    rotations = clip.rotations.copy()
    if order == "xyzw":
        turned = np.r_[0, clip.character.balls]
        rotations[:, turned] = np.roll(rotations[:, turned], 1, axis=-1)
    return _turned(clip, rotations, _TO_Y_UP[up], clip.character.clip_root_frame)


def _in_file_axes(clip: Clip) -> Clip:
    world, root = _TO_Y_UP[clip.character.clip_up or "z"], clip.character.clip_root_frame
    return _turned(clip, clip.rotations.copy(), quat.conjugate(world), quat.conjugate(root))


def _turned(clip: Clip, rotations: np.ndarray, world: np.ndarray, root: np.ndarray) -> Clip:
    """The clip with these rotations, which it overwrites, in a turned world and root frame."""
    rotations[:, 0] = quat.multiply(world, quat.multiply(rotations[:, 0], root))
    return clip.replace(root_positions=quat.rotate(world, clip.root_positions), rotations=rotations)


def _plausibility(clip: Clip, order: str, up: str) -> float:
    """Higher the more upright the character is when read this way, and the nearer the floor."""
    every = slice(None, None, len(clip) // 50 + 1)
    sample = clip.replace(
        times=clip.times[every],
        root_positions=clip.root_positions[every],
        rotations=clip.rotations[every],
    )
    sample = _in_our_axes(sample, order, up)
    upright = quat.heights_of_axes(sample.rotations[:, 0])[:, 1].mean()
    lowest = kinematics.clearances(clip.character, sample.links()).min(axis=1)
    return float(upright - min(3 * np.median(np.abs(lowest)) / clip.character.size, 2))
