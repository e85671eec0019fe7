"""Bending any character's legs so that its feet neither slide, float nor sink."""

from __future__ import annotations

from typing import Callable, NamedTuple, Sequence

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.anatomy import Anatomy
from deepmimic.geometry import quaternion as quat
from deepmimic.motion import contact, editing, grounding, ik, loops
from deepmimic.motion.clip import Clip
from deepmimic.motion.key_frames import HORIZONTAL
from deepmimic.motion.series import ease, frames_in, smoothed

# Lengths and speeds are in metres, for the humanoid.
#: A foot is planted below the first height and speed, and swings above the second.
_HEIGHTS, _SPEEDS = (0.02, 0.045), (0.25, 0.6)
#: A swinging foot is kept this high, or it would catch on the floor.
_CLEARANCE = 0.025
#: A planted foot that tilts by less than the first angle is laid flat. Past the second it's left.
_TILTS = np.radians([7, 18])
#: A corner of a sole that turns about another at this speed is let go.
_PIVOT_SPEED = 0.25
_RAMP_SECONDS = 0.05
_SOLE_BAND = 0.003
_ITERATIONS = 5
_DIAGONALS = np.array([[1, 0, 1], [1, 0, -1], [-1, 0, 1], [-1, 0, -1]])
#: Down, as a foot sees it while it rocks onto its toes or its heel, or onto an edge.
_TILTED = np.array([[x, -1, z] for x in (-1.5, -0.4, 0.4, 1.5) for z in (-0.15, 0.15)])


class _Sole(NamedTuple):
    """The balls at the corners of a foot, as centres from its joint and radii, and its up."""

    link: int
    centres: np.ndarray
    radii: np.ndarray
    up: np.ndarray


def clean(clip: Clip) -> Clip:
    """The clip within its character's limits, on the floor, and with its feet planted."""
    character = clip.character
    angles = np.clip(character.hinge_angles(clip.rotations), *character.hinge_limits.T)
    rotations = clip.rotations.copy()
    rotations[:, character.hinges] = quat.about(quat.Z, angles)
    feet = np.unique(Anatomy(character).pieces[character.feet]).tolist()

    def mended(motion: Clip) -> Clip:
        grounded = grounding.on_floor(motion)
        return plant_feet(grounded, feet, grounded, feet)

    return keeping_loop(mended, clip.replace(rotations=rotations))


def keeping_loop(change: Callable[[Clip], Clip], clip: Clip) -> Clip:
    """A change to a whole clip, made so that a loop has no seam: on the middle one of three."""
    if not clip.loop or len(clip) == 1:
        return change(clip)
    cycles = [clip.times[:-1] + cycle * clip.duration for cycle in range(3)]
    repeated = editing.at_times(clip, np.concatenate(cycles), repeat=True).replace(loop=False)
    middle = editing.trim(change(repeated), clip.duration, 2 * clip.duration)
    return grounding.out_of_floor(
        loops.close_loop(middle.replace(loop=True, turns=bool(clip.turn)))
    )


def plant_feet(clip: Clip, feet: Sequence[int], model: Clip, model_feet: Sequence[int]) -> Clip:
    """The clip with its feet planted when the model's are, and as high as those otherwise.

    Args:
        clip: The motion.
        feet: Its links that have soles.
        model: A motion with the same times, of any character. It may be `clip`.
        model_feet: The model's link for each of `feet`.
    """
    if len(clip) == 1:
        return grounding.on_floor(clip)
    anatomy, size = Anatomy(clip.character), clip.character.size
    model_anatomy = Anatomy(model.character)
    model_links = [np.flatnonzero(model_anatomy.below[foot]).tolist() for foot in model_feet]
    clearances = model.clearances() / model.character.size
    targets = []
    for foot, links, stance in zip(feet, model_links, _planted(model, model_links)):
        heights = size * np.maximum(clearances[:, links].min(axis=1), _CLEARANCE)
        targets += _sole_targets(clip, _find_sole(anatomy, foot), stance, heights)

    # The root's travel follows from the feet, so only its speed is held.
    weights = np.where(anatomy.legs(np.array(feet)), 0.25 * size, np.inf)[:, None] * np.ones(3)
    weights[0] = np.inf
    reluctance = ik.Reluctance(
        np.r_[weights, [[0.02, 1.0, 0.02]]],
        np.r_[np.full(weights.shape, 0.02 * size), [[0.25, 0.12, 0.25]]],
    )
    planted = ik.solve(clip, targets, reluctance, _ITERATIONS, floor_weight=25)
    back_to_start = (clip.root_positions[0] - planted.root_positions[0]) * HORIZONTAL
    return grounding.out_of_floor(
        planted.replace(root_positions=planted.root_positions + back_to_start)
    )


def _planted(clip: Clip, feet: Sequence[Sequence[int]]) -> np.ndarray:
    """`[feet, steps]`, from 0 for a foot that swings to 1 for one that is planted."""
    size = clip.character.size
    heights, speeds = np.stack([contact.sliding(clip, links) for links in feet], axis=1) / size
    planted = ease(np.interp(heights, _HEIGHTS, (1, 0))) * ease(np.interp(speeds, _SPEEDS, (1, 0)))
    # However fast it slides, something on the floor bears the weight.
    is_down = heights < _HEIGHTS[0]
    stillest = np.where(is_down, speeds, np.inf).min(axis=0)
    return np.where(is_down & (speeds <= stillest), 1.0, planted)


def _find_sole(anatomy: Anatomy, foot: int) -> _Sole:
    character, rest = anatomy.character, anatomy.links
    links = np.flatnonzero(anatomy.below[foot])
    outlines = [contact.outline(character, link) for link in links]
    owners = np.repeat(links, [len(radii) for _, radii in outlines])
    centres, radii = map(np.concatenate, zip(*outlines))
    places = rest.positions[owners] + quat.rotate(rest.rotations[owners], centres)
    bottoms = places[:, 1] - radii
    low = np.flatnonzero(bottoms < bottoms.min() + _SOLE_BAND * character.size)
    scaled = places[low] / np.maximum(np.ptp(places[low], axis=0), 1e-6)
    when_flat = low[(scaled @ _DIAGONALS.T).argmax(axis=0)]
    when_tilted = (places @ quat.normalize(_TILTED).T + radii[:, None]).argmax(axis=0)
    corners = np.unique(np.r_[when_flat, when_tilted])
    into_foot = quat.conjugate(rest.rotations[foot])
    local = quat.rotate(into_foot, places[corners] - anatomy.joints[foot])
    return _Sole(foot, local, radii[corners], quat.rotate(into_foot, quat.Y))


def _sole_targets(
    clip: Clip, sole: _Sole, planted: np.ndarray, heights: np.ndarray
) -> list[ik.Target]:
    """A height for each corner, and a grip on the floor for those that touch it."""
    size = clip.character.size
    at_frames = np.maximum(np.r_[planted[:1], planted], np.r_[planted, planted[-1:]])
    at_frames = np.maximum(at_frames, smoothed(at_frames, frames_in(clip, _RAMP_SECONDS)))
    rotations = kinematics.world_rotation_of(clip.character, clip.rotations, sole.link)
    tilts = quat.to_rotation_vector(quat.shortest_arc(quat.rotate(rotations, sole.up), quat.Y))
    flatten = at_frames * ease(np.interp(np.linalg.norm(tilts, axis=1), _TILTS, (1, 0)))
    rotations = quat.multiply(quat.from_rotation_vector(flatten[:, None] * tilts), rotations)

    corners = quat.rotate(rotations[:, None], sole.centres)
    lifts = corners[..., 1] - sole.radii
    lifts -= lifts.min(axis=1, keepdims=True)
    wanted = (lifts + sole.radii + (heights * (1 - at_frames))[:, None])[..., None] * quat.Y
    lowest = sole.radii + (_CLEARANCE * size * (1 - at_frames))[:, None]
    weight = (3 + 7 * at_frames)[:, None] * quat.Y

    # A ball that rolls moves its centre. The lowest corner holds, and so do those that turn little.
    turns = quat.to_rotation_vector(quat.multiply(rotations[1:], quat.conjugate(rotations[:-1])))
    moves = quat.cross(turns[:, None], sole.radii[:, None] * quat.Y)
    step_lifts = np.maximum(lifts[1:], lifts[:-1]) / size
    ahead = quat.dot(sole.centres, sole.centres)  # a flat foot pivots on its toes
    pivots = (step_lifts - 1e-4 * ahead / (ahead.max() + 1e-12)).argmin(axis=1)
    swings = np.diff(corners, axis=0)
    swings = (swings - swings[np.arange(len(pivots)), pivots][:, None]) * HORIZONTAL
    speeds = np.linalg.norm(swings, axis=2) / np.diff(clip.times)[:, None] / size
    holds = ease(1 - speeds / _PIVOT_SPEED) * ease(1 - step_lifts / contact.LEVEL_WITH) * 0.3
    holds[np.arange(len(pivots)), pivots] = 1
    grips = 2.5 * holds * planted[:, None] ** 2
    return [
        ik.Target(
            sole.link, centre, wanted[:, n], weight, True, lowest[:, n], moves[:, n], grips[:, n]
        )
        for n, centre in enumerate(sole.centres)
    ]
