"""Reading BVH motion capture: any skeleton, as the file describes it."""

from __future__ import annotations

import math
import re
from typing import Iterator, NoReturn

import numpy as np

from deepmimic.motion.bvh import CHANNEL_NAMES, Bvh, Joint
from deepmimic.motion.limits import MAX_BYTES, MAX_DEPTH, MAX_FRAMES, MAX_JOINTS, MAX_MAGNITUDE
from tfharness.errors import FileError
from tfharness.system.files import PathLike
from tfharness.system.text import read_text

_MAX_HIERARCHY_CHARACTERS = 4_000_000
_ASSUMED_FRAME_TIME = 1 / 30


def read_bvh(path: PathLike) -> Bvh:
    """Reads a BVH file. A fault is refused with its line, or its frame and joint."""
    text = read_text(path, MAX_BYTES)
    if "#" in text or "//" in text:
        text = re.sub(r"(?m)(?:^|(?<=\s))(?:#|//).*", "", text)
    motion = re.search(r"(?im)(?:^|(?<=}))[ \t]*MOTION\b", text[:_MAX_HIERARCHY_CHARACTERS])
    joints = _HierarchyParser(
        text[: motion.start() if motion else _MAX_HIERARCHY_CHARACTERS], path
    ).parse()
    if motion is None:
        raise FileError(f"{path} is cut off: it has no MOTION section.")
    header = re.compile(
        r"(?i)\s*(?:Frames[ \t]*:?[ \t]*(\S*))?\s*(?:Frame\s*Time[ \t]*:?[ \t]*(\S*))?"
    )
    match = header.match(text, motion.end())
    assert match is not None  # every part is optional
    warnings = []
    declared = _number(match.group(1))
    frame_time = _number(match.group(2))
    if match.group(2) is None or frame_time == 0:
        frame_time = _ASSUMED_FRAME_TIME
        warnings.append("It gives no Frame Time; assumed 30 frames a second.")
    if not 1e-5 <= frame_time <= 3600:
        raise FileError(
            f"{path}: Frame Time is {match.group(2)[:30]!r}. It must be a positive number of "
            "seconds."
        )
    values = _read_frames(text, match.end(), joints, path)
    # Some exporters count one frame too many, but they finish their last line.
    if len(values) < declared - text[-1].isspace():
        raise FileError(
            f"{path} is cut off at the end of frame {len(values) - 1}, at "
            f"{_column_names(joints)[-1]}: it declares {declared:.0f} frames."
        )
    if declared != len(values):
        warnings.append(
            f"It says 'Frames: {(match.group(1) or '')[:30]}', but holds {len(values)}; used those."
        )
    for joint in joints:
        joint.relative = _is_relative(joint, values)
    return Bvh(joints, frame_time, values, tuple(warnings), text[: motion.start()].strip())


def _is_relative(joint: Joint, values: np.ndarray) -> bool:
    """Whether its position channels are too small to stand for its offset, as zeros are."""
    columns = joint.columns("position")
    if joint.parent < 0 or not columns:
        return False
    usual = np.median(np.linalg.norm(values[:, list(columns.values())], axis=1))
    return bool(usual < 0.25 * np.linalg.norm(joint.offset[list(columns)]))


class _HierarchyParser:
    """A parser with an explicit stack, so that nesting can't exhaust Python's."""

    def __init__(self, text: str, path: PathLike) -> None:
        self._path = path
        self._words = [
            (word, number)
            for number, line in enumerate(text.split("\n"), 1)
            for word in re.findall(r"[{}]|[^\s{},]+", line)
        ][::-1]
        self._line = 1
        self._joints: list[Joint] = []

    def parse(self) -> list[Joint]:
        if not self._words or self._words.pop()[0].lower() != "hierarchy":
            raise FileError(f"{self._path} isn't a BVH file: it doesn't start with HIERARCHY.")
        stack: list[int] = []
        while self._words or stack or not self._joints:
            word = self._take().lower()
            if word in (("joint", "end") if stack else ("root",)):
                stack.append(self._open(word, stack))
            elif word == "}" and stack:
                stack.pop()
            elif word == "offset" and stack:
                self._joints[stack[-1]].offset = self._offset()
            elif word == "channels" and stack:
                self._joints[stack[-1]].channels = self._channels()
            elif stack and word != "{":
                self._rest_of_line()  # a key of some exporter's own, such as ORDER
            else:
                self._refuse(f"unexpected {word[:40]!r}")
        columns = 0
        for joint in self._joints:
            joint.first_column = columns
            columns += len(joint.channels)
        return self._joints

    def _open(self, word: str, stack: list[int]) -> int:
        name = " ".join(self._rest_of_line())
        if self._take() != "{":
            self._refuse(f"expected {{ after {name[:40]!r}")
        if len(self._joints) >= MAX_JOINTS:
            self._refuse(f"more joints than the limit of {MAX_JOINTS:,}")
        if len(stack) >= MAX_DEPTH:
            self._refuse(f"joints nest deeper than the limit of {MAX_DEPTH}")
        name = f"{self._joints[stack[-1]].name}_end" if word == "end" else name
        self._joints.append(Joint(name[:200], stack[-1] if stack else -1, np.zeros(3)))
        return len(self._joints) - 1

    def _offset(self) -> np.ndarray:
        offset = np.array([_number(self._take()) for _ in range(3)])
        if not (np.abs(offset) <= MAX_MAGNITUDE).all():
            self._refuse(f"OFFSET needs three finite numbers, up to {MAX_MAGNITUDE:g}")
        return offset

    def _channels(self) -> list[int]:
        declared = self._take()
        if declared not in tuple("0123456789"):
            self._refuse(f"CHANNELS must be from 0 to 9, not {declared[:20]!r}")
        names = [self._take().lower() for _ in range(int(declared))]
        for name in names:
            if name not in CHANNEL_NAMES:
                self._refuse(f"expected a channel such as Xrotation, not {name[:40]!r}")
        return [CHANNEL_NAMES.index(name) for name in names]

    def _rest_of_line(self) -> list[str]:
        words = []
        while self._words and self._words[-1][1] == self._line and self._words[-1][0] not in "{}":
            words.append(self._take())
        return words

    def _take(self) -> str:
        if not self._words:
            self._refuse("the hierarchy is cut off, or lacks a }")
        word, self._line = self._words.pop()
        return word

    def _refuse(self, problem: str) -> NoReturn:
        joint = f", joint {self._joints[-1].name}" if self._joints else ""
        raise FileError(f"{self._path}, line {self._line}{joint}: {problem}.")


def _read_frames(text: str, start: int, joints: list[Joint], path: PathLike) -> np.ndarray:
    columns = _column_names(joints)
    if text.count("\n", start) > 2 * MAX_FRAMES + 2:  # some files have a blank line after each
        raise FileError(f"{path} has more frames than the limit of {MAX_FRAMES:,}.")
    frames = sum(1 for _ in _lines(text, start))
    if not frames or not columns:
        raise FileError(f"{path} holds no frames. A motion needs at least one.")
    if frames > MAX_FRAMES:
        raise FileError(f"{path} has {frames:,} frames; the limit is {MAX_FRAMES:,}.")
    # A number takes two characters at least, so a short file can't claim a huge array.
    values = np.empty((min(frames, len(text) // (2 * len(columns)) + 1), len(columns)))
    for frame, line in enumerate(_lines(text, start)):
        words = line.replace(",", " ").split()
        if len(words) != len(columns):
            short = len(words) < len(columns)
            cut = " is cut off" if short and 0 < frame == frames - 1 else ""
            raise FileError(
                f"{path}{cut}: frame {frame} has {len(words)} numbers, but the hierarchy has "
                f"{len(columns)} channels. It {'stops at' if short else 'goes on past'} "
                f"{columns[len(words) if short else -1]}."
            )
        try:
            values[frame] = list(map(float, words))
        except ValueError:
            values[frame] = list(map(_number, words))
        if not np.abs(values[frame]).max() <= MAX_MAGNITUDE:
            column = int(np.argmin(np.abs(values[frame]) <= MAX_MAGNITUDE))
            raise FileError(
                f"{path}: frame {frame}, {columns[column]}: {words[column][:30]!r} isn't a finite "
                f"number up to {MAX_MAGNITUDE:g}."
            )
    return values


def _lines(text: str, start: int) -> Iterator[str]:
    return (match.group() for match in re.compile(r"\S[^\n]*").finditer(text, start))


def _column_names(joints: list[Joint]) -> list[str]:
    return [
        f"{joint.name} {CHANNEL_NAMES[c].capitalize()}" for joint in joints for c in joint.channels
    ]


def _number(word: str | None) -> float:
    try:
        return float((word or "").rstrip(","))
    except ValueError:
        return math.nan
