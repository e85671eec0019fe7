"""DeepMimic's clip format: JSON with `Loop` and `Frames`, 44 numbers to a frame."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from deepmimic.geometry import quaternion as quat
from deepmimic.motion import skeleton
from deepmimic.motion.clip import Clip
from tfharness.errors import FileError
from tfharness.system.files import PathLike, atomic_path
from tfharness.system.text import MEGABYTE, JsonSyntaxError, read_json_object

MAX_BYTES = 1024 * MEGABYTE
MAX_FRAMES = 1_000_000
MAX_MAGNITUDE = 1e6

_QUATERNIONS = np.r_[0, skeleton.BALLS]
#: What each number of a frame belongs to.
_COLUMNS = np.array(
    ["duration"]
    + ["root position"] * 3
    + [
        skeleton.NAMES[link]
        for link in np.r_[0, skeleton.MOTORS]
        for _ in range(4 if link in _QUATERNIONS else 1)
    ]
)
_HINGE_COLUMNS = [_COLUMNS.tolist().index(skeleton.NAMES[link]) for link in skeleton.HINGES]
# On disk w comes first.
_QUATERNION_COLUMNS = np.array(
    [np.roll(np.flatnonzero(skeleton.NAMES[link] == _COLUMNS), -1) for link in _QUATERNIONS]
)
_LOOP_MODES = {"wrap": True, "true": True, "none": False, "false": False}


def read_clip(path: PathLike) -> Clip:
    try:
        content = read_json_object(path, MAX_BYTES)
    except JsonSyntaxError as error:
        raise FileError(f"{error}{_last_position(error.partial.get('frames'))}") from None
    rows = _read_rows(content.get("frames"), path)
    warnings = []
    if "loop" not in content:
        warnings.append("It has no Loop key; assumed that it doesn't loop.")
    mode = str(content.get("loop", "none")).strip().lower()
    if mode not in _LOOP_MODES:
        raise FileError(f'{path}: Loop is {mode[:40]!r}; it must be "wrap" or "none".')

    # A duration is the time to the next frame, so the last one means nothing.
    shown = np.r_[rows[:-1, 0] > 1e-6, True]
    if not shown.all():
        warnings.append(f"Dropped {np.sum(~shown)} frame(s) that last no time.")
        rows = rows[shown]
    rotations = np.tile(quat.IDENTITY, (len(rows), skeleton.LINKS, 1))
    rotations[:, _QUATERNIONS] = quat.positive(quat.normalize(rows[:, _QUATERNION_COLUMNS]))
    rotations[:, skeleton.HINGES] = quat.about(quat.Z, rows[:, _HINGE_COLUMNS])
    times = np.r_[0.0, np.cumsum(rows[:-1, 0])]
    loop = _LOOP_MODES[mode] or len(rows) == 1
    return Clip(times, rows[:, 1:4].copy(), rotations, loop, tuple(warnings))


def write_clip(clip: Clip, path: PathLike) -> None:
    rows = np.empty((len(clip), len(_COLUMNS)))
    rows[:, 0] = np.r_[np.diff(clip.times), 0.0]
    rows[:, 1:4] = clip.root_positions
    rows[:, _QUATERNION_COLUMNS] = clip.rotations[:, _QUATERNIONS]
    rows[:, _HINGE_COLUMNS] = skeleton.hinge_angles(clip.rotations)
    row_format = "[%.10f" + ", %.6f" * (len(_COLUMNS) - 1) + "]"
    with atomic_path(path) as temporary, temporary.open("w") as file:
        file.write(f'{{\n"Loop": {json.dumps("wrap" if clip.loop else "none")},\n"Frames": [\n')
        np.savetxt(file, rows[:-1], fmt=row_format + ",")
        file.write(row_format % tuple(rows[-1]) + "\n]\n}\n")


def _read_rows(frames: Any, path: PathLike) -> np.ndarray:
    if not isinstance(frames, list) or not frames:
        raise FileError(f"{path}: Frames holds no frames. A clip needs at least one.")
    if len(frames) > MAX_FRAMES:
        raise FileError(f"{path} has {len(frames):,} frames; the limit is {MAX_FRAMES:,}.")
    for index, frame in enumerate(frames):
        if not isinstance(frame, list):
            raise FileError(f"{path}: frame {index} isn't a list of numbers.")
        if len(frame) != len(_COLUMNS):
            raise FileError(
                f"{path}: frame {index} has {len(frame)} numbers, but the humanoid's frames have "
                f"{len(_COLUMNS)}. Is it another character's clip?"
            )
        if not set(map(type, frame)) <= {float}:
            frames[index] = [_to_number(value) for value in frame]
    rows = np.array(frames, float)

    def refuse(where: np.ndarray, columns: Any, problem: str) -> None:
        if where.any():
            frame, column = np.argwhere(where)[0]
            raise FileError(f"{path}: frame {frame}, {_COLUMNS[columns][column]}: {problem}.")

    refuse(~np.isfinite(rows), slice(None), "not a finite number")
    refuse(np.abs(rows) > MAX_MAGNITUDE, slice(None), f"past the limit of {MAX_MAGNITUDE:g}")
    refuse(rows[:, :1] < 0, slice(None), "it is negative")
    zero = np.abs(rows[:, _QUATERNION_COLUMNS]).max(axis=-1) < 1e-6
    refuse(zero, _QUATERNION_COLUMNS[:, 0], "the quaternion is zero, which is no rotation")
    if len(rows) > 1 and rows[:-1, 0].max() <= 1e-6:
        raise FileError(f"{path}: every frame's duration, its first number, is 0.")
    return rows


def _to_number(value: Any) -> float:
    try:
        return np.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return np.nan


def _last_position(frames: Any) -> str:
    if not (isinstance(frames, list) and frames and isinstance(frames[-1], list)):
        return ""
    column = _COLUMNS[min(len(frames[-1]), len(_COLUMNS) - 1)]
    return f" Reading stopped in frame {len(frames) - 1}, at {column}."
