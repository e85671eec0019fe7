"""A CSV of a root's pose and joint angles, as programs write it and as spreadsheets save it."""

from __future__ import annotations

import csv
import re
from typing import List, NamedTuple, Sequence

import numpy as np

from deepmimic.character.model import BALL, Character
from deepmimic.motion.formats.clip_file import read_rows
from deepmimic.motion.limits import MAX_BYTES, MAX_FRAMES
from tfharness.errors import FileError
from tfharness.system.files import PathLike, atomic_path
from tfharness.system.text import read_text

_ROOT_HEADINGS = [f"root_{axis}" for axis in ("x", "y", "z", "qw", "qx", "qy", "qz")]
_TIME = re.compile(r"(t|times?|timestamp|seconds)( s| sec| seconds| ms)?")
_COUNTER = re.compile(r"|frames?( \w+)?|index|step|unnamed 0")
_POSITION = r"(root |base |pelvis )?(pos |position |p|t)?"
_QUATERNION = r"(root |base |pelvis )?(quat|quaternion|rot|rotation|ori|orientation|q) ?"
_Row = List[str]


class Table(NamedTuple):
    """What a CSV holds.

    Attributes:
        values: `[frames, width]`: the root's position and quaternion, then the joints in the
            character's order.
        times: `[frames]` seconds, if it has a column of them.
        quaternion_order: "wxyz" or "xyzw", if its header tells.
        notes: What had to be assumed.
    """

    values: np.ndarray
    times: np.ndarray | None
    quaternion_order: str | None
    notes: list[str]


def read_table(path: PathLike, character: Character) -> Table:
    """Reads a CSV. A header, and a column of times or frame numbers, are optional."""
    header, rows = _read_cells(path)
    if not rows:
        raise FileError(f"{path} holds no frames. A clip needs at least one.")
    names = [_plain(name) for name in header]
    root = _root_columns(names)
    joints = [_column_named(re.escape(_plain(name)), names) for name in _joint_headings(character)]
    if -1 not in root + joints and len({*root, *joints}) == len(root + joints):
        values = read_rows(rows, len(header), character, path)
        return Table(values[:, root + joints], _times(values, names), "wxyz", [])

    width = len(root + joints)
    first = int(_starts_with_counter(rows, names, width))
    if first and len(rows[0]) != width + 1:
        raise FileError(
            f"{path}: frame 0 has {len(rows[0]) - 1} numbers after its {header[0] or 'index'}, but "
            f"the {character.name}'s frames have {width}. Is it another character's clip?"
        )
    values = read_rows(rows, first + width, character, path)
    times = _times(values, names)
    if first and not header and (values[:, 0] != np.round(values[:, 0])).any():
        times = values[:, 0]
    columns = list(range(first, first + width))
    notes = []
    if sorted(joints) == columns[len(root) :] and not len(character.balls):
        columns[len(root) :] = joints
    elif header:
        notes.append("Assumed that its joints are in the order of the character's file.")
    order = "".join(name[-1:] for name in names[first + 3 : first + 7])
    return Table(values[:, columns], times, order if order in ("wxyz", "xyzw") else None, notes)


def write_table(
    times: np.ndarray, values: np.ndarray, character: Character, path: PathLike
) -> None:
    """Writes times and values whose quaternions have w first, under a header that says so."""
    # A spreadsheet would run a name that starts like a formula.
    joints = [re.sub(r"^(?=[=+\-@\t\r])", "'", name) for name in _joint_headings(character)]
    with atomic_path(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerow(["time", *_ROOT_HEADINGS, *joints])
        np.savetxt(file, np.c_[times, values], fmt="%.8f", delimiter=",")


def holds_numbers(path: PathLike) -> bool:
    """Whether a CSV could be some character's motion: rows of numbers that start with a pose."""
    header, rows = _read_cells(path)
    if header and -1 in _root_columns([_plain(name) for name in header]):
        return False
    return bool(rows) and len(rows[0]) > len(_ROOT_HEADINGS) and all(map(_is_number, rows[0]))


def _read_cells(path: PathLike) -> tuple[_Row, list[_Row]]:
    """The header, which may be empty, and the rows. Titles and units above them are skipped."""
    lines = [line for line in read_text(path, MAX_BYTES).split("\n") if line.strip(',;\t "')]
    if len(lines) > MAX_FRAMES + 1:
        raise FileError(f"{path} has {len(lines):,} lines; the limit is {MAX_FRAMES:,} frames.")
    separator = next((mark for mark in ";\t," if lines and mark in lines[-1].strip()), " ")
    rows = []
    try:
        for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            while cells and not cells[-1].strip():
                cells.pop()
            # A comma inside a cell is a decimal comma.
            rows.append([cell.strip().replace(",", ".").replace("\u2212", "-") for cell in cells])
    except csv.Error as error:
        raise FileError(f"{path} isn't a CSV: {error}.") from None
    start = next((index for index, row in enumerate(rows) if _is_data(row)), len(rows))
    above = [row for row in rows[:start] if len(row) > len(_ROOT_HEADINGS)]
    return max(above, key=lambda row: len(set(row)), default=[]), rows[start:]


def _is_data(row: _Row) -> bool:
    numbers = [cell for cell in row if _is_number(cell)]
    is_numbered_header = numbers == [str(index) for index in range(len(numbers))]  # pandas's
    return 2 * len(numbers) > len(row) and not is_numbered_header


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _plain(name: str) -> str:
    """A heading's words in lower case, without those that programs add to a joint's name."""
    words = re.findall(r"[^\W_]+", name.lower())
    return " ".join(word for word in words if word not in ("joint", "dof", "rad", "deg", "m"))


def _column_named(pattern: str | re.Pattern[str], names: Sequence[str]) -> int:
    """The one column whose plain name matches, or -1."""
    found = [column for column, name in enumerate(names) if re.fullmatch(pattern, name)]
    return found[0] if len(found) == 1 else -1


def _root_columns(names: Sequence[str]) -> list[int]:
    patterns = [_POSITION + axis for axis in "xyz"] + [_QUATERNION + axis for axis in "wxyz"]
    return [_column_named(pattern, names) for pattern in patterns]


def _joint_headings(character: Character) -> list[str]:
    headings = []
    for link in character.clip_motors:
        name = character.joint_names[link]
        is_ball = character.joint_types[link] == BALL
        headings += [f"{name}_q{axis}" for axis in "wxyz"] if is_ball else [name]
    return headings


def _times(values: np.ndarray, names: Sequence[str]) -> np.ndarray | None:
    column = _column_named(_TIME, names)
    if not 0 <= column < values.shape[1]:
        return None
    return values[:, column] / (1000 if names[column].endswith(" ms") else 1)


def _starts_with_counter(rows: Sequence[_Row], names: Sequence[str], width: int) -> bool:
    """Whether the first column is times or frame numbers, and not the x of a wider robot."""
    if names:
        return bool(_TIME.fullmatch(names[0]) or _COUNTER.fullmatch(names[0]))
    cells = [row[0] for row in rows if row]
    if len(rows[0]) != width + 1 or len(cells) < 3 or not all(map(_is_number, cells)):
        return False
    steps = np.diff(np.nan_to_num(np.array(cells, float)))
    return steps.min() > 0 and np.ptp(steps) < 0.05 * steps.min()
