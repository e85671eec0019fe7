"""A CSV of a root's pose and joint angles, as programs write it and as spreadsheets save it."""

from __future__ import annotations

import csv
import re
from typing import List, NamedTuple, Sequence

import numpy as np

from deepmimic.character.model import Character
from deepmimic.motion.formats import headings
from deepmimic.motion.formats.clip_file import read_rows
from deepmimic.motion.formats.headings import ROOT_HEADINGS, Header
from deepmimic.motion.limits import MAX_BYTES, MAX_FRAMES
from tfharness.errors import FileError
from tfharness.system.files import PathLike, atomic_path
from tfharness.system.text import read_text

#: Our own files end their header with one of these. It has no column, so other readers pass it by.
_LOOP_MARKS = {"loop=wrap": True, "loop=none": False}
_SPREADSHEET_ERROR = re.compile(r"#[A-Z][A-Z/0-9]+[!?]?|N/?A|null|None")
#: With more frames than this, times that are a second or more apart can't be in seconds.
_MOST_SPARSE_FRAMES = 10
_ROOT = len(ROOT_HEADINGS)
_Row = List[str]


class Table(NamedTuple):
    """What a CSV holds.

    Attributes:
        values: `[frames, width]`: the root's position and quaternion, then the joints in the
            character's order. Where a unit is given, they are in metres and radians.
        times: `[frames]` seconds, if it has a column of them.
        quaternion_order: "wxyz" or "xyzw", if its header tells. `values` then has w first.
        has_units: Whether it gives the unit of its angles.
        loop: Whether it loops, if it says.
        notes: What had to be assumed.
    """

    values: np.ndarray
    times: np.ndarray | None = None
    quaternion_order: str | None = None
    has_units: bool = False
    loop: bool | None = None
    notes: tuple[str, ...] = ()


def read_table(path: PathLike, character: Character, needs_times: bool) -> Table:
    """Reads a CSV. A header, and a column of times or frame numbers, are optional."""
    cells, units, rows = _read_cells(path)
    if not rows:
        raise FileError(f"{path} holds no frames. A clip needs at least one.")
    loop = _LOOP_MARKS.get(cells[-1].lower()) if cells else None
    if not cells:
        return _without_header(rows, character, path)
    header = Header(cells if loop is None else cells[:-1], units)
    columns, notes = header.columns(character, path)
    values = read_rows(rows, len(header.names), character, path)
    times = None
    if needs_times and header.time is not None:
        times = _as_written(values[:, header.time] * header.scale(header.time, headings.SECONDS))
        is_sparse = len(times) > _MOST_SPARSE_FRAMES and np.median(np.diff(times)) >= 1
        if is_sparse and loop is None and header.units[header.time] not in headings.SECONDS:
            raise FileError(
                f"{path}: its {cells[header.time]} rises by {np.median(np.diff(times)):g} a frame. "
                "Head it time_ms or time_s to give its unit, or give --clip-fps."
            )
    kinds = [headings.METRES] * 3 + [{}] * 4 + [headings.RADIANS] * (len(columns) - _ROOT)
    scales = [header.scale(column, kind) for column, kind in zip(columns, kinds)]
    has_units = loop is not None or any(header.units[c] in headings.RADIANS for c in columns)
    return Table(values[:, columns] * scales, times, header.order, has_units, loop, notes)


def write_table(
    times: np.ndarray, values: np.ndarray, loop: bool, character: Character, path: PathLike
) -> None:
    """Writes times and values whose quaternions have w first, under a header that says so."""
    # A spreadsheet would run a name that starts like a formula.
    joints = [re.sub(r"^(?=[=+\-@\t\r])", "'", name) for name in headings.of_joints(character)]
    mark = next(mark for mark, loops in _LOOP_MARKS.items() if loops == loop)
    with atomic_path(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerow(["time", *ROOT_HEADINGS, *joints, mark])
        np.savetxt(file, np.c_[times, values], fmt="%.8f", delimiter=",")


def holds_numbers(path: PathLike) -> bool:
    """Whether a CSV could be some character's motion: rows of numbers that start with a pose."""
    cells, units, rows = _read_cells(path)
    if cells and None in Header(cells, units).root:
        return False
    return bool(rows) and len(rows[0]) > _ROOT and all(map(_is_number, rows[0]))


def _without_header(rows: list[_Row], character: Character, path: PathLike) -> Table:
    width = _ROOT + len(headings.of_joints(character))
    has_counter = len(rows[0]) == width + 1 and _rises_evenly([row[0] for row in rows if row])
    values = read_rows(rows, width + has_counter, character, path)
    has_times = has_counter and (values[:, 0] != np.round(values[:, 0])).any()
    return Table(values[:, -width:], _as_written(values[:, 0]) if has_times else None)


def _rises_evenly(cells: Sequence[str]) -> bool:
    """Whether a column is times or frame numbers, and not the x of a wider robot."""
    if len(cells) < 3 or not all(map(_is_number, cells)):
        return False
    steps = np.diff(_as_written(np.nan_to_num(np.array(cells, float))))
    return bool(steps.min() > 0 and np.ptp(steps) < 0.05 * steps.min())


def _as_written(times: np.ndarray) -> np.ndarray:
    """Times that are evenly spaced but for being rounded to milliseconds get their spacing back."""
    if not np.isfinite(times).all():
        return times
    even = np.linspace(times[0], times[-1], len(times))
    is_rounded = np.abs(times - times.round(3)).max() < 1e-9
    return even if is_rounded and np.abs(times - even).max() < 1.01e-3 else times


def _read_cells(path: PathLike) -> tuple[_Row, _Row, list[_Row]]:
    """The header and a row of units, which may be empty, and the rows. Titles are skipped."""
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
    above = [row for row in rows[:start] if len(row) > _ROOT]
    header = max(above, key=lambda row: len(set(row)), default=[])
    return header, next((row for row in above if headings.are_units(row)), []), rows[start:]


def _is_data(row: _Row) -> bool:
    numbers = [cell for cell in row if _is_number(cell) or _SPREADSHEET_ERROR.fullmatch(cell)]
    is_numbered_header = numbers == [str(index) for index in range(len(numbers))]  # pandas's
    is_named_header = not set(row[:_ROOT]) & set(numbers)  # whose joints may be numbers
    return 2 * len(numbers) > len(row) and not (is_numbered_header or is_named_header)


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
