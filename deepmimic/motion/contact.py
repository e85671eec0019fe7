"""Which points of a body are on the floor, and how they slide on it."""

from __future__ import annotations

import functools
import itertools
from typing import Iterator, NamedTuple, Sequence

import numpy as np

from deepmimic.character.model import Character
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.clip import Clip
from deepmimic.motion.key_frames import HORIZONTAL, chunks

#: Metres, for the humanoid. A point that is lower than this counts as on the floor.
TOUCHING = 0.025
#: A point that is within this of the lowest one may be bearing the weight in its place.
LEVEL_WITH = 0.012
_DIRECTIONS = np.array(list(itertools.product((-1.0, 0.0, 1.0), repeat=3)))


class Contacts(NamedTuple):
    """Points of a body's outline, from each frame to the next.

    Attributes:
        heights: `[steps, points]` metres above the floor: the greater of the two frames'.
        velocities: `[steps, points, 3]` metres a second, along the floor.
    """

    heights: np.ndarray
    velocities: np.ndarray

    def nearest_to(self, velocity: np.ndarray, band: float) -> tuple[np.ndarray, np.ndarray]:
        """Of the points within `band` of the lowest, the velocity nearest to this, and its miss."""
        low = self.heights < self.heights.min(axis=1, keepdims=True) + band
        misses = np.linalg.norm(self.velocities - velocity[..., None, :], axis=-1)
        best = np.where(low, misses, np.inf).argmin(axis=1)
        steps = np.arange(len(best))
        return self.velocities[steps, best], misses[steps, best]


@functools.lru_cache(maxsize=1024)
def outline(character: Character, link: int) -> tuple[np.ndarray, np.ndarray]:
    """A link as balls: `[n, 3]` centres, from its centre of mass, and `[n]` radii."""
    centres = []
    radii = []
    for shape in character.shapes:
        if shape.link == link:
            points, radius = shape.outline()
            points = points[np.unique((points @ _DIRECTIONS.T).argmax(axis=0))]
            centres.append(points + shape.position - character.centres[link])
            radii.append(np.full(len(points), radius))
    if not centres:
        return np.zeros((1, 3)), np.zeros(1)
    return np.concatenate(centres), np.concatenate(radii)


def contacts(clip: Clip, links: Sequence[int]) -> Iterator[tuple[slice, Contacts]]:
    """The outline of these links, for one slice of the clip's steps after another."""
    outlines = [outline(clip.character, link) for link in links]
    owners = np.repeat(links, [len(radii) for _, radii in outlines])
    centres, radii = map(np.concatenate, zip(*outlines))
    for steps in chunks(len(clip) - 1):
        frames = slice(steps.start, steps.stop + 1)
        posed = clip.links(frames)
        rotations = posed.rotations[:, owners]
        places = posed.positions[:, owners] + quat.rotate(rotations, centres)
        heights = places[..., 1] - radii
        # A ball that rolls moves its centre, and not the point under it.
        turns = quat.to_rotation_vector(
            quat.multiply(rotations[1:], quat.conjugate(rotations[:-1]))
        )
        moves = np.diff(places, axis=0) - quat.cross(turns, radii[:, None] * quat.Y)
        velocities = moves * HORIZONTAL / np.diff(clip.times[frames])[:, None, None]
        yield steps, Contacts(np.maximum(heights[1:], heights[:-1]), velocities)


def sliding(
    clip: Clip, links: Sequence[int], band: float = LEVEL_WITH
) -> tuple[np.ndarray, np.ndarray]:
    """For each step, how high the lowest of these links is, and how fast it slides.

    That is the stillest point within `band` of the lowest, so a foot may roll or pivot.
    """
    heights, speeds = np.zeros((2, len(clip) - 1))
    for steps, part in contacts(clip, links):
        heights[steps] = part.heights.min(axis=1)
        speeds[steps] = part.nearest_to(np.zeros(3), band * clip.character.size)[1]
    return heights, speeds


def foot_slip(clip: Clip) -> float:
    """How fast the body's stillest point on the floor slides, on average, in metres a second."""
    heights, speeds = sliding(clip, range(clip.character.link_count), TOUCHING)
    # Only well down, since a runner's foot is already moving as it leaves the floor.
    down = heights < max(heights.min(initial=TOUCHING), 0) + LEVEL_WITH * clip.character.size
    if not down.any():
        return 0.0
    return float(np.average(speeds[down], weights=np.diff(clip.times)[down]))
