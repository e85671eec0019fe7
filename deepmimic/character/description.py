"""A character as its file describes it: in the file's own axes, with gaps where it says nothing."""

from __future__ import annotations

import dataclasses
import math
from pathlib import Path

import numpy as np

from deepmimic.character.looks import Visual
from deepmimic.character.model import FIXED
from deepmimic.character.shapes import Shape
from deepmimic.geometry import quaternion as quat
from tfharness.system.text import MEGABYTE, check_not_pointer

MAX_FILE_BYTES = 16 * MEGABYTE
MAX_LINKS = 100
MAX_SHAPES = 500
#: Of any one number in a file.
MAX_MAGNITUDE = 1e6
#: Radians. Exporters write a huge range for "no limit".
WIDEST_RANGE = 100.0


class DescriptionError(ValueError):
    """A fault in a character's file. Whoever knows the file's name turns it into a `FileError`."""


@dataclasses.dataclass
class Part:
    """One link, with the joint that moves it. None is a value that is still to be worked out.

    Attributes:
        name: The link's name.
        joint_name: The joint's name.
        parent: The name of the parent link, or None for the root.
        joint_type: "ball", "hinge" or "fixed".
        offset: `[3]`, where the joint is in the parent's frame.
        rotation: `[4]`, the link's frame in the parent's at rest. The root's is in the world.
        axis: `[3]`, what a hinge turns about, in the link's frame.
        limits: A hinge's lowest and highest angle.
        mass: In kilograms.
        centre: `[3]`, the centre of mass.
        inertia: `[3, 3]`, about that centre.
        shapes: Its solids. Their `link` is set later.
        visuals: The surfaces that it is drawn with. Likewise.
        torque_limit: In N m.
        stiffness: The motor's kp.
        damping: The motor's kd.
        joint_damping: The joint's own drag.
        weight: The joint's weight in the pose reward, on any scale.
        sign: With `zero`, how a number in a DeepMimic clip becomes the hinge's angle.
        zero: The hinge's angle when that number is 0.
    """

    name: str
    joint_name: str
    parent: str | None = None
    joint_type: str = FIXED
    offset: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(3))
    rotation: np.ndarray = dataclasses.field(default_factory=quat.IDENTITY.copy)
    axis: np.ndarray = dataclasses.field(default_factory=quat.Z.copy)
    limits: tuple[float, float] = (-math.inf, math.inf)
    mass: float = 0.0
    centre: np.ndarray | None = None
    inertia: np.ndarray | None = None
    shapes: list[Shape] = dataclasses.field(default_factory=list)
    visuals: list[Visual] = dataclasses.field(default_factory=list)
    torque_limit: float | None = None
    stiffness: float | None = None
    damping: float | None = None
    joint_damping: float = 0.0
    weight: float | None = None
    sign: float = 1.0
    zero: float = 0.0


@dataclasses.dataclass
class Description:
    """What a character's files say. None is a value that is still to be worked out.

    Attributes:
        name: What to call the character.
        parts: The links, in the order in which a clip lists their joints.
        up: The root's axis that points up at rest, such as "z".
        forward: The root's axis that points ahead, such as "x" or "-y".
        clip_up: The axis that is up in the world of its clips.
        feet: The names of the links that it stands on.
        ends: The names of the links whose places the reward compares.
        may_touch_floor: The names of the links whose touching the floor is never a fall.
        size: Its size against the humanoid's.
        landmarks: For some parts of a biped, such as "left_knee", the name of the link.
        assumed: What was worked out or assumed, in sentences.
        warnings: What looks wrong, in sentences.
    """

    name: str
    parts: list[Part]
    up: str | None = None
    forward: str | None = None
    clip_up: str | None = None
    feet: list[str] | None = None
    ends: list[str] | None = None
    may_touch_floor: list[str] | None = None
    size: float | None = None
    landmarks: dict[str, str] = dataclasses.field(default_factory=dict)
    assumed: list[str] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)

    def parents_first(self) -> list[Part]:
        """The parts from the root down, as near to their own order as that allows.

        Raises:
            DescriptionError: If they aren't one tree.
        """
        names = [part.name for part in self.parts]
        for part in self.parts:
            if names.count(part.name) > 1:
                raise DescriptionError(f"two links are named {part.name}")
            if part.parent is not None and part.parent not in names:
                raise DescriptionError(
                    f"{part.name} has the parent {part.parent}, which is no link"
                )
        ordered = [part for part in self.parts if part.parent is None]
        if len(ordered) > 1:
            roots = ", ".join(part.name for part in ordered)
            raise DescriptionError(f"no joint joins these links, so it isn't one body: {roots}")
        while len(ordered) < len(self.parts):
            placed = {part.name for part in ordered}
            waiting = [part for part in self.parts if part.name not in placed]
            ready = [part for part in waiting if part.parent in placed]
            if not ready:
                loop = ", ".join(part.name for part in waiting)
                raise DescriptionError(f"its joints form a loop, but must form a tree: {loop}")
            ordered.append(ready[0])
        return ordered


def to_number(value: object, what: str, low: float = -MAX_MAGNITUDE) -> float:
    """A number from a file, or text that spells one, from `low` to `MAX_MAGNITUDE`."""
    try:
        number = float(value) if type(value) in (str, int, float) else math.nan  # type: ignore[arg-type]
    except (ValueError, OverflowError):
        number = math.nan
    if not low <= number <= MAX_MAGNITUDE:
        raise DescriptionError(
            f"{what} must be a number from {low:g} to {MAX_MAGNITUDE:g}, not {repr(value)[:40]}"
        )
    return number


def check_link_count(count: int) -> None:
    """Refuse a character with no links, or with too many."""
    if not count:
        raise DescriptionError("it has no links")
    if count > MAX_LINKS:
        raise DescriptionError(f"it has {count:,} links, and the limit is {MAX_LINKS}")


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """A file that a parser decodes by itself."""
    try:
        if path.stat().st_size > max_bytes:
            raise DescriptionError(f"{path} is larger than the limit of {max_bytes // MEGABYTE} MB")
        data = path.read_bytes()
    except OSError as error:
        raise DescriptionError(f"can't read {path}: {error.strerror}") from None
    check_not_pointer(data, path)
    return data
