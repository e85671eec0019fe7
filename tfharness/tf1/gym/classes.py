"""Base classes and wrappers that gym has dropped."""

from __future__ import annotations

from typing import Any, Sequence

import gym
import numpy as np
from gym.envs.toy_text.utils import categorical_sample

__all__ = ["DiscreteEnv", "FlattenDictWrapper", "GoalEnv", "categorical_sample"]


class DiscreteEnv(gym.Env):
    """An environment that is a table.

    Args:
        nS: the number of states.
        nA: the number of actions.
        P: `P[state][action]` lists each outcome as `(probability, state, reward, done)`.
        isd: the probability of starting in each state.
    """

    def __init__(self, nS: int, nA: int, P: Any, isd: Sequence[float]) -> None:
        self.nS, self.nA, self.P, self.isd = nS, nA, P, isd
        self.action_space = gym.spaces.Discrete(nA)
        self.observation_space = gym.spaces.Discrete(nS)
        DiscreteEnv.reset(self)

    def reset(self) -> int:
        """Draw a first state."""
        self.lastaction: int | None = None
        self.s = categorical_sample(self.isd, self.np_random)
        return self.s

    def step(self, a: int) -> tuple[int, float, bool, dict[str, float]]:
        """Draw an outcome of the action."""
        outcomes = self.P[self.s][a]
        drawn = categorical_sample([outcome[0] for outcome in outcomes], self.np_random)
        probability, self.s, reward, done = outcomes[drawn]
        self.lastaction = a
        return self.s, reward, done, {"prob": probability}


class GoalEnv(gym.Env):
    """An environment whose observation holds `observation`, `achieved_goal` and `desired_goal`."""

    def reset(self) -> None:
        """Check the observation space."""
        parts = getattr(self.observation_space, "spaces", {})
        for key in ("observation", "achieved_goal", "desired_goal"):
            if key not in parts:
                raise gym.error.Error(f"The observation space of a GoalEnv needs the key {key!r}.")

    def compute_reward(self, achieved_goal: object, desired_goal: object, info: object) -> float:
        """Give the reward for any pair of goals."""
        raise NotImplementedError


class FlattenDictWrapper(gym.ObservationWrapper):
    """Joins the parts of an observation that `dict_keys` name into one vector."""

    def __init__(self, env: gym.Env, dict_keys: Sequence[str]) -> None:
        super().__init__(env)
        self.dict_keys = dict_keys
        size = sum(int(np.prod(env.observation_space[key].shape)) for key in dict_keys)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)

    def observation(self, observation: Any) -> np.ndarray:
        """Join the parts."""
        return np.concatenate([np.ravel(observation[key]) for key in self.dict_keys])
