"""The joints of a BVH file that matter, posed in the world, and what they reveal about the file."""

from __future__ import annotations

from typing import Mapping, NamedTuple

import numpy as np

from deepmimic.geometry import quaternion as quat
from deepmimic.motion.bvh import Bvh
from deepmimic.motion.key_frames import chunks
from deepmimic.motion.retarget.joint_map import SIDES

AXES = {"x": quat.X, "y": quat.Y, "z": quat.Z, "-x": -quat.X, "-y": -quat.Y, "-z": -quat.Z}


class Capture(NamedTuple):
    """A skeleton's joints in the world, under the names of the humanoid's.

    Attributes:
        positions: `[frames, 3]` for each name.
        rotations: `[frames, 4]` for each name.
    """

    positions: dict[str, np.ndarray]
    rotations: dict[str, np.ndarray]

    @classmethod
    def of(cls, bvh: Bvh, joints: Mapping[str, int], values: np.ndarray) -> Capture:
        """Poses these joints for some rows of the file's values."""
        parts = [bvh.world(list(joints.values()), values[part]) for part in chunks(len(values))]
        positions, rotations = (np.concatenate(arrays).swapaxes(0, 1) for arrays in zip(*parts))
        return cls(dict(zip(joints, positions)), dict(zip(joints, rotations)))

    def middle(self, part: str) -> np.ndarray:
        """The point between the left and the right joint of a pair, such as `hip`."""
        return (self.positions[f"right_{part}"] + self.positions[f"left_{part}"]) / 2

    def rightwards(self, part: str) -> np.ndarray:
        """The vector from the left joint of a pair to the right one."""
        return self.positions[f"right_{part}"] - self.positions[f"left_{part}"]

    def bone(self, start: str, end: str) -> np.ndarray:
        """The vector from one joint to another."""
        return self.positions[end] - self.positions[start]

    def spine(self) -> np.ndarray:
        """The direction from the hips to the shoulders."""
        return quat.normalize(self.middle("shoulder") - self.middle("hip"))

    def leg_length(self) -> float:
        """The thigh plus the shin, averaged over both legs and all frames."""
        bones = [
            self.bone(f"{side}_knee", f"{side}_{end}") for side in SIDES for end in ("hip", "ankle")
        ]
        return float(np.linalg.norm(bones, axis=-1).mean(axis=1).sum() / 2)

    def stands(self) -> bool:
        """Whether the first pose has its legs under its spine, and its shoulders over its hips."""
        legs = quat.normalize(self.middle("hip") - self.middle("ankle"))[0]
        sides = [quat.normalize(self.rightwards(part))[0] for part in ("hip", "shoulder")]
        return bool(legs @ self.spine()[0] > 0.8 and sides[0] @ sides[1] > 0.8)

    def transformed(self, turn: np.ndarray, scale: float) -> Capture:
        """The same motion, rotated about the origin and scaled."""
        return Capture(
            {name: scale * quat.rotate(turn, values) for name, values in self.positions.items()},
            {name: quat.multiply(turn, values) for name, values in self.rotations.items()},
        )

    def within(self, joint: str, vectors: np.ndarray) -> np.ndarray:
        """World vectors in a joint's own frame."""
        return quat.rotate(quat.conjugate(self.rotations[joint]), vectors)


def nearest_axis(direction: np.ndarray) -> str:
    """The key of `AXES` that points most nearly along a direction."""
    return max(AXES, key=lambda name: float(AXES[name] @ direction))


def find_up_axis(motion: Capture, rest: Capture) -> str:
    """The rest pose's or the moving body's, whichever keeps the lowest joint nearer to a floor.

    Neither is enough alone: some files turn their root to another convention, and some crawl.
    """
    resting = nearest_axis(rest.spine()[0]) if rest.stands() else "y"
    moving = nearest_axis(
        quat.normalize(motion.middle("shoulder") - motion.middle("ankle")).mean(axis=0)
    )

    def floor_misfit(axis: str) -> float:
        lowest = np.min([values @ AXES[axis] for values in motion.positions.values()], axis=0)
        return float(abs(np.median(lowest)) + lowest.std())

    return min((resting, moving), key=floor_misfit)
