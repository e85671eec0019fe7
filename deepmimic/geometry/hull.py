"""Convex hulls of a few corners, for colliding and drawing a mesh. SciPy loads on first use."""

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
    """At most `most` of the `[n, 3]` points, whose hull is close to the hull of them all.

    The point furthest outside is added first, so stopping early loses the least. Points that lie
    in a plane have no hull, and give no corners.
    """
    from scipy.spatial import ConvexHull

    scaled = points / np.maximum(np.ptp(points, axis=0), 1e-12)  # so a long mesh has a middle
    scaled = np.asfortranarray(scaled)  # several times as quick for a large mesh
    points = points[np.unique([quat.dot(scaled, way).argmax() for way in _DIRECTIONS])]
    corners = _tetrahedron(points)
    while 0 < len(corners) < most:
        planes = ConvexHull(points[corners]).equations
        heights = (quat.dot(points[:, None], planes[:, :3]) + planes[:, 3]).max(axis=1)
        if heights.max() <= _FLATNESS * np.ptp(points, axis=0).max():
            break
        corners.append(int(heights.argmax()))
    return points[sorted(corners)]


def hull_triangles(points: np.ndarray) -> np.ndarray:
    """The hull of `[n, 3]` points as `[m, 3]` indices, anticlockwise from outside. None if flat."""
    from scipy.spatial import ConvexHull

    if not _tetrahedron(points):
        return np.zeros((0, 3), int)
    hull = ConvexHull(points)
    a, b, c = np.moveaxis(points[hull.simplices], 1, 0)
    faces_out = quat.dot(quat.cross(b - a, c - a), hull.equations[:, :3]) > 0
    return np.where(faces_out[:, None], hull.simplices, hull.simplices[:, ::-1])


def _tetrahedron(points: np.ndarray) -> list[int]:
    """Four of the points that enclose much, or none if they all lie in a plane."""
    a = int(points[:, 0].argmin())
    arms = points - points[a]
    b = int(quat.dot(arms, arms).argmax())
    across = quat.cross(arms, arms[b])
    c = int(quat.dot(across, across).argmax())
    heights = np.abs(quat.dot(arms, quat.normalize(across[c])))
    d = int(heights.argmax())
    return [a, b, c, d] if heights[d] > _FLATNESS * np.ptp(points, axis=0).max() else []
