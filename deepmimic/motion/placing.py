"""Moving a whole clip over the floor."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from deepmimic.geometry import quaternion as quat
from deepmimic.motion.clip import Clip
from deepmimic.motion.key_frames import HORIZONTAL


class Placement(NamedTuple):
    """A turn about the world's y axis, and then a shift.

    Attributes:
        angle: Radians, to the left.
        shift: `[3]` metres.
    """

    angle: float
    shift: np.ndarray

    @classmethod
    def taking(cls, point: np.ndarray, to: np.ndarray, angle: float) -> Placement:
        """The one that turns by `angle` and takes `point` to the vertical through `to`."""
        return cls(angle, (to - quat.rotate(quat.about(quat.Y, angle), point)) * HORIZONTAL)

    def inverse(self) -> Placement:
        """The one that undoes this."""
        return Placement(-self.angle, -quat.rotate(quat.about(quat.Y, -self.angle), self.shift))

    def apply(self, clip: Clip) -> Clip:
        """The clip in its new place."""
        turn = quat.about(quat.Y, self.angle)
        rotations = clip.rotations.copy()
        rotations[:, 0] = quat.multiply(turn, rotations[:, 0])
        positions = quat.rotate(turn, clip.root_positions) + self.shift
        return clip.replace(root_positions=positions, rotations=rotations)


def to_origin(clip: Clip) -> Placement:
    """What makes a clip start above the origin, facing +x."""
    # The hips' axis still shows the facing when the body leans far forward.
    right = quat.rotate(clip.rotations[0, 0], quat.Z)
    facing = float(np.arctan2(right[0], right[2]))
    return Placement.taking(clip.root_positions[0], np.zeros(3), -facing)


def at_origin(clip: Clip) -> Clip:
    """The clip, starting above the origin and facing +x."""
    return to_origin(clip).apply(clip)
