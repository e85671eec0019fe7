"""Which of a character's links are inside one another at rest."""

from __future__ import annotations

import functools
import itertools

from deepmimic.character.model import Character
from deepmimic.engine.bullet import connect, load_body, pybullet

_GRAZE = 0.003  # metres. Bullet pads every hull by a millimetre.


@functools.lru_cache(maxsize=8)
def overlaps_at_rest(character: Character) -> tuple[tuple[int, int, float], ...]:
    """Each pair of links that overlap with every joint at zero, and how deeply, in metres."""
    solid = sorted({shape.link for shape in character.shapes})
    client = connect()
    try:
        body = load_body(client, character, pybullet.URDF_IGNORE_VISUAL_SHAPES)
        overlaps = []
        for first, second in itertools.combinations(solid, 2):
            points = pybullet.getClosestPoints(body, body, 0, first, second, physicsClientId=client)
            depth = max([-point[8] for point in points], default=0.0)
            if depth > _GRAZE:
                overlaps.append((first, second, depth))
        return tuple(overlaps)
    finally:
        pybullet.disconnect(client)
