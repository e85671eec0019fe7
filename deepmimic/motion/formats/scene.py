"""What FBX, glTF and SMPL files have in common: a tree of nodes, and takes that move them."""

from __future__ import annotations

import os
from typing import NamedTuple, Sequence

import numpy as np

from deepmimic.geometry import quaternion as quat
from deepmimic.motion.bvh import Bvh, Joint, euler_angles
from deepmimic.motion.limits import MAX_FRAMES, MAX_JOINT_FRAMES, MAX_JOINTS, MAX_MAGNITUDE
from tfharness.errors import FileError
from tfharness.system.files import PathLike

#: A skeleton with fewer bones is a prop, or a rig's controls.
_LEAST_BONES = 12
_MOST_LISTED = 40


class Transforms(NamedTuple):
    """Each node in its parent's frame.

    Attributes:
        translations: `[frames, nodes, 3]`.
        rotations: `[frames, nodes, 4]`.
        scales: `[frames, nodes, 3]`.
    """

    translations: np.ndarray
    rotations: np.ndarray
    scales: np.ndarray

    def in_world(self, parents: Sequence[int]) -> Transforms:
        """The same in the world's frame. Parents must come before their children."""
        places, turns, scales = (part.copy() for part in self)
        for node, parent in enumerate(parents):
            if parent >= 0:
                offset = quat.rotate(turns[:, parent], scales[:, parent] * places[:, node])
                places[:, node] = places[:, parent] + offset
                turns[:, node] = quat.multiply(turns[:, parent], turns[:, node])
                scales[:, node] *= scales[:, parent]
        return Transforms(places, turns, scales)


class Selection(NamedTuple):
    """One figure in one take.

    Attributes:
        take: Its index among the file's.
        nodes: The figure's, and those that carry it, with parents first.
        parents: For each of those, its parent's place in `nodes`, or -1.
    """

    take: int
    nodes: list[int]
    parents: list[int]


def split_take(path: PathLike) -> tuple[str, str | None]:
    """The file and the take in `FILE#TAKE`, unless a file has that very name."""
    text = os.fspath(path)
    places = [place for place, character in enumerate(text) if character == "#"]
    for place in [] if os.path.exists(text) else places:
        if os.path.isfile(text[:place]):
            return text[:place], text[place + 1 :]
    return text, None


def select(
    path: PathLike,
    wanted: str | None,
    takes: Sequence[str],
    names: Sequence[str],
    parents: Sequence[int],
    bones: set[int],
) -> Selection:
    """Finds the take and the figure that `wanted` names or numbers, or else the only ones.

    Args:
        path: The file, for messages.
        wanted: What followed its name.
        takes: The names of its takes.
        names: The names of its nodes.
        parents: Each node's parent, or -1.
        bones: The nodes that it marks as bones, if any.
    """
    if not takes:
        raise FileError(f"{path} holds no animation.")
    children: dict[int, list[int]] = {}
    for node, parent in enumerate(parents):
        children.setdefault(parent, []).append(node)

    def below(tops: Sequence[int]) -> list[int]:
        nodes = list(tops)
        for node in nodes:
            nodes += children.get(node, [])
        return nodes

    ordered = below(children.get(-1, []))
    within: set[int] = set()
    figures = {}
    for node in ordered:
        if node in bones and node not in within:
            members = below([node])
            within.update(members)
            if len(members) >= _LEAST_BONES:
                figures[node] = members
    options = [(take, top) for take in range(len(takes)) for top in figures or [-1]]
    labels = [
        "/".join(
            [takes[take]] * (len(takes) > 1 or len(figures) < 2) + [names[top]] * (len(figures) > 1)
        )
        for take, top in options
    ]
    take, top = options[_choose(path, wanted, labels)]
    kept = set(figures.get(top, ordered))
    while top >= 0:
        kept.add(top)
        top = parents[top]
    nodes = [node for node in ordered if node in kept]
    if not 0 < len(nodes) <= MAX_JOINTS:
        raise FileError(f"{path} has {len(nodes):,} joints, and must have 1 to {MAX_JOINTS:,}.")
    places = {node: place for place, node in enumerate(nodes)}
    return Selection(take, nodes, [places.get(parents[node], -1) for node in nodes])


def _choose(path: PathLike, wanted: str | None, labels: list[str]) -> int:
    numbers = [str(number) for number in range(1, len(labels) + 1)]
    labels = [" ".join(label.split())[:80] for label in labels]
    for choices in (numbers, [label.lower() for label in labels]):
        matches = [
            n for n, choice in enumerate(choices) if wanted is None or wanted.lower() == choice
        ]
        if len(matches) == 1:
            return matches[0]
    listed = ", ".join(f"{n} {label}" for n, label in zip(numbers[:_MOST_LISTED], labels))
    problem = "several takes or figures" if wanted is None else f"no one take named {wanted!r}"
    raise FileError(f"{path} has {problem}. Choose by number or name, as in '{path}#1': {listed}.")


def frame_times(path: PathLike, start: float, end: float, fps: float, joints: int) -> np.ndarray:
    """Even times through a take, at as near to `fps` as keeps its length."""
    steps = (end - start) * fps
    if not (steps >= 0 and 0 < fps <= 1e5):
        raise FileError(f"{path} is damaged: its times or its frame rate make no sense.")
    check_size(path, steps + 1, joints)
    return np.linspace(start, end, round(float(steps)) + 1)


def check_size(path: PathLike, frames: float, joints: int) -> None:
    """Refuses a take that is past a limit."""
    if frames > MAX_FRAMES or frames * joints > MAX_JOINT_FRAMES:
        raise FileError(
            f"{path} has {frames:,.0f} frames of {joints:,} joints. The limits are {MAX_FRAMES:,} "
            f"frames, and {MAX_JOINT_FRAMES:,} for frames times joints."
        )


def as_bvh(
    path: PathLike,
    names: Sequence[str],
    parents: Sequence[int],
    rest_rotations: np.ndarray,
    frames: Transforms,
    frame_time: float,
) -> Bvh:
    """The take as BVH describes one: with no scale, and with no joint turned in the rest pose.

    Args:
        path: The file, for messages.
        names: The nodes', with parents first.
        parents: Each one's, or -1.
        rest_rotations: `[nodes, 4]`, in the parents' frames, of the pose that it was rigged in.
        frames: The motion.
        frame_time: Seconds from one frame to the next.
    """
    for values in (*frames, rest_rotations):
        if not (np.abs(values) <= MAX_MAGNITUDE).all():
            raise FileError(
                f"{path} is damaged: a number isn't finite, or is past {MAX_MAGNITUDE:g}."
            )
    if min(np.abs(q).max(axis=-1).min() for q in (frames.rotations, rest_rotations)) < 1e-6:
        raise FileError(f"{path} is damaged: a quaternion is zero, which is no rotation.")
    world = frames._replace(rotations=quat.normalize(frames.rotations)).in_world(parents)
    if not np.abs(world.translations).max() <= MAX_MAGNITUDE:
        raise FileError(f"{path} is damaged: a joint is further away than {MAX_MAGNITUDE:g}.")
    at_rest = Transforms(
        frames.translations[:1], quat.normalize(rest_rotations)[None], frames.scales[:1]
    )
    turns = quat.multiply(world.rotations, quat.conjugate(at_rest.in_world(parents).rotations))
    is_mirrored = world.scales[0].prod(axis=1) < 0
    if is_mirrored.mean() > 0.25:
        raise FileError(f"{path} mirrors its skeleton by a negative scale. Apply that scale first.")

    joints, values = [], np.empty((len(turns), len(names), 6))
    for node, (name, parent) in enumerate(zip(names, parents)):
        place, turn = world.translations[:, node], turns[:, node]
        if parent >= 0:
            back = quat.conjugate(turns[:, parent])
            place = quat.rotate(back, place - world.translations[:, parent])
            turn = quat.multiply(back, turn)
        values[:, node] = np.c_[place, np.degrees(euler_angles(turn, (0, 1, 2)))]
        joints.append(Joint(name, parent, place[0], list(range(6)), 6 * node))
    return Bvh(joints, frame_time, values.reshape(len(values), -1))
