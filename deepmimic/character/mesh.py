"""A whole character as one mesh with normals, for pictures and for export."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from deepmimic.character.model import Character
from deepmimic.character.surfaces import link_surface
from deepmimic.geometry import quaternion as quat

#: Faces that meet at a smaller angle are shaded as one curved surface.
_SMOOTH_COSINE = np.cos(np.radians(40))


class Mesh(NamedTuple):
    """Triangles, each vertex of which is fixed to one link.

    Attributes:
        vertices: `[n, 3]`, in the link's frame, from its joint.
        normals: `[n, 3]`, in the link's frame.
        links: `[n]`, each vertex's link.
        triangles: `[m, 3]` indices of vertices, anticlockwise from outside.
    """

    vertices: np.ndarray
    normals: np.ndarray
    links: np.ndarray
    triangles: np.ndarray

    def posed(self, joints: np.ndarray, rotations: np.ndarray) -> Mesh:
        """The mesh in the world, given each link's `[links, 3]` joint and `[links, 4]` rotation."""
        turns = rotations[self.links]
        return self._replace(
            vertices=joints[self.links] + quat.rotate(turns, self.vertices),
            normals=quat.rotate(turns, self.normals),
        )


@functools.lru_cache(maxsize=4)
def body_mesh(character: Character) -> Mesh:
    """The surfaces of all of a character's links."""
    corners = []
    for link in range(character.link_count):
        vertices, triangles = link_surface(character, link)
        corners.append(_corners(vertices[triangles], link))
    return _from_corners(np.concatenate(corners))


def shaded(vertices: np.ndarray, triangles: np.ndarray) -> Mesh:
    """A mesh of one link, from `[n, 3]` vertices and `[m, 3]` indices."""
    return _from_corners(_corners(vertices[triangles], 0))


def _corners(triangles: np.ndarray, link: int) -> np.ndarray:
    """A row of position, normal and link for each corner of `[m, 3, 3]` triangles."""
    areas = quat.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    visible = np.linalg.norm(areas, axis=1) > 1e-12
    if not visible.any():
        return np.zeros((0, 7))
    points = triangles[visible].reshape(-1, 3)
    faces = np.repeat(quat.normalize(areas[visible]), 3, axis=0)
    places = np.unique(points.round(7) + 0.0, axis=0, return_inverse=True)[1].ravel()
    normals = np.empty_like(faces)
    for meeting in np.split(np.argsort(places), np.cumsum(np.bincount(places))[:-1]):
        # A face that is cut into several triangles counts once.
        distinct = np.array(list(set(map(tuple, faces[meeting].round(5).tolist()))))
        normals[meeting] = (faces[meeting] @ distinct.T > _SMOOTH_COSINE) @ distinct
    return np.column_stack([points, quat.normalize(normals), np.full(len(points), link)])


def _from_corners(corners: np.ndarray) -> Mesh:
    rows, indices = np.unique(corners.round(7) + 0.0, axis=0, return_inverse=True)
    return Mesh(rows[:, :3], rows[:, 3:6], rows[:, 6].astype(int), indices.reshape(-1, 3))
