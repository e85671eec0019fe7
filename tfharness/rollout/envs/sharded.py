"""Environments spread over workers."""

from __future__ import annotations

import functools
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from tfharness.rollout.envs.results import EXTRAS_KEY, extras_in, join_extras
from tfharness.rollout.vector import Info, VectorEnv, VectorStep
from tfharness.rollout.workers.group import WorkerGroup, shares
from tfharness.spaces import Value
from tfharness.system import nest


class ShardedEnvs(VectorEnv):
    """A `VectorEnv` per worker, joined in a fixed order. Workers hold no policy and no weights.

    Attributes:
        shares: Which of the environments each worker has.
        workers: The workers.
    """

    def __init__(
        self, make: Callable[[int], VectorEnv], num_envs: int, workers: int, ray: str | None = None
    ) -> None:
        self.num_envs = num_envs
        self.shares = shares(num_envs, workers)
        makers = [functools.partial(make, share.stop - share.start) for share in self.shares]
        self.workers = WorkerGroup(makers, workers, ray)
        self.single_observation_space = self.workers.get("single_observation_space")
        self.single_action_space = self.workers.get("single_action_space")

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Value, Info]:
        """Starts a new episode in every environment."""
        whole: Mapping[str, Any] = {"seed": seed, "options": options}
        given = {key: value for key, value in whole.items() if value is not None}
        calls = [((), nest.take(given, share)) for share in self.shares]
        return nest.concatenate(self.workers.call("reset", calls))

    def step(self, actions: Value) -> VectorStep:
        """Steps every environment, and restarts those whose episodes end."""
        calls: list[Any] = [((nest.take(actions, share),), {}) for share in self.shares]
        steps = self.workers.call("step", calls)
        extras = join_extras([extras_in(step[-1]) for step in steps], np.concatenate)
        joined = nest.concatenate([(*step[:-1], {**step[-1], EXTRAS_KEY: {}}) for step in steps])
        joined[-1][EXTRAS_KEY] = extras
        return joined

    def get_state(self) -> list[Any]:
        """Returns each environment's state."""
        return [state for states in self.workers.call("get_state") for state in states]

    def set_state(self, states: Sequence[Any]) -> tuple[Value, Info]:
        """Restores each environment, or restarts it if that fails."""
        calls: list[Any] = [((states[share],), {}) for share in self.shares]
        return nest.concatenate(self.workers.call("set_state", calls))

    def close(self) -> None:
        """Closes every environment."""
        self.workers.close()
