"""Clips as a command names them: one, or a routine of several, as in `walk:2 kick`."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Sequence

from deepmimic.cli.character import ClipOptions
from tfharness.errors import ConfigError

if TYPE_CHECKING:
    from deepmimic.motion.clip import Clip


def read_clip(name: str, options: ClipOptions) -> Clip:
    """The clip of a stock skill or a file."""
    from deepmimic.motion.formats import read_motion
    from deepmimic.skills.catalogue import find_clip

    return read_motion(find_clip(name, options.character), **options._asdict())


def is_routine(parts: Sequence[str]) -> bool:
    """Whether there are several parts, or one with a number of cycles."""
    return len(parts) > 1 or any(_name_and_count(part)[0] != part for part in parts)


def part_files(parts: Sequence[str], options: ClipOptions) -> list[Path]:
    """The file of each part of a routine."""
    from deepmimic.skills.catalogue import find_clip

    return [find_clip(_name_and_count(part)[0], options.character) for part in parts]


def joined(parts: Sequence[str], options: ClipOptions) -> Clip:
    """The parts of a routine as one clip."""
    from deepmimic.motion.joining import join_motions

    counted = [_name_and_count(part) for part in parts]
    clips = {name: read_clip(name, options) for name in dict(counted)}
    return join_motions([(clips[name], count) for name, count in counted])


def _name_and_count(part: str) -> tuple[str, int]:
    """`walk:3` is three cycles, unless a file has that very name."""
    match = re.fullmatch(r"(.+):([-+.\d]{1,12})", part)
    if match is None or os.path.exists(part):
        return part, 1
    if not match.group(2).isdigit() or not int(match.group(2)):
        raise ConfigError(f"In {part}, the number of cycles must be a whole number of 1 or more.")
    return match.group(1), int(match.group(2))
