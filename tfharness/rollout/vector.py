"""The contract of many environments that are stepped as one."""

from __future__ import annotations

import abc
import dataclasses
from typing import Any, Callable, Dict, Sequence, Tuple, TypeVar

import numpy as np

from tfharness.spaces import SpaceLike, Value

Info = Dict[str, Any]
#: Observations, rewards, terminated, truncated and info.
VectorStep = Tuple[Value, np.ndarray, np.ndarray, np.ndarray, Info]
_VectorEnv = TypeVar("_VectorEnv", bound="VectorEnv")


class VectorEnv(abc.ABC):
    """Environments that restart themselves in the step that ends an episode.

    That step's observation is the new episode's first, and `info["final_obs"]` holds every
    environment's observation from before the restart. Each value of `info` has a row per
    environment. What one environment does mustn't depend on which others it is batched with.

    `info` may also have `action_mask`, the legal choices for the observations that are returned,
    and `final_action_mask`, those for `final_obs`. Other numbers in it are reported for the
    environments whose episodes end. `info["extras"]`, a dict of arrays, is recorded with every
    step, as `Rollout.extras`. The arrays that are returned may be refilled at each step.

    Attributes:
        num_envs: How many environments there are.
        single_observation_space: The observation space of one of them.
        single_action_space: The action space of one of them.
    """

    num_envs: int
    single_observation_space: SpaceLike
    single_action_space: SpaceLike

    @abc.abstractmethod
    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Value, Info]:
        """Starts a new episode in every environment.

        Args:
            seed: A list with one seed per environment, or None.
            options: Whatever the subclass takes. Each value has a row per environment.

        Returns:
            The observations, `[num_envs, ...]`, and the info.
        """

    @abc.abstractmethod
    def step(self, actions: Value) -> VectorStep:
        """Takes one step in every environment, given actions of shape `[num_envs, ...]`.

        Returns:
            The observations; the rewards, `terminated` and `truncated`, each `[num_envs]`; and
            the info.
        """

    @abc.abstractmethod
    def get_state(self) -> list[Any]:
        """Returns one state per environment, of values that a checkpoint can hold."""

    @abc.abstractmethod
    def set_state(self, states: Sequence[Any]) -> tuple[Value, Info]:
        """Goes back to what `get_state` gave.

        Returns:
            The observations and the info, as `reset` does. `info["restarted"]` marks the
            environments that had to begin a new episode.
        """

    @abc.abstractmethod
    def close(self) -> None:
        """Frees whatever the environments hold."""

    def __enter__(self: _VectorEnv) -> _VectorEnv:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


@dataclasses.dataclass(frozen=True)
class Batched:
    """Marks a function that makes many environments at once, to pass as an agent's `env`.

    Attributes:
        make: Given a number of environments, returns a `VectorEnv` of that many, or one of
            gymnasium's vector environments.
    """

    make: Callable[..., Any]
