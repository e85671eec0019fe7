"""From a file's own axes to the one convention that every `Character` has."""

from __future__ import annotations

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.description import MAX_SHAPES, Description, DescriptionError, Part
from deepmimic.character.looks import Looks, Visual
from deepmimic.character.masses import complete_masses
from deepmimic.character.model import BALL, FIXED, HINGE, Character
from deepmimic.character.shapes import Shape
from deepmimic.geometry import quaternion as quat

#: Bullet holds a pose in 128 numbers, of which the root takes 7.
MAX_JOINT_NUMBERS = 120
_MIN_INERTIA = 1e-10
_UNIT_VECTORS = {"x": quat.X, "y": quat.Y, "z": quat.Z}


def assemble(description: Description) -> Character:
    """The described body. Its motors, ends and weights are blank, for `defaults` to fill in.

    Raises:
        DescriptionError: If it isn't one tree, can't move or collide, or is past a limit.
    """
    parts = description.parents_first()
    _check_counts(parts)
    complete_masses(description)
    if description.up is None or description.forward is None:
        _find_axes(_in_frames(description, parts, quat.IDENTITY), description)
    up, forward = _direction(str(description.up)), _direction(str(description.forward))
    if quat.dot(up, forward):
        raise DescriptionError("up and forward must be different axes")
    axes = quat.from_axes(forward, up, quat.cross(forward, up))
    return _in_frames(description, parts, quat.between(parts[0].rotation, axes))


def _check_counts(parts: list[Part]) -> None:
    types = [part.joint_type for part in parts]
    numbers = types.count(HINGE) + 4 * types.count(BALL)
    shapes = sum(len(part.shapes) for part in parts)
    if not numbers:
        raise DescriptionError("it has no joint that moves")
    if numbers > MAX_JOINT_NUMBERS:
        raise DescriptionError(
            f"its joints take {numbers} numbers, 1 for a hinge and 4 for a ball, and the limit is "
            f"{MAX_JOINT_NUMBERS}"
        )
    if not shapes:
        raise DescriptionError("no link has a collision shape, so it would fall through the floor")
    if shapes > MAX_SHAPES:
        raise DescriptionError(f"it has {shapes} collision shapes, and the limit is {MAX_SHAPES}")


def _in_frames(description: Description, parts: list[Part], root_frame: np.ndarray) -> Character:
    """The character with this frame for its root, and each hinge's frame turned to its axis."""
    index = {part.name: link for link, part in enumerate(parts)}
    parents = np.array([-1, *(index[str(part.parent)] for part in parts[1:])])
    # Each link's new frame in its old one. Only a hinge has an axis other than z.
    frames = np.array([root_frame, *(quat.shortest_arc(quat.Z, part.axis) for part in parts[1:])])
    into_new = quat.conjugate(frames)
    rotations = quat.multiply(np.array([part.rotation for part in parts]), frames)
    rest_rotations = quat.positive(quat.multiply(into_new[parents], rotations))
    rest_rotations[0] = quat.IDENTITY
    inertias = quat.rotate_tensor(into_new, np.array([part.inertia for part in parts]))
    shapes = [
        _moved(shape, link, into_new[link])
        for link, part in enumerate(parts)
        for shape in part.shapes
    ]
    visuals = [
        _moved_visual(visual, link, into_new[link])
        for link, part in enumerate(parts)
        for visual in part.visuals
    ]
    blank, no_links = np.zeros(len(parts)), np.zeros(0, int)
    return Character(
        name=description.name,
        names=tuple(index),
        joint_names=tuple(part.joint_name for part in parts),
        joint_types=tuple(part.joint_type for part in parts),
        parents=parents,
        offsets=rounded(quat.rotate(into_new[parents], np.array([part.offset for part in parts]))),
        rest_rotations=rounded(rest_rotations),
        limits=np.array([part.limits for part in parts]),
        masses=rounded(np.array([part.mass for part in parts])),
        centres=rounded(quat.rotate(into_new, np.array([part.centre for part in parts]))),
        inertias=rounded(np.maximum(inertias.diagonal(axis1=1, axis2=2), _MIN_INERTIA)),
        shapes=tuple(shapes),
        stiffness=blank,
        lags=blank,
        torque_limits=blank,
        joint_weights=blank,
        ends=no_links,
        feet=no_links,
        balance_links=no_links,
        may_touch_floor=no_links,
        size=1.0,
        clip_motors=np.array(
            [index[part.name] for part in description.parts if part.joint_type != FIXED]
        ),
        clip_root_frame=rounded(root_frame),
        clip_signs=np.array([part.sign for part in parts]),
        clip_zeros=np.array([part.zero for part in parts]),
        clip_up=description.clip_up,
        clip_world_frame=rounded(parts[0].rotation),
        joint_damping=np.array([part.joint_damping for part in parts]),
        looks=Looks(visuals),
        landmarks=description.landmarks,
    )


def rounded(values: np.ndarray) -> np.ndarray:
    """Without the last digits, in which builds of NumPy differ. A file gives one character."""
    return np.round(values, 10) + 0.0  # + 0.0 makes -0.0 plain


def _moved(shape: Shape, link: int, turn: np.ndarray) -> Shape:
    rotation = quat.IDENTITY if shape.kind == "sphere" else quat.multiply(turn, shape.rotation)
    return shape._replace(
        link=link,
        position=rounded(quat.rotate(turn, shape.position)),
        rotation=rounded(rotation),
        radius=float(shape.radius),
    )


def _moved_visual(visual: Visual, link: int, turn: np.ndarray) -> Visual:
    position, rotation = quat.rotate(turn, visual.position), quat.multiply(turn, visual.rotation)
    return visual._replace(link=link, position=position, rotation=rotation)


def _direction(axis: str) -> np.ndarray:
    return -_UNIT_VECTORS[axis[1]] if axis.startswith("-") else _UNIT_VECTORS[axis]


def asymmetry(points: np.ndarray, axis: str) -> float:
    """How far the points' mirror images along an axis are from the nearest point, on average."""
    centred = points - points.mean(axis=0)
    mirrored = centred * (1 - 2 * _UNIT_VECTORS[axis])
    return np.linalg.norm(centred[:, None] - mirrored, axis=-1).min(axis=1).mean()


def _find_axes(as_written: Character, description: Description) -> None:
    """Up is z, unless the limbs hang down y. Forward is across the axis of its mirror symmetry."""
    links = kinematics.forward(as_written, kinematics.rest_pose(as_written))
    points = links.positions - kinematics.mass_average(as_written, links.positions)
    extent = np.ptp(points, axis=0).max()
    if description.up is None:
        leaves = np.setdiff1d(np.arange(as_written.link_count), as_written.parents)
        _, y, z = points[leaves].mean(axis=0)
        description.up = "y" if -y > max(abs(z), 0.05 * extent) else "z"
        description.assumed.append(f"The root's {description.up} axis is up.")
    if description.forward is None:
        joints = kinematics.joint_positions(as_written, links)
        first, second = (axis for axis in "xyz" if axis != description.up[-1])
        first_is_sideways = asymmetry(joints, first) < asymmetry(joints, second) - 0.01 * extent
        description.forward = second if first_is_sideways else first
        description.assumed.append(f"The root's {description.forward} axis is forward.")
