"""Motion capture on any skeleton, as a BVH file describes it."""

from __future__ import annotations

import dataclasses
from typing import Sequence

import numpy as np

from deepmimic.geometry import quaternion as quat

_KINDS = "position", "rotation", "scale"
CHANNEL_NAMES = [axis + kind for kind in _KINDS for axis in "xyz"]


@dataclasses.dataclass
class Joint:
    """One joint of a BVH hierarchy.

    Attributes:
        name: As in the file. An end site is named `PARENT_end`.
        parent: The parent's index, or -1 for a root.
        offset: Its place in the parent's frame at rest, `[3]`, in the file's units.
        channels: In the file's order, each as its index in `CHANNEL_NAMES`.
        first_column: Where its channels start in a frame.
        relative: Whether its position channels add to the offset. They usually replace it.
    """

    name: str
    parent: int
    offset: np.ndarray
    channels: list[int] = dataclasses.field(default_factory=list)
    first_column: int = 0
    relative: bool = False

    def columns(self, kind: str) -> dict[int, int]:
        """The column of each axis that has a "position" or "rotation" channel, in their order."""
        return {
            channel % 3: column
            for column, channel in enumerate(self.channels, self.first_column)
            if _KINDS[channel // 3] == kind
        }


@dataclasses.dataclass(frozen=True, eq=False)
class Bvh:
    """A skeleton and its frames.

    Attributes:
        joints: Parents come before their children.
        frame_time: Seconds from one frame to the next.
        values: `[frames, channels]`, in the file's units and in degrees.
        warnings: What had to be assumed in reading it.
        hierarchy: The text of the file up to its MOTION section.
    """

    joints: list[Joint]
    frame_time: float
    values: np.ndarray
    warnings: tuple[str, ...] = ()
    hierarchy: str = ""

    def lineage(self, joint: int) -> list[int]:
        """The joint, its parent, and so on up to the root."""
        line = [joint]
        while self.joints[line[-1]].parent >= 0:
            line.append(self.joints[line[-1]].parent)
        return line

    def local(self, index: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A joint's positions and rotations in its parent's frame, for some rows of values."""
        joint = self.joints[index]
        position = np.tile(joint.offset, (len(values), 1))
        rotation = np.tile(quat.IDENTITY, (len(values), 1))
        for column, channel in enumerate(joint.channels, joint.first_column):
            kind, axis = _KINDS[channel // 3], channel % 3
            if kind == "rotation":
                turn = quat.about(np.eye(3)[axis], np.radians(values[:, column]))
                rotation = quat.multiply(rotation, turn)
            elif kind == "position":
                position[:, axis] = values[:, column] + (
                    joint.offset[axis] if joint.relative else 0
                )
        return position, rotation

    def set_rotation(self, index: int, rotations: np.ndarray, values: np.ndarray) -> None:
        """Writes a joint's rotations into rows of values, as far as its channels can hold them."""
        columns = self.joints[index].columns("rotation")
        order = [*columns, *(axis for axis in range(3) if axis not in columns)]
        angles = np.degrees(euler_angles(rotations, order))
        values[:, list(columns.values())] = angles[:, : len(columns)]

    def rest_values(self) -> np.ndarray:
        """One row of values in which no joint is rotated."""
        row = self.values[:1].copy()
        for joint in self.joints:
            row[:, list(joint.columns("rotation").values())] = 0
        return row

    def world(self, wanted: Sequence[int], values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`[rows, wanted, 3]` positions and `[rows, wanted, 4]` rotations in the world."""
        poses: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        for index in sorted({ancestor for joint in wanted for ancestor in self.lineage(joint)}):
            position, rotation = self.local(index, values)
            if self.joints[index].parent >= 0:
                origin, frame = poses[self.joints[index].parent]
                position = origin + quat.rotate(frame, position)
                rotation = quat.multiply(frame, rotation)
            poses[index] = position, rotation
        positions, rotations = zip(*(poses[joint] for joint in wanted))
        return np.stack(positions, axis=1), np.stack(rotations, axis=1)


def euler_angles(rotations: np.ndarray, order: Sequence[int]) -> np.ndarray:
    """`[n, 3]` radians about three different axes, each turning with the body, as BVH has them.

    Each angle is taken off before the next is measured, which is safe at gimbal lock.
    """
    first, second, third = order
    axes = np.eye(3)
    sign = 1 if (second - first) % 3 == 1 else -1
    last_axis = quat.rotate(rotations, axes[third])
    a = np.arctan2(-sign * last_axis[:, second], last_axis[:, third])
    b = np.arctan2(sign * last_axis[:, first], np.hypot(last_axis[:, second], last_axis[:, third]))
    both = quat.multiply(quat.about(axes[first], a), quat.about(axes[second], b))
    rest = quat.positive(quat.between(both, rotations))
    return np.stack([a, b, 2 * np.arctan2(rest[:, third], rest[:, 3])], axis=1)
