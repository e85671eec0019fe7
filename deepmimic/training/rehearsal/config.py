"""The settings of a rehearsal, free of TensorFlow."""

from __future__ import annotations

import dataclasses

from tfharness.errors import check_integer, check_number, check_positive
from tfharness.toolkit import MAX_LAYER_SIZE

#: A checkpoint records which version of the rehearsal its run uses.
VERSION = 2
MAX_HORIZON = 100


@dataclasses.dataclass(frozen=True)
class RehearsalConfig:
    """The settings of a rehearsal, which `deepmimic train --set` changes.

    Attributes:
        rehearsal_steps: PPO takes over the actor after this many steps. With 0 there is no
            rehearsal.
        rehearsal_horizon: How many steps ahead the actor is played in the model. A loss of balance
            takes about a second to show, and an actor that sees less than that lets it happen.
        rehearsal_rate: The actor's learning rate at first. It falls as the run goes on.
        rehearsal_units: The width of the model's two layers.
        rehearsal_action_cost: The cost of the actions' squares. Without it the actor finds violent
            actions that work only in the model.
        rehearsal_jerk_cost: The cost of the squares of their changes from step to step.
        rehearsal_fall_cost: The cost of risking the episode: a knee may touch the floor with
            little error elsewhere.
        rehearsal_end_weight: How many steps the last one of a clip that doesn't loop counts as.
            Nothing follows it, so at 1 the character may end off balance. Try 30 for a clip that
            must end at rest.
        rehearsal_surprise: How much of what the model missed in the real steps is added to the
            imagined ones. With 0 every imagined landing is a gentle one.
        rehearsal_blur: The noise on the state that the actor sees in the model, in standard
            deviations of each feature. It keeps the actor from relying on the model's fine detail.
    """

    rehearsal_steps: int = 300_000
    rehearsal_horizon: int = 32
    rehearsal_rate: float = 2e-3
    rehearsal_units: int = 256
    rehearsal_action_cost: float = 0.01
    rehearsal_jerk_cost: float = 0.04
    rehearsal_fall_cost: float = 0.5
    rehearsal_end_weight: float = 1.0
    rehearsal_surprise: float = 1.0
    rehearsal_blur: float = 0.1

    def __post_init__(self) -> None:
        check_integer("rehearsal_steps", self.rehearsal_steps)
        check_integer("rehearsal_horizon", self.rehearsal_horizon, 2, MAX_HORIZON)
        check_positive("rehearsal_rate", self.rehearsal_rate)
        check_integer("rehearsal_units", self.rehearsal_units, 1, MAX_LAYER_SIZE)
        check_number("rehearsal_action_cost", self.rehearsal_action_cost, 0)
        check_number("rehearsal_jerk_cost", self.rehearsal_jerk_cost, 0)
        check_number("rehearsal_fall_cost", self.rehearsal_fall_cost, 0)
        check_positive("rehearsal_end_weight", self.rehearsal_end_weight)
        check_number("rehearsal_surprise", self.rehearsal_surprise, 0, 1)
        check_number("rehearsal_blur", self.rehearsal_blur, 0)


NAMES = tuple(field.name for field in dataclasses.fields(RehearsalConfig))
