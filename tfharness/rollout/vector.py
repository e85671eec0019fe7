"""Many environments stepped as one, in this process or spread over workers."""

from __future__ import annotations

import abc
import dataclasses
import functools
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from tfharness.errors import ConfigError
from tfharness.rollout.envs.checked import CheckedEnv, EnvSource
from tfharness.rollout.workers.group import WorkerGroup, shares
from tfharness.system import nest
from tfharness.system.seeding import derive_seed


class VectorEnv(abc.ABC):
    """Environments that restart themselves in the step that ends an episode.

    That step's observation is the new episode's first, and `info["final_obs"]` holds every
    environment's observation from before the restart. Each value of `info` has a row per
    environment. What one environment does mustn't depend on which others it is batched with.
    """

    num_envs: int
    single_observation_space: Any
    single_action_space: Any

    @abc.abstractmethod
    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """`seed` is a list with one seed per environment."""

    @abc.abstractmethod
    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Observations, rewards, terminated, truncated and info."""

    @abc.abstractmethod
    def get_state(self) -> list[Any]:
        """One state per environment, of values that a checkpoint can hold."""

    @abc.abstractmethod
    def set_state(self, states: Sequence[Any]) -> tuple[Any, dict[str, Any]]:
        """Like `reset`. `info["restarted"]` marks those that had to begin a new episode."""

    @abc.abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


@dataclasses.dataclass(frozen=True)
class Batched:
    """Marks a function that makes a whole `VectorEnv`, given the number of environments."""

    make: Callable[[int], VectorEnv]


def make_vector_env(
    source: EnvSource | Batched, num_envs: int, workers: int = 0, ray: str | None = None
) -> VectorEnv:
    make = source.make if isinstance(source, Batched) else functools.partial(SerialEnvs, source)
    return ShardedEnvs(make, num_envs, workers, ray) if workers or ray else make(num_envs)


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

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._seeds = self._seeds if seed is None else list(seed)
        return nest.stack([self._restart(index) for index in range(self.num_envs)]), {}

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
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
        return [
            {"seed": seed, "env": env.get_state()} for seed, env in zip(self._seeds, self._envs)
        ]

    def set_state(self, states: Sequence[Any]) -> tuple[Any, dict[str, Any]]:
        self._seeds = [state["seed"] for state in states]
        restarted = [not env.set_state(state["env"]) for env, state in zip(self._envs, states)]
        obs = [self._restart(i) if restarted[i] else env.obs for i, env in enumerate(self._envs)]
        return nest.stack(obs), {"restarted": np.array(restarted)}

    def close(self) -> None:
        while self._envs:
            self._envs.pop().close()

    def _restart(self, index: int) -> Any:
        self._seeds[index] = derive_seed(self._seeds[index], "next episode")
        return self._envs[index].reset(self._seeds[index])


class ShardedEnvs(VectorEnv):
    """A `VectorEnv` per worker, joined in a fixed order. Workers hold no policy and no weights."""

    def __init__(
        self, make: Callable[[int], VectorEnv], num_envs: int, workers: int, ray: str | None = None
    ) -> None:
        self.num_envs = num_envs
        self._shares = shares(num_envs, workers)
        makers = [functools.partial(make, share.stop - share.start) for share in self._shares]
        self.workers = WorkerGroup(makers, workers, ray)
        self.single_observation_space = self.workers.get("single_observation_space")
        self.single_action_space = self.workers.get("single_action_space")

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Each value in `options` has a row per environment."""
        whole: Mapping[str, Any] = {"seed": seed, "options": options}
        given = {key: value for key, value in whole.items() if value is not None}
        calls = [((), nest.take(given, share)) for share in self._shares]
        return nest.concatenate(self.workers.call("reset", calls))

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        calls: list[Any] = [((nest.take(actions, share),), {}) for share in self._shares]
        return nest.concatenate(self.workers.call("step", calls))

    def get_state(self) -> list[Any]:
        return [state for states in self.workers.call("get_state") for state in states]

    def set_state(self, states: Sequence[Any]) -> tuple[Any, dict[str, Any]]:
        calls: list[Any] = [((states[share],), {}) for share in self._shares]
        return nest.concatenate(self.workers.call("set_state", calls))

    def close(self) -> None:
        self.workers.close()
