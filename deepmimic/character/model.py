"""`Character`: everything that the simulator, the reward and a clip need to know of a body."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from typing import Any, Mapping, Sequence

import numpy as np

from deepmimic.character.looks import Looks
from deepmimic.character.shapes import Shape
from deepmimic.geometry import quaternion as quat
from tfharness.errors import ConfigError

BALL, HINGE, FIXED = "ball", "hinge", "fixed"
BOUNDED_PD, STABLE_PD = "bounded_pd", "stable_pd"


def _derived() -> Any:
    return dataclasses.field(init=False, repr=False)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Character:
    """A tree of links, each moved by one joint, with its motors and what its task needs.

    Every character has one convention, whatever its file had: y is up, the root faces +x with +z
    on its right, and a hinge turns about its link's z axis. Link 0 is the root, and parents come
    before their children. Units are metres, kilograms, seconds and radians. Two characters are
    equal if all but their names, looks and landmarks is.

    Attributes:
        name: What messages call it.
        names: Each link's name.
        joint_names: The name of the joint that moves each link.
        joint_types: "ball", "hinge" or "fixed" for each link. The root's is "fixed".
        parents: `[links]`, each link's parent; -1 for the root.
        offsets: `[links, 3]`, where each joint is in its parent's frame.
        rest_rotations: `[links, 4]`, each link's frame in its parent's when its joint is at zero.
        limits: `[links, 2]`, a hinge's lowest and highest angle; infinite where there is none.
        masses: `[links]`.
        centres: `[links, 3]`, each link's centre of mass, from its joint.
        inertias: `[links, 3]`, about the link's axes through that centre. If all are 0, the engine
            works them out from the shapes.
        shapes: The solids that it collides by. A link may have any number.
        stiffness: `[links]`, each motor's kp in N m per radian; 0 where there is no motor.
        lags: `[links]`, each motor's kd / kp: the time by which its joint trails a moving target.
        torque_limits: `[links]`, in N m about each axis.
        joint_weights: `[links]`, each joint's share of the pose reward. They add up to 1.
        ends: The links whose places the reward compares: feet and hands.
        feet: The links that it stands on.
        balance_links: The links whose tilt a policy sees: the trunk's top and the feet.
        may_touch_floor: The links whose touching the floor is never a fall.
        size: Its size against the humanoid's. Lengths in the reward are divided by it.
        clip_motors: The links that have motors, in the order in which a clip's file lists them.
        clip_root_frame: `[4]`, the root's frame in the one that its files give it.
        clip_signs: `[links]`. In a DeepMimic clip, a hinge's angle is `sign * number + zero`.
        clip_zeros: `[links]`.
        clip_up: The axis that is up in its clips' files, "y" or "z". None if each clip must show.
        clip_world_frame: `[4]`, how the world of its clips is turned, once y is up in it.
        joint_damping: `[links]`, each joint's own drag, in N m per radian a second.
        motor_kind: How Bullet drives the joints. "bounded_pd" is solved with the contacts.
            "stable_pd" is that of pybullet's humanoid, which leaves a loaded foot limp.
        ignores_rest_overlaps: Whether links that overlap at rest pass through each other, and so
            don't push apart for ever. A link never collides with those between it and the root.
        looks: Its visual meshes. A link with none is drawn as it collides.
        landmarks: The links that its overrides name as parts of a biped, by part.
        link_count: How many links it has.
        index: Each link's index, by name.
        balls: The links on ball joints.
        hinges: The links on hinges.
        motors: The links on either, in order.
        hinge_slots: Where the hinges are in `motors`.
        hinge_limits: `[hinges, 2]`, their rows of `limits`.
        driven: `[links, 3]`, true for each axis of a link that a motor drives.
        moving: `driven`, and the root's three axes.
        action_size: How many axes are driven.
        levels: The links below the root, grouped by depth, so that each group is posed at once.
        tables: What the kinematics look up.
    """

    name: str
    names: tuple[str, ...]
    joint_names: tuple[str, ...]
    joint_types: tuple[str, ...]
    parents: np.ndarray
    offsets: np.ndarray
    rest_rotations: np.ndarray
    limits: np.ndarray
    masses: np.ndarray
    centres: np.ndarray
    inertias: np.ndarray
    shapes: tuple[Shape, ...]
    stiffness: np.ndarray
    lags: np.ndarray
    torque_limits: np.ndarray
    joint_weights: np.ndarray
    ends: np.ndarray
    feet: np.ndarray
    balance_links: np.ndarray
    may_touch_floor: np.ndarray
    size: float
    clip_motors: np.ndarray
    clip_root_frame: np.ndarray
    clip_signs: np.ndarray
    clip_zeros: np.ndarray
    clip_up: str | None
    clip_world_frame: np.ndarray = dataclasses.field(default_factory=quat.IDENTITY.copy)
    joint_damping: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(1))
    motor_kind: str = BOUNDED_PD
    ignores_rest_overlaps: bool = True
    looks: Looks = dataclasses.field(default_factory=Looks)
    landmarks: Mapping[str, str] = dataclasses.field(default_factory=dict)

    link_count: int = _derived()
    index: Mapping[str, int] = _derived()
    balls: np.ndarray = _derived()
    hinges: np.ndarray = _derived()
    motors: np.ndarray = _derived()
    hinge_slots: list[int] = _derived()
    hinge_limits: np.ndarray = _derived()
    driven: np.ndarray = _derived()
    moving: np.ndarray = _derived()
    action_size: int = _derived()
    levels: list[np.ndarray] = _derived()
    tables: KinematicTables = _derived()
    _digest: str = _derived()

    def __post_init__(self) -> None:
        types = np.array(self.joint_types)
        balls = np.flatnonzero(types == BALL)
        hinges = np.flatnonzero(types == HINGE)
        motors = np.flatnonzero(types != FIXED)
        driven = np.zeros((len(types), 3), bool)
        driven[balls] = True
        driven[hinges, 2] = True
        moving = driven.copy()
        moving[0] = True
        vars(self)["joint_damping"] = self.joint_damping + np.zeros(len(types))
        content = json.dumps(self._physical_state(), default=np.ndarray.tolist)
        vars(self).update(
            link_count=len(types),
            index={name: link for link, name in enumerate(self.names)},
            balls=balls,
            hinges=hinges,
            motors=motors,
            hinge_slots=np.searchsorted(motors, hinges).tolist(),
            hinge_limits=self.limits[hinges],
            driven=driven,
            moving=moving,
            action_size=int(driven.sum()),
            levels=_levels(self.parents),
            _digest=hashlib.sha256(content.encode()).hexdigest(),
        )
        vars(self)["tables"] = KinematicTables(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Character) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        return f"<Character {self.name}: {self.link_count} links, {self.masses.sum():.1f} kg>"

    def replace(self, **changes: Any) -> Character:
        """A copy with some attributes changed."""
        return dataclasses.replace(self, **changes)

    def has_joints_of(self, other: Character) -> bool:
        """Whether it has the other's links and joints, and so can use its clips and policies."""
        ours, theirs = (
            (body.names, body.joint_types, body.parents.tolist(), body.ends.tolist())
            for body in (self, other)
        )
        return ours == theirs

    def resembles(self, other: Character) -> bool:
        """Whether `other` is the same body, but for the rounding of a file or of a mesh."""
        fields = "offsets", "centres", "limits", "masses", "stiffness", "lags", "torque_limits"
        return (
            self.has_joints_of(other)
            and all(np.allclose(getattr(self, f), getattr(other, f), atol=1e-4) for f in fields)
            and np.allclose(self.tables.extents, other.tables.extents, atol=0.005 * self.size)
        )

    def link_indices(self, links: Sequence[int | str], setting: str) -> tuple[int, ...]:
        """The indices of links that are given by index or by name.

        Args:
            links: Indices and names, in any mix.
            setting: What the error calls the list.

        Raises:
            ConfigError: If the character lacks one of them.
        """
        found = [self.index.get(link, link) if isinstance(link, str) else link for link in links]
        unknown = [str(link) for link in found if link not in range(self.link_count)]
        if unknown:
            raise ConfigError(
                f"{setting} names bodies that the {self.name} lacks: {' '.join(unknown)}. "
                f"It has 0 to {self.link_count - 1}: {', '.join(self.names)}."
            )
        return tuple(int(link) for link in found)

    def hinge_angles(self, rotations: np.ndarray) -> np.ndarray:
        """`[..., hinges]` angles from `[..., links, 4]` rotations, each nearest to its range.

        In a range of over one turn, the quaternion's sign tells an angle from that a turn further.
        """
        angles = 2 * np.arctan2(rotations[..., self.hinges, 2], rotations[..., self.hinges, 3])
        periods = self.tables.hinge_periods
        return angles - periods * np.round((angles - self.tables.hinge_middles) / periods)

    def motor_positions(self, rotations: np.ndarray) -> np.ndarray:
        """`[..., motors, 4]` from `[..., links, 4]`: a ball's quaternion, a hinge's angle in z."""
        positions = rotations.take(self.motors, -2)
        positions[..., self.hinge_slots, 2] = self.hinge_angles(rotations)
        return positions

    def local_rotations(self, rotations: np.ndarray) -> np.ndarray:
        """Each link's frame in its parent's, from its joint's rotation. Both `[..., links, 4]`."""
        if self.tables.aligned:
            return rotations
        return quat.multiply(self.rest_rotations, rotations)

    def get_state(self) -> dict[str, Any]:
        """Plain values and arrays that a checkpoint can carry, for `from_state`."""
        optional = {"landmarks": dict(self.landmarks), "looks": self.looks.get_state()}
        given = {name: value for name, value in optional.items() if value}
        return {"name": self.name, **self._physical_state(), **given}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Character:
        """The character whose `get_state` gave this. It needs none of the original files."""
        values: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in state.items()
        }
        values["shapes"] = tuple(Shape.from_state(shape) for shape in state["shapes"])
        values["looks"] = Looks.from_state(state.get("looks", ()))
        return cls(**values)

    def _physical_state(self) -> dict[str, Any]:
        given = [field.name for field in dataclasses.fields(self) if field.init]
        state = {n: getattr(self, n) for n in given if n not in ("name", "looks", "landmarks")}
        return {**state, "shapes": [shape.get_state() for shape in self.shapes]}


class KinematicTables:
    """What the kinematics would otherwise work out from a character at every call.

    Attributes:
        parents: `[links]`, with the root as its own parent.
        aligned: Whether every link's frame is its parent's at rest.
        mass_shares: `[links, 1]`, each link's share of the whole mass.
        hinge_middles: `[hinges]`, the middle of each range, or 0 where there are no limits.
        hinge_periods: `[hinges]`, one turn, or two where the range is wider than one.
        box_centres: `[links, n, 3]`, from each link's centre of mass. A link's outline is the hull
            of n boxes along its axes, each grown by a radius. With no shape, it is a point.
        box_half_extents: `[links, n, 3]`.
        box_radii: `[links, n]`.
        extents: `[links, 3]`, how far each outline reaches from that centre along each axis.
    """

    def __init__(self, character: Character) -> None:
        self.parents = np.maximum(character.parents, 0)
        self.aligned = bool((character.rest_rotations == quat.IDENTITY).all())
        self.mass_shares = (character.masses / character.masses.sum())[:, None]
        limits = character.hinge_limits
        self.hinge_middles = np.where(np.isfinite(limits), limits, 0.0).mean(axis=1)
        widths = np.nan_to_num(limits[:, 1] - limits[:, 0], posinf=0.0)
        self.hinge_periods = np.where(widths > 2 * np.pi + 0.01, 4 * np.pi, 2 * np.pi)

        boxes: list[list[np.ndarray]] = [[] for _ in character.names]
        for shape in character.shapes:
            boxes[shape.link].extend(_rounded_boxes(shape, character.centres[shape.link]))
        most = max(1, *map(len, boxes))
        # Repeating a link's boxes gives every link as many, and changes no outline.
        padded = np.array([np.resize(rows or [np.zeros(7)], (most, 7)) for rows in boxes])
        self.box_centres = np.ascontiguousarray(padded[..., :3])
        self.box_half_extents = np.ascontiguousarray(padded[..., 3:6])
        self.box_radii = np.ascontiguousarray(padded[..., 6])
        self.extents = (np.abs(padded[..., :3]) + padded[..., 3:6] + padded[..., 6:]).max(axis=1)


def _rounded_boxes(shape: Shape, origin: np.ndarray) -> list[np.ndarray]:
    """Rows of a centre from `origin`, half extents and a radius. Their hull is the shape."""
    centre = shape.position - origin
    if shape.kind not in ("hull", "cylinder") and (shape.rotation == quat.IDENTITY).all():
        return [np.r_[centre, shape.half_extents, shape.radius]]
    points, radius = shape.outline()
    return [np.r_[centre + point, np.zeros(3), radius] for point in points]


def _levels(parents: np.ndarray) -> list[np.ndarray]:
    depths = np.zeros(len(parents), int)
    for link in range(1, len(parents)):
        depths[link] = depths[parents[link]] + 1
    return [np.flatnonzero(depths == depth) for depth in range(1, depths.max() + 1)]
