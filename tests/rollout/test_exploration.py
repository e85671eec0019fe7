import collections
import types

import numpy as np
import pytest

import tfharness as th
from tests.toys import spaces

HYBRID = spaces.Tuple((spaces.Box(-2, 2, (1,)), spaces.Discrete(4)))


def explore(exploration, count=6000, step=0):
    policy = types.SimpleNamespace(action_space=th.Space.of(HYBRID))
    ctx = th.ExplorationContext(None, (np.zeros(1), 0), step, np.random.RandomState(0), policy)
    pushes, lanes = zip(*(exploration(ctx) for _ in range(count)))
    return np.ravel(pushes), np.array(lanes)


def test_gaussian_noise_follows_its_schedule_and_leaves_choices_alone():
    pushes, lanes = explore(th.GaussianNoise(th.Schedule.linear(0.4, 0.0, 100)), step=50)
    assert pushes.std() == pytest.approx(0.2 * 2, rel=0.05)
    assert not lanes.any()


def test_ou_noise_has_the_spread_and_memory_of_its_closed_form():
    pushes, _ = explore(th.OrnsteinUhlenbeckNoise(sigma=0.1, theta=0.2))
    assert pushes.std() == pytest.approx(2 * 0.1 / np.sqrt(1 - 0.8**2), rel=0.08)
    assert np.corrcoef(pushes[1:], pushes[:-1])[0, 1] == pytest.approx(0.8, abs=0.03)


def test_epsilon_greedy_draws_only_the_choices():
    pushes, lanes = explore(th.EpsilonGreedy(0.4))
    assert np.bincount(lanes) / len(lanes) == pytest.approx([0.7, 0.1, 0.1, 0.1], abs=0.02)
    assert not pushes.any()


def test_a_users_attributes_are_its_state():
    class Mine(th.Exploration):
        def __init__(self):
            self.rng, self.recent = np.random.RandomState(0), collections.deque(maxlen=2)
            self.inner, self.visits = th.OrnsteinUhlenbeckNoise(), collections.Counter()

        def __call__(self, ctx):
            self.recent.append(self.rng.rand())
            self.visits[ctx.step] += 1
            return self.inner(ctx)[0] + sum(self.recent) + self.visits[ctx.step], 0

    used, fresh = Mine(), Mine()
    explore(used, 5)
    fresh.set_state(used.get_state())
    assert explore(fresh, 3)[0].tolist() == explore(used, 3)[0].tolist()
    used.unsavable = object()
    with pytest.warns(th.HarnessWarning, match="Mine.unsavable"):
        used.get_state()
