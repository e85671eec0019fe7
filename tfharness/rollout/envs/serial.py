"""Ordinary environments, stepped one after another in this process."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from tfharness.errors import ConfigError
from tfharness.rollout.envs.checked import CheckedEnv
from tfharness.rollout.envs.making import EnvSource
from tfharness.rollout.vector import Info, VectorEnv, VectorStep
from tfharness.spaces import Value
from tfharness.system import nest
from tfharness.system.seeding import derive_seed


class SerialEnvs(VectorEnv):
    """Ordinary environments, one after another. Every episode gets a seed of its own."""

    def __init__(self, source: EnvSource, num_envs: int) -> None:
        warned: set[str] = set()
        self._envs = [CheckedEnv(source, warned) for _ in range(num_envs)]
        if len({id(env.env) for env in self._envs}) < num_envs:
            raise ConfigError("The function returned one environment twice. Make a new one in it.")
        self.num_envs = num_envs
        self.single_observation_space = self._envs[0].observations
        self.single_action_space = self._envs[0].actions
        self._seeds = list(range(num_envs))

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Value, Info]:
        """Starts a new episode in every environment."""
        self._seeds = self._seeds if seed is None else list(seed)
        return nest.stack([self._restart(index) for index in range(self.num_envs)]), {}

    def step(self, actions: Value) -> VectorStep:
        """Steps every environment, and restarts those whose episodes end."""
        results = [env.step(nest.take(actions, i), True) for i, env in enumerate(self._envs)]
        finals, rewards, terminated, truncated = zip(*results)
        obs = final = nest.stack(finals)
        if any(terminated) or any(truncated):
            obs = nest.stack(
                [self._restart(i) if any(end) else o for i, (o, _, *end) in enumerate(results)]
            )
        return (
            obs,
            np.array(rewards),
            np.array(terminated),
            np.array(truncated),
            {"final_obs": final},
        )

    def get_state(self) -> list[Any]:
        """Returns each environment's state."""
        return [
            {"seed": seed, "env": env.get_state()} for seed, env in zip(self._seeds, self._envs)
        ]

    def set_state(self, states: Sequence[Any]) -> tuple[Value, Info]:
        """Restores each environment, or restarts it if that fails."""
        self._seeds = [state["seed"] for state in states]
        restarted = [not env.set_state(state["env"]) for env, state in zip(self._envs, states)]
        obs = [self._restart(i) if restarted[i] else env.obs for i, env in enumerate(self._envs)]
        return nest.stack(obs), {"restarted": np.array(restarted)}

    def close(self) -> None:
        """Closes every environment."""
        while self._envs:
            self._envs.pop().close()

    def _restart(self, index: int) -> Any:
        self._seeds[index] = derive_seed(self._seeds[index], "next episode")
        return self._envs[index].reset(self._seeds[index])
