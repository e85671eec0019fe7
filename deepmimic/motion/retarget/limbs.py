"""Telling a limb's real joints from twist and helper bones, by shape and movement alone."""

from __future__ import annotations

import itertools
from typing import NamedTuple, Sequence

import numpy as np

from deepmimic.geometry import quaternion as quat
from deepmimic.motion.bvh import Bvh

_SAMPLED_FRAMES = 200
#: No limb has more joints than this between the trunk and its end.
_LONGEST_CHAIN = 14
#: The usual length of a thigh against a shin, or an upper arm against a forearm.
_USUAL_RATIO = 1.1
#: A joint that swings its bone by this much, or where the chain has such a corner, is a real one.
_CLEAR_SWING = np.radians(3)
_CLEAR_CORNER = np.radians(8)


class Limb(NamedTuple):
    """Three joints of a skeleton, and how unlike a limb they are.

    Attributes:
        misfit: About 0 for two straight bones of similar length.
        upper: The hip or the shoulder.
        hinge: The knee or the elbow.
        end: The ankle or the wrist.
    """

    misfit: float
    upper: int
    hinge: int
    end: int


def sampled(bvh: Bvh) -> np.ndarray:
    """Rows of values from all through the motion, and few enough to try many choices on."""
    return bvh.values[:: -(-len(bvh.values) // _SAMPLED_FRAMES)]


def find_limb(bvh: Bvh, chain: Sequence[int], upper: int | None, hinge: int | None) -> Limb | None:
    """Chooses the two joints that make a chain most like a limb.

    Args:
        bvh: The skeleton and its motion.
        chain: Joints from a limb's end up to the trunk, whose joint comes last.
        upper: The hip or shoulder, if the user has named it.
        hinge: Likewise the knee or elbow.

    Returns:
        The best choice, or None if the chain hasn't two bones of some length.
    """
    chain = list(chain[: _LONGEST_CHAIN + 1])[::-1]
    positions, rotations = bvh.world(chain, sampled(bvh))
    lengths = np.linalg.norm(np.diff(positions, axis=1), axis=-1).mean(axis=0)
    has_length = lengths > 1e-3 * lengths.sum()
    # Of joints in one place, only the last carries the rotations of all.
    places = [i for i in range(1, len(chain) - 1) if has_length[i] or chain[i] in (upper, hinge)]
    limbs = []
    for top, middle in itertools.combinations(places, 2):
        if upper not in (None, chain[top]) or hinge not in (None, chain[middle]):
            continue
        bones = positions[:, top : middle + 1], positions[:, middle:]
        spans = [np.linalg.norm(bone[:, -1] - bone[:, 0], axis=1).mean() + 1e-12 for bone in bones]
        misfit = abs(np.log(spans[0] / spans[1] / _USUAL_RATIO))
        misfit += 3 * sum(map(crookedness, bones))
        misfit += 0.6 * _idleness(positions, rotations, has_length, middle)
        # Half a limb is as well proportioned as the whole.
        misfit -= 0.3 * np.log(sum(spans) / lengths.sum())
        misfit += _idleness(positions, rotations, has_length, top)
        limbs.append(Limb(float(misfit), chain[top], chain[middle], chain[-1]))
    return min(limbs, default=None)


def crookedness(path: np.ndarray) -> float:
    """The greatest angle by which `[frames, joints, 3]` places stray from one straight bone."""
    length = np.linalg.norm(np.diff(path, axis=1), axis=-1).sum(axis=1)
    span = np.linalg.norm(path[:, -1] - path[:, 0], axis=1)
    return float(np.arccos(np.clip(span / np.maximum(length, 1e-12), 0, 1)).max())


def _idleness(
    positions: np.ndarray, rotations: np.ndarray, has_length: np.ndarray, joint: int
) -> float:
    """1 for a joint that only continues the bone above it, as a twist bone does, down to 0."""
    if not has_length[:joint].any():  # where the trunk's joint is, a collar or pelvic bone starts
        return 1.0
    above = np.flatnonzero(has_length[:joint])[-1]
    incoming = quat.normalize(positions[:, joint] - positions[:, above])
    outgoing = quat.normalize(positions[:, joint + 1] - positions[:, joint])
    corner = np.arccos(np.clip(quat.dot(incoming, outgoing), -1, 1)).max()
    held = quat.rotate(quat.conjugate(rotations[:, above]), outgoing)
    swing = np.linalg.norm(held - held.mean(axis=0), axis=1).max()
    return max(1 - max(swing / _CLEAR_SWING, 0.7 * min(corner / _CLEAR_CORNER, 1)), 0.0)
