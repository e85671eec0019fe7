"""Environments spread over workers."""

from __future__ import annotations

import functools
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from tfharness.rollout.envs.making import GymEnv
from tfharness.rollout.envs.results import EXTRAS_KEY, extras_in, join_extras
from tfharness.rollout.envs.wrappers import Moments, moments_of
from tfharness.rollout.vector import Info, VectorEnv, VectorStep
from tfharness.rollout.workers.group import WorkerGroup, shares
from tfharness.spaces import Value
from tfharness.system import nest


class ShardedEnvs(VectorEnv):
    """A `VectorEnv` per worker, joined in a fixed order. Workers hold no policy and no weights.

    With no workers, each environment is a vector of one, in this process.

    Attributes:
        shares: Which of the environments each worker has.
        workers: The workers.
    """

    def __init__(
        self,
        make: Callable[[int], VectorEnv],
        num_envs: int,
        workers: int = 0,
        ray: str | None = None,
    ) -> None:
        self.num_envs = num_envs
        self.shares = (
            shares(num_envs, workers)
            if workers or ray
            else [slice(i, i + 1) for i in range(num_envs)]
        )
        makers = [
            functools.partial(_Share, make, share.stop - share.start) for share in self.shares
        ]
        self.workers = WorkerGroup(makers, workers, ray)
        self.single_observation_space = self.workers.get("single_observation_space")
        self.single_action_space = self.workers.get("single_action_space")

    @property
    def normalizers(self) -> list[list[GymEnv]]:
        """Those of environments in this process, as `SerialEnvs.normalizers`."""
        return [layers for share in self.workers.call("normalizers") for layers in share]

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


def wrapper_statistics(envs: VectorEnv) -> list[Moments]:
    """Returns what the first environment's `NormalizeObservation` layers have learned, if any."""
    if isinstance(envs, ShardedEnvs):
        return envs.workers.call("wrapper_statistics")[0]
    return moments_of(getattr(envs, "normalizers", [[]])[0])


class _Share:
    """One worker's environments."""

    def __init__(self, make: Callable[[int], VectorEnv], num_envs: int) -> None:
        self._envs = make(num_envs)
        self._obs: Value = None
        self._lost_episodes = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._envs, name)

    def reset(self, **arguments: Any) -> tuple[Value, Info]:
        return self._noted(self._envs.reset(**arguments))

    def set_state(self, states: Sequence[Any]) -> tuple[Value, Info]:
        return self._noted(self._envs.set_state(states))

    def step(self, actions: Value) -> VectorStep:
        obs, reward, terminated, truncated, info = self._envs.step(actions)
        info = {"restarting": np.zeros(len(reward), bool), **info}
        if self._lost_episodes:  # this step belongs to none, and new ones start after it
            obs, first = self._envs.reset()
            info.update({key: first[key] for key in first if key in info})
            info["restarting"] = terminated = np.ones(len(reward), bool)
            self._lost_episodes = False
        return self._noted((obs, reward, terminated, truncated, info))

    def take_over(self, last_result: Any) -> None:
        """Called once this has repeated a lost worker's calls, with what the last one gave."""
        has_acted = isinstance(last_result, tuple)
        self._lost_episodes = has_acted and not nest.equal(self._obs, last_result[0])

    def normalizers(self) -> list[list[GymEnv]]:
        return getattr(self._envs, "normalizers", [])

    def wrapper_statistics(self) -> list[Moments]:
        return wrapper_statistics(self._envs)

    def _noted(self, result: Any) -> Any:
        self._obs = result[0]
        return result
