"""The solids that a character's links collide by."""

from __future__ import annotations

import itertools
from typing import Any, Mapping, NamedTuple

import numpy as np

from deepmimic.geometry import quaternion as quat

KINDS = ("sphere", "capsule", "box", "cylinder", "hull")
NO_POINTS = np.zeros((0, 3))
#: Turns a capsule or a cylinder of ours, which lies along y, to lie along z as in robots' files.
Z_TO_LENGTH = quat.about(quat.X, np.pi / 2)
_RIM_POINTS = 16
_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))


class Shape(NamedTuple):
    """One convex solid of a link. Lengths are in metres.

    Attributes:
        link: The index of the link that carries it.
        kind: One of `KINDS`. Capsules and cylinders lie along their own y axis.
        position: `[3]`, its centre in the link's frame, from the link's joint.
        rotation: `[4]`, its orientation in the link's frame.
        half_extents: `[3]`, half a box's sides. Only y is set for a capsule or a cylinder: half
            its length, without a capsule's caps.
        radius: Of a sphere, a capsule or a cylinder, and otherwise 0.
        points: `[n, 3]`, a hull's corners in the shape's frame.
    """

    link: int
    kind: str
    position: np.ndarray
    rotation: np.ndarray = quat.IDENTITY
    half_extents: np.ndarray = np.zeros(3)
    radius: float = 0.0
    points: np.ndarray = NO_POINTS

    def outline(self) -> tuple[np.ndarray, float]:
        """The solid as the hull of `[n, 3]` points from its centre, grown by a radius.

        The points are in the link's axes. A cylinder's rims become polygons.
        """
        if self.kind == "hull":
            return quat.rotate(self.rotation, self.points), 0.0
        corners = np.unique(_CORNERS * self.half_extents + 0.0, axis=0)  # + 0.0 makes -0.0 plain
        if self.kind != "cylinder":
            return quat.rotate(self.rotation, corners), self.radius
        angles = np.linspace(0, 2 * np.pi, _RIM_POINTS, endpoint=False)[:, None]
        rim = self.radius * (np.cos(angles) * quat.X + np.sin(angles) * quat.Z)
        return quat.rotate(self.rotation, (corners[:, None] + rim).reshape(-1, 3)), 0.0

    def get_state(self) -> dict[str, Any]:
        """Plain numbers and lists, for `from_state`."""
        return {name: np.asarray(value).tolist() for name, value in self._asdict().items()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Shape:
        """The shape whose `get_state` gave this."""
        return cls(
            link=int(state["link"]),
            kind=KINDS[KINDS.index(state["kind"])],
            position=np.array(state["position"], float),
            rotation=np.array(state["rotation"], float),
            half_extents=np.array(state["half_extents"], float),
            radius=float(state["radius"]),
            points=np.array(state["points"], float).reshape(-1, 3),
        )
