"""When an episode ends: by a fall, by straying from the clip, or because its time is up."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.kinematics import Links, Pose
from deepmimic.geometry import quaternion as quat
from deepmimic.sim.clips import ClipSet, Moments
from deepmimic.sim.rules import Rules

#: Metres above the floor at which `near_fall_cost` begins. A standing humanoid's shins are at 0.05.
_SAFE_CLEARANCE = 0.04


class Endings:
    """The rules that end an episode.

    Attributes:
        fall_links: For each clip, the links whose touching the floor is a fall.
    """

    def __init__(
        self,
        clips: ClipSet,
        fall_links: Sequence[Sequence[int]],
        rules: Rules,
        step_seconds: float,
    ) -> None:
        self._clips = clips
        self._rules = rules
        self._step_seconds = step_seconds
        self.fall_links = [frozenset(links) for links in fall_links]
        everything = np.arange(clips.character.link_count)
        self._is_fall_link = np.array([np.isin(everything, links) for links in fall_links])

    def horizons(self, began: Moments) -> np.ndarray:
        """How many steps each episode lasts if nothing goes wrong."""
        left = self._clips.durations[began.clips] - began.times
        left[self._clips.loops[began.clips]] = np.inf
        seconds = np.minimum(self._rules.max_seconds, left)
        return np.maximum(np.ceil(seconds / self._step_seconds - 1e-6), 1)

    def strayed(self, actual: Pose, reference: Pose, reward: np.ndarray) -> np.ndarray:
        """Which characters are too far from their references to go on."""
        angle = quat.angle_between(actual.rotations[:, 0], reference.rotations[:, 0])
        height = np.abs(actual.root_position[:, 1] - reference.root_position[:, 1])
        return (
            (angle > self._rules.max_root_angle)
            | (height > self._rules.max_height_error)
            | (reward < self._rules.min_reward)
        )

    def nearness_to_a_fall(self, actual: Links, clips: np.ndarray) -> np.ndarray:
        """1 where a link that mustn't touch the floor does so, and 0 where all are well clear."""
        character = self._clips.character
        clearances = kinematics.clearances(character, actual)
        lowest = np.where(self._is_fall_link[clips], clearances, np.inf).min(axis=1)
        return np.square(np.clip(1 - lowest / (_SAFE_CLEARANCE * character.size), 0, 1))
