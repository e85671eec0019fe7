"""Pictures of poses. The scene is a Bullet world of its own, so drawing can't disturb physics."""

from __future__ import annotations

import math
import weakref
from typing import Sequence

import numpy as np

from deepmimic.files import PYBULLET_DATA
from deepmimic.motion import skeleton
from deepmimic.motion.kinematics import Pose
from deepmimic.sim.bullet import load_humanoid, pybullet, set_pose
from tfharness.quiet import silenced

#: Degrees round the character and above it, and metres from it.
CAMERA_YAW, CAMERA_PITCH, CAMERA_DISTANCE = 200.0, -12.0, 4.2
_COLOURS = (0.95, 0.55, 0.15, 1.0), (0.55, 0.6, 0.65, 1.0)  # the character's, the reference's
_BESIDE = np.array([-1.0, 0.0, -1.0])
_TILE_PAIR = 2.0  # the floor's pattern repeats after this many metres
_FOLLOW = 0.2  # of the way to its aim that the camera moves in a frame


class Scene:
    """A floor, the character and, beside it, the reference."""

    def __init__(self, mode: int, bodies: int) -> None:
        with silenced():
            self.client = pybullet.connect(mode)
        self._disconnect = weakref.finalize(self, _disconnect, self.client)
        self._floor_turn = pybullet.getQuaternionFromEuler([-math.pi / 2, 0, 0], self.client)
        self._floor = pybullet.loadURDF(
            str(PYBULLET_DATA / "plane.urdf"), physicsClientId=self.client
        )
        self._bodies = [load_humanoid(self.client) for _ in range(bodies)]
        for body, colour in zip(self._bodies, _COLOURS):
            for link in range(skeleton.LINKS):
                pybullet.changeVisualShape(
                    body, link, rgbaColor=colour, physicsClientId=self.client
                )
        self._focus: np.ndarray | None = None

    def arrange(self, poses: Sequence[Pose], jump: bool = False) -> list[float]:
        """Pose the bodies, and return where the camera should look. It trails unless it `jump`s."""
        places = [pose.root_position + index * _BESIDE for index, pose in enumerate(poses)]
        for body, place, pose in zip(self._bodies, places, poses):
            set_pose(self.client, body, place, pose.rotations)
        aim = np.mean(places, axis=0) * [1, 0.3, 1] + [0, 0.65, 0]
        if jump or self._focus is None or np.linalg.norm(aim - self._focus) > 1.5:
            self._focus = aim
        self._focus = focus = self._focus + _FOLLOW * (aim - self._focus)
        centre = (np.round(focus / _TILE_PAIR) * _TILE_PAIR * [1, 0, 1]).tolist()
        pybullet.resetBasePositionAndOrientation(self._floor, centre, self._floor_turn, self.client)
        return focus.tolist()

    def close(self) -> None:
        with silenced():
            self._disconnect()


class Renderer(Scene):
    """Draws on the CPU, so it needs no display and no GPU."""

    def __init__(self, width: int = 480, height: int = 320, bodies: int = 2) -> None:
        super().__init__(pybullet.DIRECT, bodies)
        self._size = width, height
        self._projection = pybullet.computeProjectionMatrixFOV(
            35, width / height, 0.1, 40, self.client
        )

    def draw(self, *poses: Pose, jump: bool = False) -> np.ndarray:
        """`[height, width, 3]` bytes."""
        view = pybullet.computeViewMatrixFromYawPitchRoll(
            self.arrange(poses, jump), CAMERA_DISTANCE, CAMERA_YAW, CAMERA_PITCH, 0, 1, self.client
        )
        width, height, pixels, *_ = pybullet.getCameraImage(
            *self._size,
            view,
            self._projection,
            lightDirection=[2, 5, 3],
            shadow=1,
            renderer=pybullet.ER_TINY_RENDERER,
            flags=pybullet.ER_NO_SEGMENTATION_MASK,
            physicsClientId=self.client,
        )
        return np.asarray(pixels, np.uint8).reshape(height, width, 4)[..., :3].copy()


def _disconnect(client: int) -> None:
    if pybullet.isConnected(client):  # the user may have closed the window
        pybullet.disconnect(client)
