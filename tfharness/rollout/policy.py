"""A stateless policy, and the actor that carries its memory through an episode."""

from __future__ import annotations

import abc
from typing import Any, Mapping, NamedTuple

import numpy as np

from tfharness.errors import SpaceError


class Step(NamedTuple):
    action: Any
    state: Any = None  # the memory to pass to the next `act`
    extras: Mapping[str, Any] = {}


class Policy(abc.ABC):
    """Maps an observation and a memory to an action. Subclasses need only `act`."""

    def __init__(self, observation_space: Any = None, action_space: Any = None) -> None:
        self.observation_space, self.action_space = observation_space, action_space

    @abc.abstractmethod
    def act(self, obs: Any, state: Any = None, *, rng: np.random.RandomState | None = None) -> Step:
        """Act once. Without `rng` the action has no noise."""

    def initial_state(self) -> Any:
        """The memory at the start of an episode."""
        return None

    def with_reward(self, state: Any, reward: Any) -> Any:
        """The memory once the last action's reward is known. It is None if nobody said."""
        return state

    def get_weights(self) -> dict[str, np.ndarray]:
        return {}

    def actor(self, rng: np.random.RandomState | None = None) -> Actor:
        return Actor(self, rng)

    def close(self) -> None:  # noqa: B027
        """Free whatever the policy holds."""

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class Actor:
    """One memory over a policy. Call it with each observation, and `reset` it between episodes."""

    def __init__(self, policy: Policy, rng: np.random.RandomState | None = None) -> None:
        self.policy, self.rng = policy, rng
        self.reset()

    def reset(self) -> None:
        self.state = self.policy.initial_state()
        self._has_acted = False

    def __call__(self, obs: Any, reward: Any = None) -> Any:
        """The action for `obs`. `reward` is what the previous action earned."""
        return self.step(obs, reward).action

    def step(self, obs: Any, reward: Any = None) -> Step:
        state = self.policy.with_reward(self.state, reward) if self._has_acted else self.state
        step = self.policy.act(obs, state, rng=self.rng)
        if not isinstance(step, Step):
            raise SpaceError(
                f"{type(self.policy).__name__}.act returned a {type(step).__name__}. "
                "Return tfharness.Step(action) or Step(action, state)."
            )
        self.state, self._has_acted = step.state, True
        return step
