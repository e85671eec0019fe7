"""Making one clip's end meet another's start, without moving a foot that is planted.

The two are lined up by their planted feet, and a pose between theirs is chosen for the seam. Each
clip then bends towards that pose. The body does so in the last moments before the seam, but a
foot only moves over the floor while it swings, however long before the seam that is.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.model import Character
from deepmimic.geometry import quaternion as quat
from deepmimic.motion import contact
from deepmimic.motion.clip import Clip
from deepmimic.motion.key_frames import HORIZONTAL
from deepmimic.motion.placing import Placement
from deepmimic.motion.reaching import Goal, reach
from deepmimic.motion.series import ease

_BLEND_SECONDS = 0.35
_NEAR_SECONDS = 0.15
# Metres, for the humanoid.
#: How much of a foot's swing a correction is spread over.
_SWING_LENGTH = 0.35
_CLEAR = 0.03  # of the floor
#: A foot slower than the first speed is planted, and one faster than the second is free.
_PLANTED_SPEEDS = 0.25, 0.6


class Seam(NamedTuple):
    """Where two clips meet.

    Attributes:
        pose: A clip of one frame.
        velocity: `[3]`, the root's velocity along the floor.
    """

    pose: Clip
    velocity: np.ndarray

    def placed(self, placement: Placement) -> Seam:
        """The seam in a new place."""
        turn = quat.about(quat.Y, placement.angle)
        return Seam(placement.apply(self.pose), quat.rotate(turn, self.velocity))


def turn_between(before: Clip, after: Clip) -> float:
    """The angle about y that best turns the whole first pose of `after` to the last of `before`."""
    ends = before.links(slice(-1, None)).rotations[0]
    starts = after.links(slice(1)).rotations[0]
    changes = quat.multiply(ends, quat.conjugate(starts))
    y, w = changes[:, 1], changes[:, 3]
    masses = before.character.masses
    return float(np.arctan2(masses @ (2 * w * y), masses @ (w * w - y * y)))


def line_up(before: Clip, after: Clip, angle: float) -> Placement:
    """What turns `after` by `angle`, and puts its planted feet on those that end `before`."""
    weights = [1e-3]  # the root decides if no foot is planted
    ends = [before.root_positions[-1]]
    starts = [after.root_positions[0]]
    last = _frame(before, -1)
    first = _frame(after, 0)
    for link in _supports(before):
        anchor = _sole(link, last, first)
        weights.append(_plantedness(before, link)[-1] * _plantedness(after, link)[0])
        ends.append(Goal.of(last, link, anchor).positions[0])
        starts.append(Goal.of(first, link, anchor).positions[0])
    return Placement.taking(np.average(starts, 0, weights), np.average(ends, 0, weights), angle)


def seam_between(before: Clip, after: Clip) -> Seam:
    """The compromise between the end of one clip and the start of another that is lined up."""
    last = _frame(before, -1)
    first = _frame(after, 0)
    halfway = last.replace(
        root_positions=(last.root_positions + first.root_positions) / 2,
        rotations=_towards(last.rotations, first.rotations, np.array(0.5)),
    )
    backwards = _reversed(after)
    goals = []
    for link in _supports(before):
        anchor = _sole(link, last, first)
        end = Goal.of(last, link, anchor)
        start = Goal.of(first, link, anchor)
        # The clip in which the foot is freer to move gives way.
        freedoms = _freedom(before, link), _freedom(backwards, link)
        share = np.array(freedoms[0] / sum(freedoms))
        positions = end.positions + share * (start.positions - end.positions)
        goal = Goal(link, anchor, positions, _towards(end.rotations, start.rotations, share))
        goals.append(_above_floor(before.character, goal, end, start))
    return Seam(reach(halfway, goals), (_end_velocity(before) - _end_velocity(backwards)) / 2)


def end_at(clip: Clip, seam: Seam) -> Clip:
    """The clip, bent so that it ends at the seam. Its first frame stays."""
    seconds = min(_BLEND_SECONDS, clip.duration / 2)
    progress = np.clip(1 - (clip.duration - clip.times) / seconds, 0, 1)[:, None]
    blend = ease(progress)
    gaps = quat.to_rotation_vector(quat.between(clip.rotations[-1], seam.pose.rotations[0]))
    rotations = quat.multiply(clip.rotations, quat.from_rotation_vector(blend[..., None] * gaps))
    positions = clip.root_positions + blend * (seam.pose.root_positions - clip.root_positions[-1])
    # This cubic changes the root's last velocity, and not its last position.
    positions += seconds * progress**2 * (progress - 1) * (seam.velocity - _end_velocity(clip))
    goals = [_foot_path(clip, link, seam.pose, blend) for link in _supports(clip)]
    return reach(clip.replace(root_positions=positions, rotations=rotations), goals)


def start_at(clip: Clip, seam: Seam) -> Clip:
    """The clip, bent so that it starts at the seam. Its last frame stays."""
    bent = end_at(_reversed(clip), seam._replace(velocity=-seam.velocity))
    return _reversed(bent).replace(times=clip.times)


def _foot_path(clip: Clip, link: int, target: Clip, blend: np.ndarray) -> Goal:
    """A foot's path, ending as in `target`. Only its height and tilt change while it is planted."""
    anchor = _sole(link, _frame(clip, -1), target)
    path = Goal.of(clip, link, anchor)
    end = Goal.of(target, link, anchor)
    to_go = _swing_to_go(clip, link)
    swung = ease(1 - to_go / min(to_go[0], _SWING_LENGTH))[:, None]
    shares = swung * HORIZONTAL + blend * quat.Y
    positions = path.positions + shares * (end.positions - path.positions[-1])
    turn = quat.multiply(end.rotations, quat.conjugate(path.rotations[-1]))
    turns = quat.from_rotation_vector(
        (swung * quat.Y + blend * HORIZONTAL) * quat.to_rotation_vector(turn)
    )
    goal = Goal(link, anchor, positions, quat.multiply(turns, path.rotations))
    return _above_floor(clip.character, goal, path)


def _above_floor(character: Character, goal: Goal, *sources: Goal) -> Goal:
    """Lifts a foot that a blend has brought nearer the floor than its sources, lest it scuff."""
    centres, radii = contact.outline(character, goal.link)

    def lowest(goal: Goal) -> np.ndarray:
        corners = quat.heights_of_axes(goal.rotations) @ (centres - goal.anchor).T - radii
        return goal.positions[:, 1] + corners.min(axis=1)

    floor = np.minimum(
        np.max([lowest(source) for source in sources], axis=0), _CLEAR * character.size
    )
    lift = np.maximum(floor - lowest(goal), 0)
    return goal._replace(positions=goal.positions + lift[:, None] * quat.Y)


def _supports(clip: Clip) -> list[int]:
    """The feet, and any hands that are on the floor shortly before the end."""
    character = clip.character
    ending = clip.links(clip.times >= clip.times[-1] - _BLEND_SECONDS)
    touch = kinematics.clearances(character, ending).min(axis=0) < contact.TOUCHING * character.size
    return sorted({*character.feet.tolist(), *character.ends[touch[character.ends]].tolist()})


def _sole(link: int, *poses: Clip) -> np.ndarray:
    """The point of a link that is lowest in these poses, so that tilting about it slides least."""
    character = poses[0].character
    centres, radii = contact.outline(character, link)
    up = np.mean([quat.heights_of_axes(pose.links().rotations[0, link]) for pose in poses], axis=0)
    heights = centres @ up - radii
    weights = np.exp((heights.min() - heights) / (0.01 * character.size))
    return np.average(centres - radii[:, None] * up, 0, weights)


def _plantedness(clip: Clip, link: int) -> np.ndarray:
    """From 0 to 1 for each step: how surely the link is resting on the floor."""
    heights, speeds = np.array(contact.sliding(clip, [link])) / clip.character.size
    low = np.interp(heights, (contact.TOUCHING, 2 * contact.TOUCHING), (1, 0))
    return low * np.interp(speeds, _PLANTED_SPEEDS, (1, 0.01))


def _swing_to_go(clip: Clip, link: int) -> np.ndarray:
    """For each frame, how far the link has yet to move through the air before the clip ends."""
    heights, speeds = np.array(contact.sliding(clip, [link])) / clip.character.size
    free = np.interp(speeds, _PLANTED_SPEEDS, (0, 1)) * np.interp(heights, (0, 0.04), (0.05, 1))
    lifted = np.interp(heights, (contact.TOUCHING, 2 * contact.TOUCHING), (0, 0.3))
    # A foot that never moves has to slide after all, and does so evenly.
    moves = (speeds * free + lifted + 1e-4) * np.diff(clip.times)
    return np.r_[np.cumsum(moves[::-1])[::-1], 0.0]


def _freedom(clip: Clip, link: int) -> float:
    """How easily the link's last place can change: most of all if it is swinging there."""
    to_go = _swing_to_go(clip, link)
    near = np.interp(clip.duration - _NEAR_SECONDS, clip.times, to_go)
    return float(near + 0.1 * min(to_go[0], _SWING_LENGTH))


def _end_velocity(clip: Clip) -> np.ndarray:
    seconds = min(1 / 30, clip.duration)
    earlier = clip.sample_within(np.array([clip.duration - seconds])).root_position[0]
    return (clip.root_positions[-1] - earlier) * HORIZONTAL / seconds


def _towards(start: np.ndarray, end: np.ndarray, share: np.ndarray) -> np.ndarray:
    turn = quat.to_rotation_vector(quat.between(start, end))
    return quat.multiply(start, quat.from_rotation_vector(share * turn))


def _frame(clip: Clip, index: int) -> Clip:
    return clip.replace(
        times=np.zeros(1),
        root_positions=clip.root_positions[[index]],
        rotations=clip.rotations[[index]],
    )


def _reversed(clip: Clip) -> Clip:
    return clip.replace(
        times=clip.times[-1] - clip.times[::-1],
        root_positions=clip.root_positions[::-1],
        rotations=clip.rotations[::-1],
    )
