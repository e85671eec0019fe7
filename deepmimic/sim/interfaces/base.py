"""What every interface provides."""

from __future__ import annotations

import abc
from typing import ClassVar

import numpy as np

from deepmimic.character.kinematics import Body
from deepmimic.motion.key_frames import Moments
from deepmimic.motion.library import MotionLibrary


class Interface(abc.ABC):
    """Turns bodies into observations, and actions into motor targets.

    Attributes:
        name: What `Rules.interface` and checkpoints call it.
        from_pybullet: Whether it is one of pybullet's, whose policies expect its contacts.
        observation_size: How many numbers a policy sees.
        action_low: `[actions]`. An action below this is clipped.
        action_high: `[actions]`. An action above this is clipped.
    """

    name: ClassVar[str]
    from_pybullet: ClassVar[bool] = False
    observation_size: int
    action_low: np.ndarray
    action_high: np.ndarray

    def __init__(self, motions: MotionLibrary, step_seconds: float) -> None:
        self.motions = motions
        self.character = motions.character
        self.step_seconds = step_seconds

    @abc.abstractmethod
    def observe(self, actual: Body, reference: Body, at: Moments) -> np.ndarray:
        """`[characters, observation_size]`."""

    @abc.abstractmethod
    def targets(self, actions: np.ndarray, at: Moments) -> np.ndarray:
        """`[characters, motors, 4]` positions to drive to; see `Character.motor_positions`."""


def side_by_side(*parts: np.ndarray) -> np.ndarray:
    """One row for each character, from arrays of any shape that have a row for each."""
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
