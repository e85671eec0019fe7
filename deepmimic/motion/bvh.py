"""Motion capture on any skeleton, as a BVH file describes it."""

from __future__ import annotations

import dataclasses
from typing import Sequence

import numpy as np

from deepmimic.geometry import quaternion as quat

CHANNEL_NAMES = [axis + kind for kind in ("position", "rotation") for axis in "xyz"]


@dataclasses.dataclass
class Joint:
    """One joint of a BVH hierarchy.

    Attributes:
        name: As in the file. An end site is named `PARENT_end`.
        parent: The parent's index, or -1 for a root.
        offset: Its place in the parent's frame at rest, `[3]`, in the file's units.
        channels: In the file's order, each as its index in `CHANNEL_NAMES`.
        first_column: Where its channels start in a frame.
    """

    name: str
    parent: int
    offset: np.ndarray
    channels: list[int] = dataclasses.field(default_factory=list)
    first_column: int = 0


@dataclasses.dataclass(frozen=True, eq=False)
class Bvh:
    """A skeleton and its frames.

    Attributes:
        joints: Parents come before their children.
        frame_time: Seconds from one frame to the next.
        values: `[frames, channels]`, in the file's units and in degrees.
        warnings: What had to be assumed in reading it.
    """

    joints: list[Joint]
    frame_time: float
    values: np.ndarray
    warnings: tuple[str, ...] = ()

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
            if channel >= 3:
                turn = quat.about(np.eye(3)[channel - 3], np.radians(values[:, column]))
                rotation = quat.multiply(rotation, turn)
            elif joint.parent < 0 or values[:, column].any():  # zeros leave a bone as it is
                position[:, channel] = values[:, column]
        return position, rotation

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
