"""A small environment of any spaces, which records what a library sends to it.

The scripts beside this file run in each library's own Python, and need nothing of ours.
"""

import collections
import json
import shutil
from pathlib import Path

import numpy as np

try:
    import gymnasium as gym
except ImportError:
    import gym

NEW_API = gym.__name__ == "gymnasium"
EPISODE_STEPS = 12


def make_space(spec):
    """A space from its name in `SPACES`, or from what `random_space` gives."""
    if isinstance(spec, str):
        return SPACES[spec]()
    kind, *rest = spec
    if kind == "dict":
        return gym.spaces.Dict(collections.OrderedDict((k, make_space(v)) for k, v in rest))
    if kind == "tuple":
        return gym.spaces.Tuple(list(map(make_space, rest)))
    return box(*rest) if kind == "box" else getattr(gym.spaces, kind)(*rest)


def random_space(rng, kinds, depth=0):
    """A space of one of these kinds, as plain data. A Box's features have any scale."""
    kind = str(rng.choice(kinds))
    if kind in ("dict", "tuple"):
        inner = [k for k in kinds if depth == 0 or k not in ("dict", "tuple")]
        parts = [random_space(rng, inner, depth + 1) for _ in range(rng.randint(2, 4))]
        if rng.rand() < 0.3:
            parts = parts[:1] * len(parts)  # which no shape tells apart
        keys = rng.permutation(["steer", "gas", "brake"]).tolist()
        return [kind, *(map(list, zip(keys, parts)) if kind == "dict" else parts)]
    if kind in ("Discrete", "MultiBinary"):
        return [kind, int(rng.randint(2, 6))]
    if kind == "MultiDiscrete":
        return [kind, rng.randint(2, 5, rng.randint(1, 4)).tolist()]
    shape = {"ram": (128,), "matrix": (2, 3), "image": (36, 36, 1)}.get(kind, (rng.randint(1, 5),))
    if kind in ("integers", "image"):
        low = 0 if kind == "image" else rng.randint(-3, 2)
        high, dtype = (255, "uint8") if kind == "image" else (low + rng.randint(1, 5), "int64")
        return ["box", np.full(shape, low).tolist(), np.full(shape, high).tolist(), dtype]
    is_scaled = kind == "scaled"
    scale = 10.0 ** rng.randint(-5, 3, shape) * (rng.rand(*shape) > 0.2) if is_scaled else 2
    low = np.round(rng.uniform(-2, 0, shape), 1)
    dtype = "float64" if is_scaled and rng.rand() < 0.5 else "float32"
    return ["box", low.tolist(), (low + scale).tolist(), dtype]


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
    """`spaces` names the observation's and the action's, as in "box lopsided", or lists them.

    A third item of the list says that a Dict's observations are plain dicts.
    """

    episodes = []  # noqa: RUF012  Libraries copy and wrap environments, so all share one record.

    def __init__(self, spaces):
        self.named = isinstance(spaces, str)
        specs = spaces.split() if self.named else spaces
        self.observation_space, self.action_space = map(make_space, specs[:2])
        self.mapping = dict if specs[2:] == [True] else collections.OrderedDict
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
            return self.mapping((k, self.draw(v)) for k, v in space.spaces.items())
        if isinstance(space, gym.spaces.Tuple):
            return tuple(map(self.draw, space.spaces))
        if isinstance(space, gym.spaces.Box) and not self.named:
            drawn = self.rng.uniform(space.low, space.high)
            return (drawn if space.dtype.kind == "f" else np.round(drawn)).astype(space.dtype)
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


def write_generated(write, out, count, first=0):
    """Call `write(folder, rng)` for each seed. It may fail, for what its library doesn't allow."""
    seed, written = int(first), 0
    while written < int(count):
        folder = Path(out, str(seed))
        folder.mkdir(parents=True)
        Toy.episodes.clear()
        try:
            write(folder, np.random.RandomState(seed))
            written += 1
        except Exception as error:
            print(f"The library can't do case {seed}: {error!r:.120}", flush=True)
            shutil.rmtree(folder)
        seed += 1
