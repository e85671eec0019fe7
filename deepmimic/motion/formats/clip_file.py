"""DeepMimic's clip format: JSON with `Loop` and `Frames`."""

from __future__ import annotations

import json
from typing import Any, Mapping, Sequence

import numpy as np

from deepmimic.character.model import Character
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.clip import Clip
from deepmimic.motion.limits import MAX_BYTES, MAX_FRAMES, MAX_MAGNITUDE
from tfharness.errors import FileError
from tfharness.system.files import PathLike, atomic_path
from tfharness.system.text import JsonSyntaxError, read_json_object

_LOOP_MODES = {"wrap": True, "true": True, "none": False, "false": False}


class Layout:
    """Where a character's values lie in a frame.

    Attributes:
        names: What each number of a frame belongs to.
        balls: The links that have a quaternion, the root included.
        ball_columns: `[balls, 4]` columns of their x, y, z and w. On disk w comes first.
        hinge_columns: The column of each hinge's angle.
    """

    def __init__(self, character: Character) -> None:
        self.names = ["duration"] + ["root position"] * 3
        self.balls = [0, *character.balls]
        starts = {}
        for link in (0, *character.clip_motors):
            starts[link] = len(self.names)
            self.names += [character.names[link]] * (4 if link in self.balls else 1)
        self.ball_columns = np.add.outer([starts[link] for link in self.balls], [1, 2, 3, 0])
        self.hinge_columns = [starts[link] for link in character.hinges]


def read_content(path: PathLike, character: Character) -> dict[str, Any]:
    """The file's JSON object. Broken JSON is refused with the frame and joint where it broke."""
    try:
        return read_json_object(path, MAX_BYTES)
    except JsonSyntaxError as error:
        position = _last_position(error.partial.get("frames"), Layout(character))
        raise FileError(f"{error}{position}") from None


def clip_from_rows(
    rows: np.ndarray, content: Mapping[str, Any], character: Character, path: PathLike
) -> Clip:
    """Checks `[frames, width]` numbers and makes a clip of them, which loops as `content` says."""
    layout = Layout(character)
    _check_values(rows, layout, path)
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
    rotations = np.tile(quat.IDENTITY, (len(rows), character.link_count, 1))
    rotations[:, layout.balls] = quat.positive(quat.normalize(rows[:, layout.ball_columns]))
    rotations[:, character.hinges] = quat.about(quat.Z, rows[:, layout.hinge_columns])
    times = np.r_[0.0, np.cumsum(rows[:-1, 0])]
    loop = _LOOP_MODES[mode] or len(rows) == 1
    return Clip(times, rows[:, 1:4].copy(), rotations, loop, tuple(warnings), character)


def rows_of(clip: Clip) -> np.ndarray:
    """The `[frames, width]` numbers of a clip's file."""
    layout = Layout(clip.character)
    rows = np.empty((len(clip), len(layout.names)))
    rows[:, 0] = np.r_[np.diff(clip.times), 0.0]
    rows[:, 1:4] = clip.root_positions
    rows[:, layout.ball_columns] = clip.rotations[:, layout.balls]
    rows[:, layout.hinge_columns] = clip.character.hinge_angles(clip.rotations)
    return rows


def write_rows(rows: np.ndarray, keys: Mapping[str, str], path: PathLike) -> None:
    """Writes a clip's file: these keys, and then `Frames`."""
    row_format = "[%.10f" + ", %.6f" * (rows.shape[1] - 1) + "]"
    header = "".join(f'"{key}": {json.dumps(value)},\n' for key, value in keys.items())
    with atomic_path(path) as temporary, temporary.open("w") as file:
        file.write(f'{{\n{header}"Frames": [\n')
        np.savetxt(file, rows[:-1], fmt=row_format + ",")
        file.write(row_format % tuple(rows[-1]) + "\n]\n}\n")


def read_rows(frames: object, width: int, character: Character, path: PathLike) -> np.ndarray:
    """`[frames, width]` numbers from lists of them. What is no number becomes NaN."""
    if not isinstance(frames, list) or not frames:
        raise FileError(f"{path}: Frames holds no frames. A clip needs at least one.")
    if len(frames) > MAX_FRAMES:
        raise FileError(f"{path} has {len(frames):,} frames; the limit is {MAX_FRAMES:,}.")
    for index, frame in enumerate(frames):
        if not isinstance(frame, list):
            raise FileError(f"{path}: frame {index} isn't a list of numbers.")
        if len(frame) != width:
            raise FileError(
                f"{path}: frame {index} has {len(frame)} numbers, but the {character.name}'s "
                f"frames have {width}. Is it another character's clip?"
            )
        if not set(map(type, frame)) <= {float}:
            frames[index] = [_to_number(value) for value in frame]
    return np.array(frames, float)


def _check_values(rows: np.ndarray, layout: Layout, path: PathLike) -> None:
    def refuse(faults: np.ndarray, problem: str, names: Sequence[str] = layout.names) -> None:
        if faults.any():
            frame, column = np.argwhere(faults)[0]
            raise FileError(f"{path}: frame {frame}, {names[column]}: {problem}.")

    refuse(~np.isfinite(rows), "not a finite number")
    refuse(np.abs(rows) > MAX_MAGNITUDE, f"past the limit of {MAX_MAGNITUDE:g}")
    refuse(rows[:, :1] < 0, "it is negative")
    zero = np.abs(rows[:, layout.ball_columns]).max(axis=-1) < 1e-6
    ball_names = [layout.names[column] for column in layout.ball_columns[:, 0]]
    refuse(zero, "the quaternion is zero, which is no rotation", ball_names)
    if len(rows) > 1 and rows[:-1, 0].max() <= 1e-6:
        raise FileError(f"{path}: every frame's duration, its first number, is 0.")


def _to_number(value: object) -> float:
    """A number, or text that spells one. Anything else is NaN."""
    if isinstance(value, bool) or not isinstance(value, (int, float, str)):
        return np.nan
    try:
        return float(value)
    except (ValueError, OverflowError):
        return np.nan


def _last_position(frames: object, layout: Layout) -> str:
    if not (isinstance(frames, list) and frames and isinstance(frames[-1], list)):
        return ""
    column = layout.names[min(len(frames[-1]), len(layout.names) - 1)]
    return f" Reading stopped in frame {len(frames) - 1}, at {column}."
