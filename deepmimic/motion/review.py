"""What in a clip would make it hard to imitate."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.anatomy import GRAVITY
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.clip import Clip
from deepmimic.motion.contact import foot_slip
from deepmimic.motion.key_frames import HORIZONTAL, chunks

# Lengths and speeds are in metres, for the humanoid.
_TOLERATED_DEPTH = 0.02
_TOLERATED_SLIP = 0.35
_TOLERATED_SHARE_OF_SPEED = 0.25
_TOLERATED_SEAM_RADIANS = 0.2
_TOLERATED_EXCESS_RADIANS = 0.05
#: A pop is a step of at least this size, and this many times as fast as the steps around it.
_POP_RADIANS = np.radians(35)
_ROOT_POP_RADIANS = np.radians(20)
_POP_METRES = 0.08
_POP_RATIO = 3
#: Slower steps, as between the sparse keys of a hand-made clip, are no pops. In seconds.
_LONGEST_POP = 0.07
#: A flight is at least this many frames, with the whole body this many metres off the floor.
_FLIGHT_FRAMES, _FLIGHT_HEIGHT = 5, 0.04
#: Gravity explains a fall of this share of it, up to the inverse.
_LEAST_GRAVITY = 0.4
_NEIGHBOURS = np.array([-2, -1, 1, 2])


def review(clip: Clip) -> list[str]:
    """What was assumed in reading the clip, and then its flaws."""
    checks = _floor, _slip, _flight, _pops, _seam, _limits
    return [*clip.warnings, *(warning for check in checks for warning in check(clip))]


def _floor(clip: Clip) -> Iterator[str]:
    character = clip.character
    heights = clip.clearances()
    frame, link = np.unravel_index(heights.argmin(), heights.shape)
    lowest = heights[frame, link]
    if lowest < -_TOLERATED_DEPTH * character.size:
        what = "A foot" if link in character.feet else "The body"
        place = f"{character.names[link]}, frame {frame}"
        yield f"{what} is {-100 * lowest:.0f} cm under the floor ({place})."
    elif lowest > 2 * _TOLERATED_DEPTH * character.size:
        yield f"The body never comes within {100 * lowest:.0f} cm of the floor."


def _slip(clip: Clip) -> Iterator[str]:
    slip = foot_slip(clip)
    moves = np.diff(clip.root_positions * HORIZONTAL, axis=0)
    speed = np.linalg.norm(moves, axis=1).sum() / clip.duration
    if slip > max(_TOLERATED_SLIP * clip.character.size, _TOLERATED_SHARE_OF_SPEED * speed):
        yield f"The feet slip on the floor, by {100 * slip:.0f} cm a second."


def _flight(clip: Clip) -> Iterator[str]:
    """In the longest flight, the centre of mass must fall as fast as gravity has it."""
    heights = clip.clearances().min(axis=1)
    is_flying = heights > max(heights.min(), 0) + _FLIGHT_HEIGHT * clip.character.size
    edges = np.flatnonzero(np.diff(np.r_[False, is_flying, False])).reshape(-1, 2)
    first, end = max(edges.tolist(), key=lambda pair: pair[1] - pair[0], default=(0, 0))
    if end - first < _FLIGHT_FRAMES:
        return
    frames = np.unique(np.linspace(first, end - 1, 200).astype(int))
    times = clip.times[frames] - clip.times[first]
    centres = kinematics.mass_average(clip.character, clip.links(frames).positions)[:, 1]
    parabola = np.polyfit(times, centres, 2)
    share = -2 * parabola[0] / GRAVITY
    if _LEAST_GRAVITY < share < 1 / _LEAST_GRAVITY:
        return
    text = (
        f"Gravity can't explain the flight from {clip.times[first]:.2f} s: it falls at "
        f"{share * GRAVITY:.1f} m/s2."
    )
    if share > 0 and np.std(np.polyval(parabola, times) - centres) < 0.1 * np.ptp(centres):
        rate = (end - first - 1) / times[-1]
        text += f" Its {rate:.0f} frames a second are likely {rate / share**0.5:.0f}."
    yield text


def _pops(clip: Clip) -> Iterator[str]:
    if len(clip) < 4:
        return
    before, after = clip.rotations[:-1], clip.rotations[1:]
    turns = np.concatenate(
        [quat.angle_between(before[part], after[part]) for part in chunks(len(before))]
    )
    moves = np.linalg.norm(np.diff(clip.root_positions, axis=0), axis=1, keepdims=True)
    least_turns = np.r_[_ROOT_POP_RADIANS, np.full(turns.shape[1] - 1, _POP_RADIANS)]
    least_move = np.array([_POP_METRES * clip.character.size])
    for steps, least, unit, factor in (
        (turns, least_turns, "degrees", 180 / np.pi),
        (moves, least_move, "cm", 100),
    ):
        pops = _sudden(steps, np.diff(clip.times), least)
        if pops.any():
            step, link = np.unravel_index(np.where(pops, steps, 0).argmax(), steps.shape)
            count = pops.any(axis=1).sum()
            others = f" It is the worst of {count} such frames." if count > 1 else ""
            yield (
                f"{clip.character.names[link]} pops by {factor * steps[step, link]:.0f} {unit} at "
                f"frame {step + 1} ({clip.times[step + 1]:.2f} s).{others}"
            )


def _sudden(steps: np.ndarray, seconds: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Which of the `[steps, n]` sizes of steps stand out from those around them."""
    speeds = steps / seconds[:, None]
    rows, columns = np.nonzero((steps > least) & (seconds[:, None] < _LONGEST_POP))
    around = rows[:, None] + _NEIGHBOURS
    outside = (around < 0) | (around >= len(steps))
    nearby = np.where(outside, 0, speeds[np.where(outside, 0, around), columns[:, None]])
    second, fastest = np.sort(nearby, axis=1)[:, -2:].T
    own = speeds[rows, columns]
    # A glitch of one frame is two steps of about the same size: out, and back.
    usual = np.where(np.abs(fastest - own) < 0.3 * own, second, fastest)
    sudden = np.zeros(steps.shape, bool)
    sudden[rows, columns] = own > _POP_RATIO * usual
    return sudden


def _seam(clip: Clip) -> Iterator[str]:
    if not clip.loop:
        return
    next_start = clip.rotations_at(np.array([clip.duration]))[0]
    jumps = quat.angle_between(clip.rotations[-1], next_start)
    if jumps.max() > _TOLERATED_SEAM_RADIANS:
        name = clip.character.names[jumps.argmax()]
        yield f"{name} jumps by {jumps.max():.2f} rad at the loop's seam."
    gap = abs(clip.root_positions[-1, 1] - clip.root_positions[0, 1])
    if gap > _TOLERATED_DEPTH * clip.character.size:
        yield f"The root has a height gap of {100 * gap:.0f} cm at the loop's seam."


def _limits(clip: Clip) -> Iterator[str]:
    character = clip.character
    angles = character.hinge_angles(clip.rotations)
    excesses = np.abs(angles - np.clip(angles, *character.hinge_limits.T))
    for link, excess in zip(character.hinges, excesses.T):
        if excess.max() > _TOLERATED_EXCESS_RADIANS:
            yield (
                f"{character.names[link]} is {excess.max():.2f} rad past its joint limit (frame "
                f"{excess.argmax()})."
            )
