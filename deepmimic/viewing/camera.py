"""Where the camera stands to see a clip well, and how it follows the character."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.kinematics import Pose
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.clip import Clip
from deepmimic.motion.key_frames import HORIZONTAL
from deepmimic.motion.placing import to_origin
from deepmimic.viewing.view import CAMERAS

_HALF_FIELD = np.radians(15)  # from the picture's middle to its top
#: `auto` stands this far round towards the front, so that one leg doesn't hide the other.
_OBLIQUE = np.radians(20)
_AUTO_PITCH = np.radians(7)
_STUDIED_SECONDS = 20.0
_MARGIN = 1.3
_FOLLOW = 0.2  # of the way to its aim that the camera moves in a frame
# Metres, for the humanoid.
_MAX_LAG = 0.15  # or a runner would drift to the picture's edge
_CUT = 1.5  # an aim that jumps further is a new episode's
_LEAST_GAP = 1.2  # between the two bodies
_PADDING = 0.15  # from a link's middle to its outside


class Camera:
    """Looks at one body, or two side by side, from one direction.

    Attributes:
        heading: The direction from the bodies to the camera, in radians about y from +x.
        pitch: Radians by which it looks down.
        right: `[3]`, the picture's rightward direction in the world.
        up: `[3]`, its upward one.
        forward: `[3]`, the line of sight.
        distance: Metres from the point that it looks at.
        focus: `[3]`, that point.
    """

    def __init__(self, clip: Clip, name: str, size: tuple[int, int], bodies: int) -> None:
        times = np.linspace(0, min(clip.duration, _STUDIED_SECONDS), 100)
        links = kinematics.forward(clip.character, clip.sample_within(times))
        if name == "auto":
            self.heading = _across_the_motion(links)
            self.pitch = _AUTO_PITCH
        else:
            self.heading = np.radians(CAMERAS[name][0]) - to_origin(clip).angle
            self.pitch = np.radians(CAMERAS[name][1])
        towards = quat.rotate(quat.about(quat.Y, self.heading), quat.X)
        self.forward = -np.cos(self.pitch) * towards - np.sin(self.pitch) * quat.Y
        self.right = quat.cross(quat.Y, towards)
        self.up = quat.cross(self.right, self.forward)

        self._size = size
        self._scale = clip.character.size
        padding = _PADDING * self._scale
        across = (links.positions - links.positions[:, :1]) @ self.right
        width = max(np.ptp(across, axis=1).max() + 2 * padding, _LEAST_GAP * self._scale)
        height = max(links.positions[..., 1].max() + padding, 0.8 * width)
        self._beside = -width * self.right - 0.25 * width * towards
        self._aim_height = 0.48 * height
        seen = max(height, (bodies + 0.2) * width * size[1] / size[0])
        self.distance = _MARGIN * seen / 2 / np.tan(_HALF_FIELD)
        self.focus = np.full(3, np.inf)

    @property
    def position(self) -> np.ndarray:
        """Where the camera is."""
        return self.focus - self.distance * self.forward

    @property
    def eye_height(self) -> float:
        """How far above the floor the camera always is."""
        return float(self._aim_height - self.distance * self.forward[1])

    @property
    def focal_length(self) -> float:
        """The pixels that a metre covers, a metre away."""
        return float(self._size[1] / 2 / np.tan(_HALF_FIELD))

    def follow(self, poses: Sequence[Pose], jump: bool = False) -> list[np.ndarray]:
        """Trails the bodies, or with `jump` goes straight there. Returns where to draw each."""
        places = [pose.root_position + index * self._beside for index, pose in enumerate(poses)]
        middle = poses[0].root_position + (len(poses) - 1) * self._beside / 2
        aim = middle * HORIZONTAL + self._aim_height * quat.Y
        if jump or np.abs(aim - self.focus).max() > _CUT * self._scale:
            self.focus = aim
        most = _MAX_LAG * self._scale
        self.focus = aim - np.clip((1 - _FOLLOW) * (aim - self.focus), -most, most)
        return places

    def project(self, points: np.ndarray) -> np.ndarray:
        """For `[n, 3]` points: pixels from the left and from the top, and metres ahead."""
        right, down, ahead = (
            np.array([self.right, -self.up, self.forward]) @ (points - self.position).T
        )
        zoom = self.focal_length / np.maximum(ahead, 1e-6)
        width, height = self._size
        return np.column_stack([width / 2 + right * zoom, height / 2 + down * zoom, ahead])


def _across_the_motion(links: kinematics.Links) -> float:
    """The heading from which the links' movement shows most, and the body's front if it can."""
    velocities = (links.velocities * HORIZONTAL).reshape(-1, 3)
    front = quat.cross(quat.Y, quat.rotate(links.rotations[:, 0], quat.Z)).mean(axis=0)
    # A body that hardly moves is seen as if it moved forwards.
    spread = velocities.T @ velocities / len(velocities) + 0.01 * np.outer(front, front)
    across = quat.cross(np.linalg.eigh(spread)[1][:, -1], quat.Y)
    if across @ (front + 0.5 * quat.cross(front, quat.Y)) < 0:
        across = -across
    oblique = np.copysign(_OBLIQUE, quat.cross(across, front)[1])
    return float(np.arctan2(-across[2], across[0]) + oblique)
