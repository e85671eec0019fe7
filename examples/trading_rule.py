"""A hand-written policy with a short memory, run by workers. TensorFlow is never imported."""

import contextlib
import io

import numpy as np

import tfharness as th

try:
    from gymnasium import spaces
except ImportError:
    with contextlib.redirect_stderr(io.StringIO()):  # gym announces that it is unmaintained
        from gym import spaces


class Market:
    """Fifty days of a price table, from a random start. The action is the position: 0 or 1."""

    observation_space = spaces.Dict(
        {
            "price": spaces.Box(0, np.inf, (1,), np.float32),
            "shares_short": spaces.Box(0, 0, (1,), np.int16),  # never anything but 0
        }
    )
    action_space = spaces.Box(0, 1, (1,), np.float32)

    def __init__(self, prices):
        self.prices = prices

    def reset(self, *, seed=None, options=None):
        self.day = self.first_day = np.random.RandomState(seed).randint(len(self.prices) - 50)
        return self.observe(), {}

    def step(self, action):
        self.day += 1
        profit = action[0] * (self.prices[self.day] - self.prices[self.day - 1])
        return self.observe(), profit, False, self.day == self.first_day + 50, {}

    def observe(self):
        return {"price": [self.prices[self.day]], "shares_short": [0]}


class Momentum(th.Policy):
    """Hold the stock while its price is above the mean of the last five days."""

    def initial_state(self):
        return ()

    def act(self, obs, state=None, *, rng=None):
        recent = (*(state or ()), obs["price"][0])[-5:]
        return th.Step(np.array([float(recent[-1] > np.mean(recent))]), recent)


def main():
    prices = 100 + 10 * np.sin(np.arange(1000) / 8) + np.random.RandomState(0).randn(1000) / 4

    def make_market():
        return Market(prices)

    th.testing.check_env(make_market)
    th.testing.check_policy(Momentum, make_market)
    for workers in (0, 2):
        with th.WorkerPool(make_market, Momentum, workers=workers, seed=0) as pool:
            episodes, fragments = pool.collect(episodes=10), pool.collect(steps=64)
            profit = pool.evaluate(episodes=10).mean_return
        print(
            f"{workers} workers: {len(episodes)} steps earn {episodes.reward.sum():.6f}, "
            f"{len(fragments)} earn {fragments.reward.sum():.6f}, mean return {profit:.6f}"
        )


if __name__ == "__main__":
    main()
