"""Bending any character's limbs so that their ends are just where they should be."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.anatomy import Anatomy
from deepmimic.geometry import quaternion as quat
from deepmimic.motion import ik
from deepmimic.motion.clip import Clip

# Metres that count as much as one radian, for the humanoid. The root is so reluctant to move that
# it only does what a straight limb can't.
_ROOT_METRES = 0.05
_TILT_METRES = 0.2
_CHANGE_METRES = 0.002
_ITERATIONS = 30
#: Where a goal is missed by these metres or more, hinges start this far inside their limits.
_FULL_BEND_METRES, _START_BEND = 0.02, 0.15


class Goal(NamedTuple):
    """Where one link should be in each frame.

    Attributes:
        link: Its index.
        anchor: `[3]`, a point of the link, from its centre of mass.
        positions: `[frames, 3]`, of that point in the world.
        rotations: `[frames, 4]`, of the link. A limb of fewer than six axes ignores them.
    """

    link: int
    anchor: np.ndarray
    positions: np.ndarray
    rotations: np.ndarray

    @classmethod
    def of(cls, clip: Clip, link: int, anchor: np.ndarray) -> Goal:
        """Where the link is in a clip."""
        positions = clip.point(link, clip.character.centres[link] + anchor)
        rotations = kinematics.world_rotation_of(clip.character, clip.rotations, link)
        return cls(link, anchor, positions, rotations)


def reach(clip: Clip, goals: Sequence[Goal]) -> Clip:
    """The clip, changed as little as will meet the goals. No hinge goes further past a limit."""
    if not goals:
        return clip
    character = clip.character
    limbs = Anatomy(character).below[:, [goal.link for goal in goals]]
    limbs[0] = False
    targets = []
    for goal, limb in zip(goals, limbs.T):
        point = character.centres[goal.link] + goal.anchor
        targets.append(ik.Target(goal.link, point, goal.positions, 1.0, is_point=True))
        if character.driven[limb].sum() >= 6:
            targets += [
                ik.Target(
                    goal.link,
                    axis,
                    quat.rotate(goal.rotations, axis),
                    _TILT_METRES * character.size,
                )
                for axis in (quat.X, quat.Y)
            ]
    turns = np.where(limbs.any(axis=1), _CHANGE_METRES * character.size, np.inf)
    sizes = np.outer(np.r_[turns, _CHANGE_METRES / _ROOT_METRES], np.ones(3))
    return ik.solve(clip, targets, ik.Reluctance(sizes), _ITERATIONS, _slightly_bent(clip, goals))


def _slightly_bent(clip: Clip, goals: Sequence[Goal]) -> Clip:
    """A first guess. A straight knee can't show which way it would shorten the leg."""
    character = clip.character
    misses = [goal.positions - Goal.of(clip, goal.link, goal.anchor).positions for goal in goals]
    need = np.minimum(np.abs(misses).max(axis=(0, 2)) / (_FULL_BEND_METRES * character.size), 1)
    angles = character.hinge_angles(clip.rotations)
    lower, upper = character.hinge_limits.T
    inside = np.clip(angles, lower + _START_BEND, upper - _START_BEND)
    rotations = clip.rotations.copy()
    rotations[:, character.hinges] = quat.about(quat.Z, angles + need[:, None] * (inside - angles))
    return clip.replace(rotations=rotations)
