"""A way to give PPO's actor a head start, from the run's own rollouts."""

from __future__ import annotations

import abc
from typing import Any, Mapping

from tfharness.policies.stochastic import StochasticPolicy
from tfharness.rollout.record import Rollout


class Tutor(abc.ABC):
    """Trains PPO's actor for the first steps, while PPO acts and trains the critic.

    Attributes:
        steps: How many of the run's steps the tutor has. Then PPO takes over.
    """

    steps: int

    @abc.abstractmethod
    def teach(self, policy: StochasticPolicy, rollout: Rollout, step: int) -> Mapping[str, float]:
        """Changes the actor's weights, once in each iteration.

        Args:
            policy: The agent's policy. Change it with `set_weights`.
            rollout: The steps that it has just taken.
            step: How many steps the agent had taken when the rollout began.

        Returns:
            Numbers to add to the iteration's metrics.
        """

    def get_state(self) -> Any:
        """Returns what an exact resume needs, as values that a checkpoint can hold."""
        return None

    def set_state(self, state: Any) -> None:  # noqa: B027
        """Takes back what `get_state` gave, unless that was None."""

    def close(self) -> None:  # noqa: B027
        """Called when the agent closes."""
