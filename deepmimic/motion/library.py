"""The motions that a task imitates."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from deepmimic.motion.clip import Clip
from deepmimic.motion.key_frames import KeyFrames


class Motion(NamedTuple):
    """A clip, and how it is to be imitated.

    Attributes:
        clip: What to follow.
        fall_links: The links whose touching the floor is a fall.
        syncs_heading: Whether each new cycle turns the reference to the character's heading.
        weight: How often it is drawn, against the others.
    """

    clip: Clip
    fall_links: Sequence[int] = ()
    syncs_heading: bool = False
    weight: float = 1.0


class MotionLibrary(KeyFrames):
    """Motions of one character, to draw from and to sample.

    Attributes:
        character: Whose they are.
        is_fall_link: `[clips, links]`.
        syncs_heading: `[clips]`.
    """

    def __init__(self, motions: Sequence[Motion]) -> None:
        super().__init__([motion.clip.track for motion in motions])
        self.character = motions[0].clip.character
        links = np.arange(self.character.link_count)
        self.is_fall_link = np.array([np.isin(links, motion.fall_links) for motion in motions])
        self.syncs_heading = np.array([motion.syncs_heading for motion in motions], bool)
        self._weights_so_far = np.cumsum([motion.weight for motion in motions])

    def draw(self, uniform: float) -> int:
        """The index of a clip, by their weights, from a random number in [0, 1)."""
        weights = self._weights_so_far
        return int(np.searchsorted(weights, uniform * weights[-1], "right"))
