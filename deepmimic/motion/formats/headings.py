"""What a CSV's header says of its columns: which is which, and in what unit."""

from __future__ import annotations

import math
import re
from typing import Mapping, Sequence

from deepmimic.character.model import BALL, Character
from tfharness.errors import FileError
from tfharness.system.files import PathLike

ROOT_HEADINGS = [f"root_{axis}" for axis in ("x", "y", "z", "qw", "qx", "qy", "qz")]
#: Each unit's size.
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}
RADIANS = {
    **dict.fromkeys(["rad", "radians"], 1.0),
    **dict.fromkeys(["deg", "degree", "degrees"], math.pi / 180),
}
SECONDS = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

_UNITS = {*METRES, *RADIANS, *SECONDS}
_TIME = r"t|times?|timestamp|seconds"
_COUNTER = r"|frames?( \w+)?|index|step|unnamed 0"
_POSITION = r"(root |base |pelvis )?(pos |position |p|t)?"
_QUATERNION = r"(root |base |pelvis )?(quat|quaternion|rot|rotation|ori|orientation|q) ?"
#: Words that programs add to a joint's name.
_FILLERS = {"joint", "dof", "pos", "position", "angle", "q", "qpos"}
#: A heading that only counts, and names no joint.
_ANONYMOUS = r"[a-z]*\s*\d+|[a-z]?"


class Header:
    """A CSV's headings, with a row of units under them if it has one.

    Attributes:
        names: Each heading's words in lower case, without its unit.
        units: Each column's unit, or "".
        root: The column of each of `ROOT_HEADINGS`, or None.
        time: The column of times, if there is one.
        order: "wxyz" or "xyzw", if the root's quaternion is headed so.
    """

    def __init__(self, cells: Sequence[str], units: Sequence[str]) -> None:
        self._cells = cells
        self.names, own_units = zip(*map(_name_and_unit, cells))
        below = [" ".join(_words(unit)) for unit in units] + [""] * len(cells)
        self.units = [own or unit for own, unit in zip(own_units, below)]
        patterns = [_POSITION + axis for axis in "xyz"] + [_QUATERNION + axis for axis in "wxyz"]
        self.root = [_only_match(pattern, self.names) for pattern in patterns]
        self.time = _only_match(_TIME, self.names)
        self._first = int(bool(re.fullmatch(f"{_TIME}|{_COUNTER}", self.names[0])))
        if None in self.root:  # then the root comes first, and its headings may still end in axes
            order = "".join(name[-1:] for name in self.names[self._first + 3 : self._first + 7])
        else:
            order = "".join(axis for _, axis in sorted(zip(self.root[3:], "wxyz")))
        self.order = order if None not in self.root or order in ("wxyz", "xyzw") else None

    def scale(self, column: int, sizes: Mapping[str, float]) -> float:
        """The size of a column's unit, if that is among these, and otherwise 1."""
        return sizes.get(self.units[column], 1.0)

    def columns(self, character: Character, path: PathLike) -> tuple[list[int], tuple[str, ...]]:
        """The root's and then each joint's, with w first if `order` is known, and any assumption.

        Raises:
            FileError: The header names joints, and they aren't the character's.
        """
        root = [column for column in self.root if column is not None]
        if len(root) < len(self.root):
            root = list(range(self._first, self._first + len(self.root)))
            if self.order == "xyzw":
                root[3:] = root[6], *root[3:6]
        taken = {*root, self.time, *range(self._first)}
        others = [column for column in range(len(self.names)) if column not in taken]
        wanted = of_joints(character)
        found = [self._joint_column(name, others) for name in wanted]
        if None not in found and len(set(found)) == len(found):
            return root + [column for column in found if column is not None], ()
        if not all(re.fullmatch(_ANONYMOUS, _joint_key(self.names[column])) for column in others):
            missing = [name for name, column in zip(wanted, found) if column is None]
            unknown = [self._cells[column] for column in others if column not in found]
            raise FileError(
                f"{path} has no column for these joints of the {character.name}: "
                f"{_listed(missing)}. Its other headings: {_listed(unknown)}. Rename them, or "
                "delete the header if the joints are in the order of the character's file."
            )
        if len(others) != len(wanted):
            raise FileError(
                f"{path} has {len(others)} columns of joints, but the {character.name}'s frames "
                f"have {len(wanted)}. Is it another character's clip?"
            )
        return root + others, ("Assumed that its joints are in the order of the character's file.",)

    def _joint_column(self, joint: str, columns: Sequence[int]) -> int | None:
        exact = [column for column in columns if self._cells[column].lstrip("'") == joint]
        if len(exact) == 1:
            if _name_and_unit(joint)[1] == self.units[exact[0]]:
                self.units[exact[0]] = ""  # it is part of the joint's name
            return exact[0]
        key = _joint_key(" ".join(_words(joint)))
        if re.fullmatch(_ANONYMOUS, key) and not any(map(str.isalpha, key)):
            return None  # the file may count from another number than the character does
        alike = [column for column in columns if _joint_key(self.names[column]) == key]
        return alike[0] if len(alike) == 1 else None


def of_joints(character: Character) -> list[str]:
    """The heading of each number that the character's joints take in a frame."""
    headings = []
    for link in character.clip_motors:
        name = character.joint_names[link]
        is_ball = character.joint_types[link] == BALL
        headings += [f"{name}_q{axis}" for axis in "wxyz"] if is_ball else [name]
    return headings


def are_units(row: Sequence[str]) -> bool:
    """Whether a row holds units alone, and blanks or dashes where there is none."""
    return {" ".join(_words(cell)) for cell in row} - {""} <= _UNITS


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower().replace("\N{DEGREE SIGN}", " deg"))


def _name_and_unit(heading: str) -> tuple[str, str]:
    words = _words(heading)
    unit = words.pop() if len(words) > 1 and words[-1] in _UNITS else ""
    return " ".join(words), "s" if words == ["seconds"] else unit


def _joint_key(name: str) -> str:
    return " ".join(word for word in name.split() if word not in _FILLERS)


def _only_match(pattern: str, names: Sequence[str]) -> int | None:
    found = [column for column, name in enumerate(names) if re.fullmatch(pattern, name)]
    return found[0] if len(found) == 1 else None


def _listed(names: Sequence[str]) -> str:
    shown = [name[:40] for name in names[:12]] + ["..."] * (len(names) > 12)
    return ", ".join(shown) or "none"
