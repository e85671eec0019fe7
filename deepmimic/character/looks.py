"""A robot's visual meshes. They are slow to read, so that waits until they are needed."""

from __future__ import annotations

from typing import Any, Callable, Mapping, NamedTuple, Sequence, Tuple

import numpy as np

from deepmimic.geometry import quaternion as quat

#: `[n, 3]` vertices, and `[m, 3]` indices of them.
Triangles = Tuple[np.ndarray, np.ndarray]
#: Of a whole character: enough for a video's frame, and small enough for a checkpoint.
_TRIANGLES = 24_000
_LEAST_TRIANGLES = 60
#: The library's "aggressiveness". At this it stops short of its goal rather than lose a thin part.
_GENTLY = 3


class Visual(NamedTuple):
    """One surface of a link.

    Attributes:
        link: The index of the link that carries it.
        read: Gives its triangles, or None if its file is missing or can't be read.
        position: `[3]`, of its origin in the link's frame.
        rotation: `[4]`, of its axes in that frame.
        scale: `[3]`, a factor along each of its axes.
    """

    link: int
    read: Callable[[], Triangles | None]
    position: np.ndarray
    rotation: np.ndarray
    scale: np.ndarray = np.ones(3)


class Looks:
    """The surfaces that a character is drawn with."""

    def __init__(self, visuals: Sequence[Visual] = ()) -> None:
        self._visuals = visuals
        self._surfaces: list[tuple[int, Triangles]] = []

    def of(self, link: int) -> list[Triangles]:
        """A link's surfaces, in its frame."""
        return [triangles for owner, triangles in self._all() if owner == link]

    def get_state(self) -> list[dict[str, Any]]:
        """Arrays that a checkpoint can carry, for `from_state`."""
        return [
            {"link": link, "vertices": vertices, "faces": faces}
            for link, (vertices, faces) in self._all()
        ]

    @classmethod
    def from_state(cls, state: Sequence[Mapping[str, Any]]) -> Looks:
        """The surfaces whose `get_state` gave this."""
        looks = cls()
        looks._surfaces = [(one["link"], (one["vertices"], one["faces"])) for one in state]
        return looks

    def _all(self) -> list[tuple[int, Triangles]]:
        if self._visuals:
            self._surfaces, self._visuals = _thinned(self._visuals), ()
        return self._surfaces


def _thinned(visuals: Sequence[Visual]) -> list[tuple[int, Triangles]]:
    """The surfaces share `_TRIANGLES` by their size. A link that lacks one gets none."""
    import fast_simplification

    read = [(visual, visual.read()) for visual in visuals]
    incomplete = {visual.link for visual, triangles in read if triangles is None}
    placed = [
        (visual.link, *_placed(visual, *triangles))
        for visual, triangles in read
        if triangles is not None and visual.link not in incomplete
    ]
    sizes = np.array([np.ptp(vertices, axis=0).sum() + 1e-9 for _, vertices, _ in placed]) ** 1.5
    surfaces = []
    for (link, vertices, faces), share in zip(placed, sizes / sizes.sum()):
        allowed = max(int(share * _TRIANGLES), _LEAST_TRIANGLES)
        if len(faces) > allowed:
            # The library's thresholds are absolute, and suit a mesh that is about one unit across.
            unit = np.ptp(vertices, axis=0).max()
            vertices, faces = fast_simplification.simplify(
                (vertices / unit).astype(np.float32),
                faces.astype(np.int32),
                target_count=allowed,
                agg=_GENTLY,
            )
            vertices = vertices * unit
        surfaces.append((link, (vertices.astype(np.float32), faces.astype(np.int32))))
    return surfaces


def _placed(visual: Visual, vertices: np.ndarray, faces: np.ndarray) -> Triangles:
    if visual.scale.prod() < 0:  # a mirror image is inside out
        faces = faces[:, ::-1]
    moved = visual.position + quat.rotate(visual.rotation, vertices * visual.scale)
    return moved, np.ascontiguousarray(faces)
