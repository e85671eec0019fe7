"""Convex hulls of a few corners, for colliding and drawing a mesh."""

from __future__ import annotations

import itertools

import numpy as np

from deepmimic.geometry import quaternion as quat

#: Directions to the points of a grid on a cube. Whole numbers, so every machine has the same.
_DIRECTIONS = np.array(
    [point for point in itertools.product(range(-3, 4), repeat=3) if 3 in map(abs, point)], float
)
_FLATNESS = 1e-6  # of the points' extent


def hull_corners(points: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the `[n, 3]` points, whose hull is close to the hull of them all."""
    extent = np.maximum(np.ptp(points, axis=0), 1e-12)
    scaled = points / extent  # or the corners of a long mesh would all be at its two ends
    extremes = points[np.unique([quat.dot(scaled, way).argmax() for way in _DIRECTIONS])]
    return extremes[np.unique(hull_triangles(extremes, most))]


def hull_triangles(points: np.ndarray, most: int | None = None) -> np.ndarray:
    """The hull of `[n, 3]` points as `[m, 3]` indices, anticlockwise from outside.

    The point furthest outside is added first, so stopping at `most` corners loses the least.
    Points that lie in a plane have no hull, and give no triangles.
    """
    tolerance = _FLATNESS * np.ptp(points, axis=0).max()
    triangles = _first_tetrahedron(points, tolerance)
    for _ in range(4, most or len(points)):
        if not triangles:
            break
        heights = _heights(points, triangles)
        furthest = int(heights.max(axis=0).argmax())
        facing = heights[:, furthest] > tolerance
        if not facing.any():
            break
        removed = itertools.compress(triangles, facing)
        edges = [edge for a, b, c in removed for edge in ((a, b), (b, c), (c, a))]
        horizon = [(a, b) for a, b in edges if (b, a) not in edges]
        triangles = list(itertools.compress(triangles, ~facing))
        triangles += [(a, b, furthest) for a, b in horizon]
    return np.array(triangles, int).reshape(-1, 3)


def _heights(points: np.ndarray, triangles: list[tuple[int, int, int]]) -> np.ndarray:
    """How far each point is outside each triangle's plane, `[triangles, points]`."""
    a, b, c = np.moveaxis(points[np.array(triangles)], 1, 0)
    normals = quat.normalize(quat.cross(b - a, c - a))
    return quat.dot(points - a[:, None], normals[:, None])


def _first_tetrahedron(points: np.ndarray, tolerance: float) -> list[tuple[int, int, int]]:
    a = int(points[:, 0].argmin())
    arms = points - points[a]
    b = int(quat.dot(arms, arms).argmax())
    across = quat.cross(arms, arms[b])
    c = int(quat.dot(across, across).argmax())
    heights = _heights(points, [(a, b, c)])[0]
    d = int(np.abs(heights).argmax())
    if abs(heights[d]) <= tolerance:
        return []
    if heights[d] > 0:
        b, c = c, b
    return [(a, b, c), (b, a, d), (c, b, d), (a, c, d)]
