"""Putting a converted motion on the floor, and giving a walk on the spot its travel back."""

from __future__ import annotations

import numpy as np

from deepmimic.geometry import quaternion as quat
from deepmimic.motion import contact
from deepmimic.motion.clip import Clip
from deepmimic.motion.series import frames_in, running, smoothed

# Lengths and speeds are in metres, for the humanoid.
#: A body that stays below the first height is hovering. Above the second it stands on something.
_HOVER = 0.03, 0.06
#: A rise to less than the first height is noise, and one to more than the second is a hop.
_HOP = 0.01, 0.018
#: Half the time for which a body can hang low in the air, and half the time of a small hop.
_HOVER_SECONDS = 0.5
_HOP_SECONDS = 0.15
_SMOOTHING_SECONDS = 0.05
_SLOWEST_WALK = 0.15


def on_floor(clip: Clip, source_heights: np.ndarray | None = None) -> Clip:
    """Moves the body up or down, frame by frame, so that it neither sinks nor hovers.

    Hops, jumps and the flight of a run stay.

    Args:
        clip: The motion.
        source_heights: `[frames]`, how far off the floor the feet that it was copied from are.
            Feet of another shape then don't lift the body where those were on the floor.

    Returns:
        The moved clip.
    """
    lowest = clip.clearances().min(axis=1)
    flight = _flight(clip, lowest)
    if source_heights is not None:
        flight = np.minimum(flight, _flight(clip, source_heights))
    lift = smoothed(flight - lowest, frames_in(clip, _SMOOTHING_SECONDS))
    return out_of_floor(clip.replace(root_positions=clip.root_positions + lift[:, None] * quat.Y))


def out_of_floor(clip: Clip) -> Clip:
    """Lifts each frame that sinks into the floor."""
    depth = np.maximum(-clip.clearances().min(axis=1), 0)
    return clip.replace(root_positions=clip.root_positions + depth[:, None] * quat.Y)


def with_travel(clip: Clip) -> Clip | None:
    """If the clip walks on the spot, the one that travels so that its feet stay put; else None."""
    character = clip.character
    if len(clip) < 3:
        return None
    parts = [part for _, part in contact.contacts(clip, character.feet.tolist())]
    feet = contact.Contacts(*map(np.concatenate, zip(*parts)))
    grounded = feet.heights.min(axis=1) < contact.TOUCHING * character.size
    if grounded.sum() < 2:
        return None

    # Seen from the body, the floor under a walk on the spot moves like a treadmill's belt.
    facing = quat.about(quat.Y, quat.heading(clip.rotations[:-1, 0]))
    lowest = feet.velocities[np.arange(len(facing)), feet.heights.argmin(axis=1)]
    belt = np.median(quat.rotate(quat.conjugate(facing), lowest)[grounded], axis=0)
    moves = quat.rotate(quat.conjugate(facing), np.diff(clip.root_positions, axis=0))
    own_speed = np.linalg.norm(moves.sum(axis=0)[[0, 2]]) / clip.duration
    if np.linalg.norm(belt) < max(_SLOWEST_WALK * character.size, 2 * own_speed):
        return None

    stance, _ = feet.nearest_to(quat.rotate(facing, belt), contact.LEVEL_WITH * character.size)
    times = clip.times[:-1]
    reach = frames_in(clip, _SMOOTHING_SECONDS)
    # In the air the body keeps the speed that it had on the floor.
    velocity = np.column_stack(
        [smoothed(np.interp(times, times[grounded], -part), reach) for part in stance[grounded].T]
    )
    travel = np.cumsum(velocity * np.diff(clip.times)[:, None], axis=0)
    return clip.replace(root_positions=clip.root_positions + np.r_[np.zeros((1, 3)), travel])


def _flight(clip: Clip, heights: np.ndarray) -> np.ndarray:
    """The part of the heights of a body's lowest point that is no drift and no noise."""
    heights = (heights - np.percentile(heights, 15)) / clip.character.size
    reach = frames_in(clip, _HOVER_SECONDS)
    drift = running(np.maximum, running(np.minimum, heights, reach), reach)
    flight = heights - drift * np.interp(drift, _HOVER, (1, 0))
    peaks = running(np.maximum, flight, frames_in(clip, _HOP_SECONDS))
    return flight * np.interp(peaks, _HOP, (0, 1)) * clip.character.size
