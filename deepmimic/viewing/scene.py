"""What the window shows, in a Bullet world of its own that can't disturb the physics."""

from __future__ import annotations

import math
from typing import Sequence

import numpy as np

from deepmimic.character.kinematics import Pose
from deepmimic.character.model import Character
from deepmimic.engine.bullet import load_body, pybullet, set_pose
from deepmimic.geometry import quaternion as quat
from deepmimic.viewing.render import COLOURS

_TILE_COLOURS = (1.0, 1.0, 1.0, 1.0), (0.88, 0.91, 0.95, 1.0)
_SHADOW_COLOUR = 0.7, 0.72, 0.76, 1.0
_FLOOR_REACH = 12  # metres
_OUT_OF_SIGHT = 0.0, -1000.0, 0.0


class Scene:
    """A floor, the character, the reference if there are two `bodies`, and a rod for pushes."""

    def __init__(self, client: int, character: Character, bodies: int) -> None:
        self._client = client
        self._character = character
        self._floor = [self._add_flat(_tiles(i), colour) for i, colour in enumerate(_TILE_COLOURS)]
        # Bullet's own shadows come out wrong when y is up.
        disc = _disc(0.25 * character.size)
        self._shadows = [self._add_flat(disc, _SHADOW_COLOUR) for _ in range(bodies)]
        self._bodies = [load_body(client, character) for _ in range(bodies)]
        colours = [[*colour / 255, 1] for colour in COLOURS]
        for body, colour in zip(self._bodies, colours):
            for link in range(character.link_count):
                pybullet.changeVisualShape(body, link, rgbaColor=colour, physicsClientId=client)
        rod = pybullet.createVisualShape(
            pybullet.GEOM_BOX,
            halfExtents=character.size * np.array([0.35, 0.03, 0.03]),
            visualFramePosition=-0.5 * character.size * quat.X,
            physicsClientId=client,
        )
        self._rod = self._add(rod, colours[2])

    def arrange(
        self, poses: Sequence[Pose], places: Sequence[np.ndarray], push: np.ndarray
    ) -> None:
        """Poses the bodies with their roots at `places`, and shows any `[3]` force."""
        for body, shadow, place, pose in zip(self._bodies, self._shadows, places, poses):
            set_pose(self._client, body, self._character, place, pose.rotations)
            self._place(shadow, (place[0], 0.004, place[2]))
        x, _, z = 2 * np.round(places[0] / 2)  # the pattern repeats every two metres
        for tiles in self._floor:
            self._place(tiles, (x, 0, z))
        if push.any():
            self._place(self._rod, places[0].tolist(), quat.shortest_arc(quat.X, push))
        else:
            self._place(self._rod, _OUT_OF_SIGHT)

    def _place(
        self, body: int, position: Sequence[float], rotation: np.ndarray = quat.IDENTITY
    ) -> None:
        pybullet.resetBasePositionAndOrientation(body, position, rotation.tolist(), self._client)

    def _add_flat(self, triangles: list[tuple[float, float]], colour: Sequence[float]) -> int:
        shape = pybullet.createVisualShape(
            pybullet.GEOM_MESH,
            vertices=[(x, 0, z) for x, z in triangles],
            indices=list(range(len(triangles))),
            normals=[(0, 1, 0)] * len(triangles),
            physicsClientId=self._client,
        )
        return self._add(shape, colour)

    def _add(self, shape: int, colour: Sequence[float]) -> int:
        body = pybullet.createMultiBody(baseVisualShapeIndex=shape, physicsClientId=self._client)
        pybullet.changeVisualShape(body, -1, rgbaColor=colour, physicsClientId=self._client)
        return body


def _tiles(parity: int) -> list[tuple[float, float]]:
    """The triangles of every other square metre of the floor."""
    span = range(-_FLOOR_REACH, _FLOOR_REACH)
    corners = (0, 0), (0, 1), (1, 1), (0, 0), (1, 1), (1, 0)
    return [
        (x + dx, z + dz) for x in span for z in span if (x + z) % 2 == parity for dx, dz in corners
    ]


def _disc(radius: float) -> list[tuple[float, float]]:
    rim = [(radius * math.sin(a), radius * math.cos(a)) for a in np.linspace(0, 2 * math.pi, 25)]
    return [corner for edge in zip(rim, rim[1:]) for corner in ((0, 0), *edge)]
