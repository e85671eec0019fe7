"""Ordinary environments, stepped one after another in this process."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from tfharness.errors import ConfigError
from tfharness.rollout.envs.checked import CheckedEnv
from tfharness.rollout.envs.making import GymEnv
from tfharness.rollout.envs.results import (
    EXTRAS_KEY,
    extras_in,
    join_extras,
    numbers_in,
    one_per_env,
)
from tfharness.rollout.envs.wrappers import Wrappers
from tfharness.rollout.masks import MASK_KEY
from tfharness.rollout.vector import Info, VectorEnv, VectorStep
from tfharness.spaces import Value
from tfharness.system import nest
from tfharness.system.seeding import derive_seed


class SerialEnvs(VectorEnv):
    """Steps `envs` in turn, and gives every episode a seed of its own.

    If they are `borrowed`, closing is left to their owner.
    """

    def __init__(self, envs: Sequence[GymEnv], borrowed: bool = False) -> None:
        warned: set[str] = set()
        self._envs = [CheckedEnv(env, warned) for env in envs]
        if len(set(map(id, envs))) < len(envs):
            raise ConfigError("The function returned one environment twice. Make a new one in it.")
        self.num_envs = len(envs)
        self.single_observation_space = self._envs[0].observations
        self.single_action_space = self._envs[0].actions
        self._seeds = list(range(self.num_envs))
        self._borrowed = borrowed

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Value, Info]:
        """Starts a new episode in every environment."""
        if seed is not None:
            self._seeds = list(seed)
        for index in range(self.num_envs):
            self._restart(index)
        return self._observations(), self._masks(MASK_KEY)

    def step(self, actions: Value) -> VectorStep:
        """Steps every environment, and restarts those whose episodes end."""
        results = [env.step(nest.take(actions, i), True) for i, env in enumerate(self._envs)]
        _, rewards, terminated, truncated = zip(*results)
        obs = self._observations()
        info = {
            "final_obs": obs,
            "final_info": np.empty(self.num_envs, object),
            "raw_reward": np.array([env.raw_reward for env in self._envs]),
            EXTRAS_KEY: join_extras([extras_in(env.info) for env in self._envs])
            if EXTRAS_KEY in self._envs[0].info
            else {},
            **self._masks("final_action_mask"),
        }
        if any(terminated) or any(truncated):
            for index, env in enumerate(self._envs):
                if terminated[index] or truncated[index]:
                    # Only numbers, since the rest may not survive the trip from a worker.
                    info["final_info"][index] = numbers_in(env.info)
                    self._restart(index)
            obs = self._observations()
        info.update(self._masks(MASK_KEY))
        return obs, np.array(rewards), np.array(terminated), np.array(truncated), info

    def get_state(self) -> list[Any]:
        """Returns each environment's state."""
        return [
            {"seed": seed, "env": env.get_state()} for seed, env in zip(self._seeds, self._envs)
        ]

    def set_state(self, states: Sequence[Any]) -> tuple[Value, Info]:
        """Restores each environment, or restarts it if that fails."""
        self._seeds = [state["seed"] for state in states]
        restarted = [
            "env" not in state or not env.set_state(state["env"])
            for env, state in zip(self._envs, states)
        ]
        for index in np.flatnonzero(restarted).tolist():
            self._restart(index)
        return self._observations(), {"restarted": np.array(restarted), **self._masks(MASK_KEY)}

    @property
    def normalizers(self) -> list[list[GymEnv]]:
        """Each environment's `NormalizeObservation` layers that are still learning."""
        return [env.wrappers.learning_normalizers for env in self._envs]

    def holds(self, env: GymEnv) -> bool:
        """Returns whether `env` is one of these environments, or a wrapper around one."""
        core = Wrappers(env).layers[-1]
        return any(core is own.wrappers.layers[-1] for own in self._envs)

    def close(self) -> None:
        """Closes every environment, unless they are borrowed."""
        while self._envs and not self._borrowed:
            self._envs.pop().close()

    def _restart(self, index: int) -> None:
        self._seeds[index] = derive_seed(self._seeds[index], "next episode")
        self._envs[index].reset(self._seeds[index])

    def _observations(self) -> Value:
        return nest.stack([env.obs for env in self._envs])

    def _masks(self, key: str) -> Info:
        if not self._envs[0].has_choices:
            return {}
        return {key: one_per_env([env.mask for env in self._envs])}
