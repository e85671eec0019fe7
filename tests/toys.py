"""Small environments and policies. None needs TensorFlow, so workers start quickly."""

import os

import numpy as np

import tfharness as th
from tfharness.rollout.envs.making import gym_libraries

spaces = next(gym_libraries()).spaces
PENDULUM, CARTPOLE = "Pendulum-v1", "CartPole-v1"


class Drift:
    """A point to keep near 0. Straying terminates an episode, and 12 steps truncate it."""

    observation_space = spaces.Box(-9, 9, (2,), np.float32)
    action_space = spaces.Box(-2, 2, (1,), np.float32)

    def reset(self, seed=None):
        self.rng, self.steps = np.random.RandomState(seed), 0
        self.x = self.rng.uniform(-1, 1)
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        self.x += 0.3 * self.push(action) + 0.1 * self.rng.randn()
        return self.observe(), -abs(self.x), abs(self.x) > 1.5, self.steps >= 12, {}

    def push(self, action):
        return float(action[0])

    def observe(self):
        return np.array([self.x, self.steps / 12], np.float32)


class OldDrift(Drift):
    """The same, in the API of gym before 0.22."""

    def seed(self, seed):
        self.next_seed = seed

    def reset(self):
        return super().reset(self.next_seed)[0]

    def step(self, action):
        obs, reward, terminated, truncated, _ = super().step(action)
        return (
            obs,
            reward,
            terminated or truncated,
            {"TimeLimit.truncated": truncated and not terminated},
        )


class Nested(Drift):
    """Every kind of space at once, with boxes that are a single point."""

    observation_space = spaces.Dict(
        {
            "cash": spaces.Box(0, np.inf, (1,), np.float32),
            "fixed": spaces.Box(0, 0, (1,), np.int16),
            "more": spaces.Tuple((spaces.Discrete(13), spaces.MultiDiscrete([2, 3]))),
            "x": spaces.Box(-9, 9, (2, 1), np.float64),
        }
    )
    action_space = spaces.Dict(
        {
            "flags": spaces.MultiBinary(2),
            "fixed": spaces.Box(0, 0, (1,), np.int16),
            "move": spaces.Tuple((spaces.Box(-2, 2, (1,), np.float32), spaces.Discrete(3))),
        }
    )

    def push(self, action):
        assert self.action_space.contains(action), action
        return float(action["move"][0][0]) + 0.1 * action["move"][1]

    def observe(self):
        more = self.steps, np.array([self.x > 0, self.steps % 3])
        return {"cash": [abs(self.x)], "fixed": [0], "more": more, "x": [[self.x], [1.0]]}


class Unseeded(Drift):
    def reset(self, seed=None):
        return super().reset(None)


class SelfSaving(Drift):
    """It ignores seeds, and draws all its episodes from one stream, which it saves."""

    def __init__(self):
        self.rng = np.random.RandomState()

    def reset(self, seed=None):
        self.x, self.steps = self.rng.uniform(-1, 1), 0
        return self.observe(), {}

    def get_state(self):
        return {"x": self.x, "steps": self.steps, "rng": self.rng.get_state()}

    def set_state(self, state):
        self.x, self.steps = state["x"], state["steps"]
        self.rng.set_state(state["rng"])


class Recall:
    """A cue is shown once, and naming it five steps later earns 1."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def reset(self, seed=None):
        self.cue, self.steps = np.random.RandomState(seed).randint(2), 0
        return self.cue, {}

    def step(self, action):
        self.steps += 1
        ended = self.steps == 6
        return 2 + (self.steps == 5), float(ended and action == self.cue), ended, False, {}


class Sign:
    """Naming the sign of a feature earns 1. The feature has any `scale` and `shift`."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, scale=1.0, shift=0.0):
        self.scale, self.shift = scale, shift

    def reset(self, seed=None):
        self.rng, self.steps = np.random.RandomState(seed), 0
        return self.observe(), {}

    def step(self, action):
        reward, self.steps = float(action == (self.x > 0)), self.steps + 1
        return self.observe(), reward, self.steps == 10, False, {}

    def observe(self):
        self.x, noise = self.rng.randn(2)
        return np.array([self.scale * self.x + self.shift, noise], np.float32)


class Doors:
    """A higher door pays more, and some are locked. `source` is how the mask is given."""

    def __init__(self, source="info", counts=(4,), dead_end=None):
        self.source, self.counts, self.dead_end = source, counts, dead_end
        self.action_space = spaces.MultiDiscrete(counts) if counts[1:] else spaces.Discrete(*counts)
        self.observation_space = spaces.Box(0, 9, (1,), np.float32)
        if source == "observation":
            mask = spaces.MultiBinary(sum(counts))
            self.observation_space = spaces.Dict({"action_mask": mask, "t": self.observation_space})
        if source == "method":
            self.action_masks = lambda: np.concatenate(self.open)

    def reset(self, seed=None, options=None):
        self.rng, self.steps, self.paid = np.random.RandomState(seed), 0, 0
        return self.observe()

    def step(self, action):
        doors = np.atleast_1d(action)
        assert all(open[door] for open, door in zip(self.open, doors)), "an illegal action"
        self.steps += 1
        self.paid += int(doors.sum())
        obs, info = self.observe()
        info.update(paid=self.paid, note="text", nested={"steps": self.steps})
        return obs, float(doors.sum()), self.steps == 5, False, info

    def observe(self):
        self.open = [self.rng.permutation(count) < (count + 1) // 2 for count in self.counts]
        if self.steps in (5, self.dead_end):
            self.open[-1][:] = False
        obs, mask = np.array([self.steps], np.float32), np.concatenate(self.open)
        if self.source == "observation":
            return {"action_mask": mask.astype(np.int8), "t": obs}, {}
        return obs, {"action_mask": mask} if self.source == "info" else {}


class Spot:
    """Naming the half of an image that holds a bright spot earns 1."""

    action_space = spaces.Discrete(2)

    def __init__(self, shape=(8, 8, 1), in_dict=False):
        self.shape, self.in_dict = shape, in_dict
        self.observation_space = spaces.Box(0, 255, shape, np.uint8)
        if in_dict:
            parts = {"camera": self.observation_space, "t": spaces.Discrete(5)}
            self.observation_space = spaces.Dict(parts)

    def reset(self, seed=None):
        self.rng, self.steps = np.random.RandomState(seed), 0
        return self.observe(), {}

    def step(self, action):
        reward, self.steps = float(action == self.side), self.steps + 1
        return self.observe(), reward, False, self.steps == 4, {}

    def observe(self):
        image = self.rng.randint(30, size=self.shape, dtype=np.uint8)
        self.side, half = self.rng.randint(2), self.shape[1] // 2
        image[:, self.side * half + self.rng.randint(half)] = 255
        return {"camera": image, "t": self.steps} if self.in_dict else image


class GoesNaN(Drift):
    total = 0

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.total += 1
        return (obs, np.nan if self.total > 40 else reward, *rest)


class Raises(Drift):
    def step(self, action):
        raise ZeroDivisionError("the toy broke")


class Dies(Drift):
    def step(self, action):
        os.kill(os.getpid(), 9)


class Centre(th.Policy):
    """Pushes towards 0, with noise, and counts its steps."""

    def initial_state(self):
        return 0

    def act(self, obs, state=None, *, rng=None):
        push = np.clip(-obs[:1] + (rng.randn() if rng else 0), -2, 2)
        return th.Step(push, state + 1, {"count": state})
