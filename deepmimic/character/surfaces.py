"""Triangles to draw a character with."""

from __future__ import annotations

import numpy as np

from deepmimic.character.model import Character
from deepmimic.character.shapes import Shape
from deepmimic.geometry import quaternion as quat
from deepmimic.geometry.hull import hull_triangles

_SEGMENTS, _RINGS = 16, 5  # round a ball, and from its equator to a pole
_ROD_RADIUS = 0.025  # metres, at the humanoid's size


def link_surface(character: Character, link: int) -> tuple[np.ndarray, np.ndarray]:
    """What a link looks like, in its own frame from its joint.

    Returns:
        `[n, 3]` vertices, and `[m, 3]` indices of triangles that are anticlockwise from outside.
        Both are empty if there is nothing to draw.
    """
    vertices, triangles = np.zeros((0, 3)), np.zeros((0, 3), int)
    for shape in drawn_shapes(character, link):
        points, faces = shape_surface(shape)
        triangles = np.concatenate([triangles, faces + len(vertices)])
        vertices = np.concatenate([vertices, points])
    return vertices, triangles


def drawn_shapes(character: Character, link: int) -> list[Shape]:
    """A link's shapes. One with none is drawn as rods to its children, so that nothing floats."""
    shapes = [shape for shape in character.shapes if shape.link == link]
    if shapes:
        return shapes
    radius = _ROD_RADIUS * character.size
    return [
        Shape(
            link,
            "capsule",
            position=offset / 2,
            rotation=quat.shortest_arc(quat.Y, offset),
            half_extents=quat.Y * np.linalg.norm(offset) / 2,
            radius=radius,
        )
        for offset in character.offsets[character.parents == link]
        if offset.any()
    ]


def shape_surface(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """A shape's vertices in its link's frame, and its triangles."""
    if shape.kind not in ("sphere", "capsule"):
        points = shape.outline()[0]
        return points + shape.position, hull_triangles(points)
    longitudes = np.linspace(0, 2 * np.pi, _SEGMENTS, endpoint=False)[:, None]
    circle = np.cos(longitudes) * quat.X + np.sin(longitudes) * quat.Z
    latitudes = np.linspace(0, np.pi / 2, _RINGS)[:, None, None]
    cap = shape.radius * (np.cos(latitudes) * circle + np.sin(latitudes) * quat.Y)
    top = cap + shape.half_extents
    bottom = top[::-1] * [1, -1, 1]
    rings = np.concatenate([bottom, top if shape.half_extents.any() else top[1:]])
    here = np.arange(len(rings) * _SEGMENTS).reshape(-1, _SEGMENTS)
    beside = np.roll(here, -1, axis=1)
    # The first and last rings are the poles, where half of the triangles would have no area.
    upper = np.stack([here[:-2], here[1:-1], beside[1:-1]], axis=-1)
    lower = np.stack([here[1:-1], beside[2:], beside[1:-1]], axis=-1)
    points = quat.rotate(shape.rotation, rings.reshape(-1, 3)) + shape.position
    return points, np.concatenate([upper, lower]).reshape(-1, 3)
