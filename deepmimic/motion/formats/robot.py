"""Any character's clips, in the axes of its own files: JSON, CSV and GMR's pickles."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping, NamedTuple

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.humanoid import humanoid
from deepmimic.character.landmarks import is_biped
from deepmimic.character.model import Character
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.clip import Clip
from deepmimic.motion.contact import foot_slip
from deepmimic.motion.formats import clip_file
from deepmimic.motion.formats.csv_table import read_table, write_table
from deepmimic.motion.formats.gmr import read_gmr
from deepmimic.motion.limits import DEFAULT_FPS
from tfharness.errors import ConfigError, FileError
from tfharness.system.files import PathLike
from tfharness.system.text import peek_text

QUATERNION_ORDERS = ("wxyz", "xyzw")
#: For each axis that may be up in a file, the rotation from that world to ours.
_TO_Y_UP = {"y": quat.IDENTITY, "z": quat.about(quat.X, -np.pi / 2)}
_SEAM_RADIANS = 0.05  # how alike a CSV's first and last poses must be for it to loop
_DEGREES_FROM = 2 * np.pi + 1  # a limited hinge's angle past this can't be in radians
#: Two readings whose plausibility differs by less are told apart by how their feet slip.
_CLEARLY_LIKELIER = 0.3
_SLIP_FRAMES = 1000


class _Contents(NamedTuple):
    """A file's motion before its axes are known.

    Attributes:
        clip: Its numbers, read as if w came first.
        orders: The orders that its quaternions may have, the likeliest first.
        up: The axis that is up, if the file says.
        is_ordered: Whether its header gives the order, so that `clip` is already right.
    """

    clip: Clip
    orders: tuple[str, ...]
    up: str | None = None
    is_ordered: bool = False


class _Reading(NamedTuple):
    plausibility: float
    order: str
    up: str


def read_robot_clip(
    path: PathLike,
    character: Character,
    fps: float | None = None,
    quaternion_order: str | None = None,
) -> Clip:
    """Reads a clip, and turns it to our axes. Its warnings say what was assumed.

    A biped may be given one of the humanoid's clips, which then stays the humanoid's.
    """
    if quaternion_order not in (None, *QUATERNION_ORDERS):
        raise ConfigError(f"quaternion_order must be wxyz or xyzw, not {quaternion_order!r}.")
    is_json = peek_text(path).lstrip().startswith("{")
    read = _read_json if is_json else _READERS.get(Path(path).suffix.lower(), _read_json)
    contents = read(path, character, fps)
    character = contents.clip.character
    if contents.is_ordered and quaternion_order not in (None, *contents.orders):
        raise FileError(
            f"{path}: its header has the quaternion as {contents.orders[0]}, but "
            f"--quaternion-order says {quaternion_order}. Leave that out."
        )
    orders = (quaternion_order,) if quaternion_order else contents.orders
    known_up = contents.up or character.clip_up
    readings = []
    for order in ["wxyz"] if contents.is_ordered else orders:
        ups = {up: _plausibility(contents.clip, order, up) for up in known_up or "zy"}
        up = max(ups, key=ups.__getitem__)
        readings.append(_Reading(ups[up], order, up))
    _, order, up = _likeliest(readings, contents.clip, path)
    notes = []
    if len(readings) > 1:
        notes.append(f"Assumed that its quaternions are {order}; --quaternion-order sets that.")
    if not known_up:
        notes.append(f"Assumed that {up} is up in it.")
    clip = _in_our_axes(contents.clip, order, up)
    if order == "xyzw" and read is _read_json:  # pybullet's base pose, that of the centre of mass
        levers = quat.rotate(clip.rotations[:, 0], character.centres[0])
        clip = clip.replace(root_positions=clip.root_positions - levers)
    return _noted(clip, notes)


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
    values = clip_file.rows_of(_in_file_axes(clip))[:, 1:]
    write_table(clip.times, values, clip.loop, clip.character, path)


def _read_json(path: PathLike, character: Character, fps: float | None) -> _Contents:
    content = clip_file.read_content(path, character)
    if "frameduration" in content or "loopmode" in content:
        return _read_motion_imitation(content, path, character, fps)
    if _is_the_humanoids(content.get("frames"), character):
        character = humanoid()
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


def _is_the_humanoids(frames: object, character: Character) -> bool:
    """Whether a clip that another biped was given has the humanoid's frames."""
    layout = clip_file.Layout(humanoid())
    first = frames[0] if isinstance(frames, list) and frames else None
    if not isinstance(first, list) or len(first) != len(layout.names):
        return False
    if len(first) == len(clip_file.Layout(character).names):
        quaternions = clip_file.read_rows([first], len(first), character, "")[
            0, layout.ball_columns
        ]
        if len(character.balls) or not np.allclose(quat.dot(quaternions, quaternions), 1, atol=0.1):
            return False
    return is_biped(character)


def _read_motion_imitation(
    content: Mapping[str, Any], path: PathLike, character: Character, fps: float | None
) -> _Contents:
    width = len(clip_file.Layout(character).names) - 1
    frames = content.get("frames")
    # AMP's clips go on with the feet's places, and the velocities of the root, joints and feet.
    amp_width = width + 6 + character.action_size + 6 * len(character.feet)
    is_amp = isinstance(frames, list) and all(
        isinstance(f, list) and len(f) == amp_width for f in frames
    )
    values = clip_file.read_rows(frames, amp_width if is_amp else width, character, path)[:, :width]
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
    table = read_table(path, character, needs_times=fps is None)
    notes = list(table.notes)
    if table.times is not None and fps is None:
        durations = np.r_[np.diff(table.times), 0.0]
    else:
        durations = np.full(len(table.values), 1 / (fps or DEFAULT_FPS))
        if fps is None:
            notes.append(f"Assumed {DEFAULT_FPS:g} frames a second; --clip-fps sets that.")
    rows = np.c_[durations, table.values]
    columns = np.array(clip_file.Layout(character).hinge_columns, int)
    limited = columns[np.isfinite(character.hinge_limits[:, 0])]
    are_large = (np.abs(np.nan_to_num(rows[:, limited])) > _DEGREES_FROM).any(axis=1)
    if not table.has_units and are_large.any():
        if are_large.mean() <= 0.5:
            raise FileError(
                f"{path}: frame {are_large.argmax()} has an angle too large for radians, but most "
                "have none. If they are degrees, add _deg to their headings."
            )
        rows[:, columns] = np.radians(rows[:, columns])
        notes.append("Assumed that its angles are in degrees.")
    clip = clip_file.clip_from_rows(rows, {"loop": bool(table.loop)}, character, path)
    seam = quat.angle_between(clip.rotations[0], clip.rotations[-1]).max()
    if table.loop is None and seam < _SEAM_RADIANS:
        clip = clip.replace(loop=True)
        notes.append("It ends as it begins; assumed that it loops.")
    orders = (table.quaternion_order,) if table.quaternion_order else QUATERNION_ORDERS
    return _Contents(_noted(clip, notes), orders, is_ordered=bool(table.quaternion_order))


def _read_pickle(path: PathLike, character: Character, fps: float | None) -> _Contents:
    return _Contents(read_gmr(path, character, fps), ("xyzw",), "z")


_READERS = {".csv": _read_csv, ".tsv": _read_csv, ".pkl": _read_pickle, ".pickle": _read_pickle}
SUFFIXES = (".txt", ".json", ".csv", ".pkl")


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
    world = quat.multiply(clip.character.clip_world_frame, _TO_Y_UP[up])
    return _turned(clip, rotations, world, clip.character.clip_root_frame)


def _in_file_axes(clip: Clip) -> Clip:
    character = clip.character
    world = quat.multiply(character.clip_world_frame, _TO_Y_UP[character.clip_up or "z"])
    root = character.clip_root_frame
    return _turned(clip, clip.rotations.copy(), quat.conjugate(world), quat.conjugate(root))


def _turned(clip: Clip, rotations: np.ndarray, world: np.ndarray, root: np.ndarray) -> Clip:
    """The clip with these rotations, which it overwrites, in a turned world and root frame."""
    rotations[:, 0] = quat.multiply(world, quat.multiply(rotations[:, 0], root))
    return clip.replace(root_positions=quat.rotate(world, clip.root_positions), rotations=rotations)


def _likeliest(readings: list[_Reading], clip: Clip, path: PathLike) -> _Reading:
    """The most upright or, where two are, the one whose feet clearly slip less."""
    readings = sorted(readings, reverse=True)
    if len(readings) == 1 or readings[0][0] - readings[1][0] > _CLEARLY_LIKELIER:
        return readings[0]
    start = _some_frames(clip, slice(_SLIP_FRAMES))
    slips = [foot_slip(_in_our_axes(start, order, up)) for _, order, up in readings]
    if max(slips) < 2 * min(slips) + 0.05 * clip.character.size:
        raise FileError(
            f"{path} doesn't show whether its quaternions are wxyz or xyzw: it is as upright "
            "either way. Say which with --quaternion-order."
        )
    return readings[int(np.argmin(slips))]


def _some_frames(clip: Clip, frames: slice) -> Clip:
    return clip.replace(
        times=clip.times[frames],
        root_positions=clip.root_positions[frames],
        rotations=clip.rotations[frames],
    )


def _plausibility(clip: Clip, order: str, up: str) -> float:
    """Higher the more upright the character is when read this way, and the nearer the floor."""
    sample = _some_frames(clip, slice(None, None, len(clip) // 50 + 1))
    sample = _in_our_axes(sample, order, up)
    upright = quat.heights_of_axes(sample.rotations[:, 0])[:, 1].mean()
    lowest = kinematics.clearances(clip.character, sample.links()).min(axis=1)
    return float(upright - min(3 * np.median(np.abs(lowest)) / clip.character.size, 2))
