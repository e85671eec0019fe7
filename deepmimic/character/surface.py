"""A character's surface as triangles, for pictures, export and inertias."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple, Sequence

import lazy_loader
import numpy as np

from deepmimic.character.looks import Looks, Triangles, Visual
from deepmimic.character.model import Character
from deepmimic.character.shapes import Shape
from deepmimic.geometry import quaternion as quat
from deepmimic.geometry.hull import hull_triangles

trimesh = lazy_loader.load("trimesh")  # slow to import, and often not needed

_SEGMENTS, _RINGS = 16, 5  # round a ball, and from its equator to a pole
_ROD_RADIUS = 0.025  # metres, at the humanoid's size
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


def body_mesh(character: Character) -> Mesh:
    """The surfaces of all of a character's links."""
    return _body_mesh(character, character.looks)


@functools.lru_cache(maxsize=4)
def _body_mesh(character: Character, looks: Looks) -> Mesh:
    links = range(character.link_count)
    # A link with no mesh among links that have one only marks a place, or lies inside another.
    has_looks = [bool(looks.of(link)) for link in links]
    has_shapes = {shape.link for shape in character.shapes}

    def surfaces(link: int) -> list[Any]:
        if has_looks[link] or (any(has_looks) and link not in has_shapes):
            return [trimesh.Trimesh(*triangles, process=False) for triangles in looks.of(link)]
        return [shape_surface(shape) for shape in drawn_shapes(character, link)]

    return shaded([joined(surfaces(link)) for link in links])


def shaded(surfaces: Sequence[Any]) -> Mesh:
    """One mesh from a `Trimesh` for each link, with smooth curves and sharp edges."""
    corners = np.concatenate([_corners(s.triangles, link) for link, s in enumerate(surfaces)])
    rows, indices = np.unique(corners.round(7) + 0.0, axis=0, return_inverse=True)
    return Mesh(rows[:, :3], rows[:, 3:6], rows[:, 6].astype(int), indices.reshape(-1, 3))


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


def shape_surface(shape: Shape) -> Any:
    """A shape as a `Trimesh` in its link's frame."""
    if shape.kind not in ("sphere", "capsule"):
        points = shape.outline()[0]
        return trimesh.Trimesh(points + shape.position, hull_triangles(points), process=False)
    latitudes = np.linspace(0, np.pi / 2, _RINGS)
    top = shape.radius * np.c_[np.cos(latitudes), np.sin(latitudes)] + shape.half_extents[:2]
    rotation = quat.multiply(shape.rotation, quat.about(quat.X, -np.pi / 2))
    return revolved(np.r_[top[::-1] * [1, -1], top], rotation, shape.position)


def shape_visual(shape: Shape) -> Visual:
    """A shape that is there to be seen."""
    return Visual(shape.link, functools.partial(_triangles, shape), np.zeros(3), quat.IDENTITY)


def _triangles(shape: Shape) -> Triangles:
    surface = shape_surface(shape)
    return surface.vertices, surface.faces


def revolved(profile: np.ndarray, rotation: np.ndarray, position: np.ndarray) -> Any:
    """The `Trimesh` that `[n, 2]` radii and heights sweep about z, then turned and moved.

    trimesh's own counts its segments differently from version to version, and inertias follow them.
    """
    angles = np.linspace(0, 2 * np.pi, _SEGMENTS + 1)[:, None]
    rings = np.stack(
        np.broadcast_arrays(
            np.cos(angles) * profile[:, 0], np.sin(angles) * profile[:, 0], profile[:, 1]
        ),
        axis=-1,
    )
    here = np.arange(rings.size // 3).reshape(rings.shape[:2])
    quads = np.stack([here[:-1, :-1], here[1:, :-1], here[1:, 1:], here[:-1, 1:]], axis=-1)
    points = quat.rotate(rotation, rings.reshape(-1, 3)) + position
    return trimesh.Trimesh(points, quads.reshape(-1, 4), process=False)


def joined(surfaces: Sequence[Any]) -> Any:
    """Any number of `Trimesh`es as one."""
    return trimesh.util.concatenate(surfaces) if surfaces else trimesh.Trimesh()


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
