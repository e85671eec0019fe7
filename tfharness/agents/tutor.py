"""A way to give PPO's actor a head start, from the run's own rollouts."""

from __future__ import annotations

import abc
from typing import Any, Mapping

import numpy as np

from tfharness.policies.stochastic import StochasticPolicy


class Tutor(abc.ABC):
    """Trains the actor in PPO's place for the first `steps`. PPO acts, and trains the critic."""

    steps: int

    @abc.abstractmethod
    def teach(
        self, policy: StochasticPolicy, rollout: Mapping[str, np.ndarray], step: int
    ) -> Mapping[str, float]:
        """Change the actor's weights, and return metrics. `step` is where the rollout began.

        Its arrays are `[time, environments, ...]`: the policy's `inputs` and `state`, the
        `continuous` and `choices` that it drew, `reward`, `terminated` and `truncated`.
        """

    def get_state(self) -> Any:
        """What an exact resume needs, in values that a checkpoint can hold."""
        return None

    def set_state(self, state: Any) -> None:  # noqa: B027
        """Take back what `get_state` gave, unless that was None."""

    def close(self) -> None:  # noqa: B027
        """Called when the agent closes."""
