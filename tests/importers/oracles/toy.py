"""A small environment of any spaces, which records what a library sends to it.

The scripts beside this file run in each library's own Python, and need nothing of ours.
"""

import collections
import json
from pathlib import Path

import numpy as np

try:
    import gymnasium as gym
except ImportError:
    import gym

NEW_API = gym.__name__ == "gymnasium"
EPISODE_STEPS = 12


def box(low, high, dtype=np.float32):
    return gym.spaces.Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)


SPACES = {
    "box": lambda: box([-9, -9, 2], [9, 9, 3]),
    "lopsided": lambda: box([-1, 0], [3, 0.5]),
    "symmetric": lambda: box([-2, -2], [2, 2]),
    "choice": lambda: gym.spaces.Discrete(4),
    "choices": lambda: gym.spaces.MultiDiscrete([3, 2]),
    "bits": lambda: gym.spaces.MultiBinary(3),
    "matrix": lambda: box(np.full((2, 3), -2), np.full((2, 3), 2)),
    "image": lambda: box(np.zeros((36, 36, 1)), np.full((36, 36, 1), 255), np.uint8),
    "dict": lambda: gym.spaces.Dict({"price": SPACES["box"](), "day": SPACES["choice"]()}),
    "ordered": lambda: gym.spaces.Dict(
        collections.OrderedDict(price=SPACES["box"](), day=SPACES["choice"]())
    ),
    "tuple": lambda: gym.spaces.Tuple([SPACES["choice"](), SPACES["lopsided"]()]),
}


class Toy(gym.Env):
    """`spaces` names the observation's and the action's, as in "box lopsided"."""

    episodes = []  # noqa: RUF012  Libraries copy and wrap environments, so all share one record.

    def __init__(self, spaces):
        self.observation_space, self.action_space = (SPACES[name]() for name in spaces.split())
        self.rng = np.random.RandomState(0)

    def reset(self, **options):
        self.steps = []
        self.obs = self.draw(self.observation_space)
        return (self.obs, {}) if NEW_API else self.obs

    def step(self, action):
        reward = round(self.rng.normal(), 2)
        self.steps.append({"obs": plain(self.obs), "action": plain(action), "reward": reward})
        self.obs = self.draw(self.observation_space)
        done = len(self.steps) == EPISODE_STEPS
        if done:
            Toy.episodes.append(self.steps)
        return (self.obs, reward, done, False, {}) if NEW_API else (self.obs, reward, done, {})

    def draw(self, space):
        if isinstance(space, gym.spaces.Dict):
            return collections.OrderedDict((k, self.draw(v)) for k, v in space.spaces.items())
        if isinstance(space, gym.spaces.Box):
            eighths = np.round(self.rng.uniform(space.low, space.high) * 8) / 8
            return eighths.astype(space.dtype)
        if isinstance(space, gym.spaces.MultiBinary):
            return self.rng.randint(2, size=space.n).astype(space.dtype)
        return self.rng.randint(space.n if isinstance(space, gym.spaces.Discrete) else space.nvec)


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return [plain(item) for item in value]
    return np.asarray(value).tolist()


def shaken(array, rng):
    """Random weights, since new ones have zero biases and outputs too small to tell apart."""
    array = np.asarray(array)
    if array.dtype != np.float32 or not array.ndim:
        return array
    is_kernel = array.ndim > 1 and array.shape[0] > 1
    spread = 1.2 / np.sqrt(array[..., 0].size) if is_kernel else 0.05
    return ((0 if is_kernel else array) + spread * rng.normal(size=array.shape)).astype(np.float32)


def write_case(folder, spaces, source=".", **options):
    """Store the last two episodes, and the `options` that importing `source` needs."""
    case = {"spaces": spaces, "source": source, "options": options, "episodes": Toy.episodes[-2:]}
    assert len(case["episodes"]) == 2
    Path(folder, "expected.json").write_text(json.dumps(case, separators=(",", ":")))
    Toy.episodes.clear()
