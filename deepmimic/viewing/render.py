"""Pictures of poses. The scene is a Bullet world of its own, so drawing can't disturb physics."""

from __future__ import annotations

import math
import weakref
from typing import Sequence

import numpy as np

from deepmimic.character.humanoid import humanoid
from deepmimic.character.kinematics import Pose
from deepmimic.character.model import Character
from deepmimic.engine.bullet import load_body, pybullet, set_pose
from deepmimic.motion.clip import Clip
from tfharness.system.quiet import silenced

#: Degrees round the character and above it, and metres from it.
CAMERA_YAW, CAMERA_PITCH, CAMERA_DISTANCE = 200.0, -10.0, 4.5
_COLOURS = (0.95, 0.55, 0.15, 1.0), (0.5, 0.55, 0.6, 1.0)  # the character's, the reference's
_BESIDE = np.array([-1.1, 0.0, -0.6])
_TILE_COLOURS = (1.0, 1.0, 1.0, 1.0), (0.88, 0.91, 0.95, 1.0)
_SHADOW_COLOUR = 0.7, 0.72, 0.76, 1.0
_FLOOR_REACH = 9  # metres
_FOLLOW = 0.2  # of the way to its aim that the camera moves in a frame
_MAX_LAG = 0.15  # metres, or a runner would drift to the picture's edge


class Scene:
    """A floor, the character and, beside it, the reference."""

    def __init__(self, character: Character, bodies: int) -> None:
        self._character = character
        with silenced():
            self.client = self._connect()
        self._disconnect = weakref.finalize(self, _disconnect, self.client)
        self._floor = [self._add_flat(_tiles(i), colour) for i, colour in enumerate(_TILE_COLOURS)]
        # Bullet's own shadows come out wrong when y is up.
        self._shadows = [self._add_flat(_disc(0.25), _SHADOW_COLOUR) for _ in range(bodies)]
        self._bodies = [load_body(self.client, character) for _ in range(bodies)]
        for body, colour in zip(self._bodies, _COLOURS):
            for link in range(character.link_count):
                pybullet.changeVisualShape(
                    body, link, rgbaColor=colour, physicsClientId=self.client
                )
        self._focus: np.ndarray | None = None

    def arrange(self, poses: Sequence[Pose], jump: bool = False) -> list[float]:
        """Pose the bodies, and return where the camera should look. It trails unless it `jump`s."""
        places = [pose.root_position + index * _BESIDE for index, pose in enumerate(poses)]
        aim = np.mean(places, axis=0) * [1, 0.3, 1] + [0, 0.6, 0]
        if jump or self._focus is None or np.linalg.norm(aim - self._focus) > 1.5:
            self._focus = aim
        lag = np.clip((1 - _FOLLOW) * (aim - self._focus), -_MAX_LAG, _MAX_LAG)
        self._focus = focus = aim - lag
        for body, shadow, place, pose in zip(self._bodies, self._shadows, places, poses):
            set_pose(self.client, body, self._character, place, pose.rotations)
            self._place(shadow, place[0], 0.004, place[2])
        for tiles in self._floor:  # the pattern repeats every two metres
            self._place(tiles, 2 * round(focus[0] / 2), 0, 2 * round(focus[2] / 2))
        return focus.tolist()

    def _connect(self) -> int:
        return pybullet.connect(pybullet.DIRECT)

    def _place(self, body: int, *position: float) -> None:
        pybullet.resetBasePositionAndOrientation(body, position, [0, 0, 0, 1], self.client)

    def _add_flat(self, triangles: list[tuple[float, float]], colour: Sequence[float]) -> int:
        shape = pybullet.createVisualShape(
            pybullet.GEOM_MESH,
            vertices=[(x, 0, z) for x, z in triangles],
            indices=list(range(len(triangles))),
            normals=[(0, 1, 0)] * len(triangles),
            physicsClientId=self.client,
        )
        body = pybullet.createMultiBody(baseVisualShapeIndex=shape, physicsClientId=self.client)
        pybullet.changeVisualShape(body, -1, rgbaColor=colour, physicsClientId=self.client)
        return body

    def close(self) -> None:
        """Frees the Bullet world."""
        self._disconnect()


class Renderer(Scene):
    """Draws on the CPU, so it needs no display and no GPU."""

    def __init__(
        self, clip: Clip | None = None, width: int = 480, height: int = 320, bodies: int = 2
    ) -> None:
        super().__init__(clip.character if clip else humanoid(), bodies)
        self._size = width, height
        self._projection = pybullet.computeProjectionMatrixFOV(
            35, width / height, 0.1, 40, self.client
        )

    def draw(self, *poses: Pose, jump: bool = False) -> np.ndarray:
        """A picture of the poses, as `[height, width, 3]` bytes."""
        view = pybullet.computeViewMatrixFromYawPitchRoll(
            self.arrange(poses, jump), CAMERA_DISTANCE, CAMERA_YAW, CAMERA_PITCH, 0, 1, self.client
        )
        width, height, pixels, *_ = pybullet.getCameraImage(
            *self._size,
            view,
            self._projection,
            lightDirection=[2, 5, 3],
            renderer=pybullet.ER_TINY_RENDERER,
            flags=pybullet.ER_NO_SEGMENTATION_MASK,
            physicsClientId=self.client,
        )
        return np.asarray(pixels, np.uint8).reshape(height, width, 4)[..., :3].copy()


def _tiles(parity: int) -> list[tuple[float, float]]:
    """The triangles of every other square metre of the floor."""
    span, corners = (
        range(-_FLOOR_REACH, _FLOOR_REACH),
        ((0, 0), (0, 1), (1, 1), (0, 0), (1, 1), (1, 0)),
    )
    return [
        (x + dx, z + dz) for x in span for z in span if (x + z) % 2 == parity for dx, dz in corners
    ]


def _disc(radius: float) -> list[tuple[float, float]]:
    rim = [(radius * math.sin(a), radius * math.cos(a)) for a in np.linspace(0, 2 * math.pi, 25)]
    return [corner for edge in zip(rim, rim[1:]) for corner in ((0, 0), *edge)]


def _disconnect(client: int) -> None:
    if pybullet.isConnected(client):  # the user may have closed the window
        pybullet.disconnect(client)
