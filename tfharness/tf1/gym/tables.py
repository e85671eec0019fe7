"""Two small tasks that gym has dropped."""

from __future__ import annotations

from unittest import mock

import gym
from gym.envs.toy_text import taxi


class TaxiEnv(taxi.TaxiEnv):
    """`Taxi-v2`, whose map lacks one piece of wall that v3 has."""

    def __init__(self) -> None:
        with mock.patch.object(taxi, "MAP", [*taxi.MAP[:2], taxi.MAP[3], *taxi.MAP[3:]]):
            super().__init__()


class NChainEnv(gym.Env):
    """A chain of `n` states. Action 0 goes on, to `large` at the end; 1 goes back for `small`."""

    def __init__(self, n: int = 5, slip: float = 0.2, small: float = 2, large: float = 10) -> None:
        self.n, self.slip, self.small, self.large = n, slip, small, large
        self.action_space = gym.spaces.Discrete(2)
        self.observation_space = gym.spaces.Discrete(n)
        self.state = 0

    def reset(self) -> int:
        """Go to the start."""
        self.state = 0
        return self.state

    def step(self, action: int) -> tuple:
        """Take the action or, with probability `slip`, the other one."""
        if bool(action) != (self.np_random.rand() < self.slip):
            return self.reset(), self.small, False, {}
        reward = self.large if self.state == self.n - 1 else 0
        self.state = min(self.state + 1, self.n - 1)
        return self.state, reward, False, {}
