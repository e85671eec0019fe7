"""An LSTM trader with an action mask: trained, chosen on held-out prices, and exported.

`python lstm_trader.py` writes trader.onnx, then runs `python lstm_trader.py trader.onnx`, which
trades with no TensorFlow. It needs `pip install onnx onnxruntime`.
"""

import contextlib
import io
import subprocess
import sys

import numpy as np

try:
    from gymnasium import spaces
except ImportError:
    with contextlib.redirect_stderr(io.StringIO()):  # gym announces that it is unmaintained
        from gym import spaces

DAYS = 40
FEE = 0.0001
HOLD, BUY, SELL = range(3)


def make_prices(seed):
    """Trends that last about twenty days, under more noise than one day can see through."""
    rng = np.random.RandomState(seed)
    trend = (-1.0) ** np.cumsum(rng.random_sample(20_000) < 0.05)
    return 100 * np.exp(np.cumsum(0.001 * trend + 0.0015 * rng.standard_normal(len(trend))))


class Market:
    """Own one share or none. Buying a second, or selling with none, is illegal."""

    observation_space = spaces.Dict(
        {
            "action_mask": spaces.MultiBinary(3),
            "change": spaces.Box(-1, 1, (1,), np.float32),  # tiny, and needs no scaling
        }
    )
    action_space = spaces.Discrete(3)

    def __init__(self, prices):
        self.changes = np.diff(np.log(prices))

    def reset(self, *, seed=None, options=None):
        self.day = self.first_day = np.random.RandomState(seed).randint(len(self.changes) - DAYS)
        self.owns_share = False
        self.pnl = 0.0
        return self.observe(), {}

    def step(self, action):
        if not self.observe()["action_mask"][action]:
            raise ValueError(f"The action {action} is illegal now.")
        profit = 0.0
        if action != HOLD:
            self.owns_share = action == BUY
            profit -= FEE
        self.day += 1
        if self.owns_share:
            profit += self.changes[self.day]
        self.pnl += 100 * profit  # in percent
        return self.observe(), profit, False, self.day == self.first_day + DAYS, {"pnl": self.pnl}

    def observe(self):
        return {
            "action_mask": np.array([True, not self.owns_share, self.owns_share], np.int8),
            "change": np.array([self.changes[self.day]], np.float32),
        }


def train(path):
    import tfharness as th

    config = th.PPOConfig(
        hidden_sizes=[16], lstm_size=16, rollout_steps=80, epochs=4, gamma=0.8, learning_rate=3e-3
    )
    held_out = {"prices": make_prices(seed=1)}
    best = -np.inf
    with th.PPO(Market, config, env_kwargs={"prices": make_prices(seed=0)}) as agent:
        for _ in range(5):
            for _ in range(4):
                metrics = agent.train()
            pnl = agent.evaluate(32, env_kwargs=held_out).info["pnl"].mean()
            print(f"{agent.steps:6} steps: {metrics['info/pnl']:+.2f}%, held out {pnl:+.2f}%")
            if pnl > best:
                best = pnl
                th.export_policy(agent.policy, path)


def trade(path):
    """Plays on prices that neither trained the policy nor chose it."""
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    state_size = next(put.shape[1] for put in session.get_inputs() if put.name == "state")
    market = Market(make_prices(seed=2))
    pnls = []
    for episode in range(100):
        obs, _ = market.reset(seed=episode)
        state = np.zeros((1, state_size), np.float32)
        for _ in range(DAYS):
            inputs = {f"obs_{key}": value[None] for key, value in obs.items()}
            action, state = session.run(["action", "next_state"], {**inputs, "state": state})
            obs, _, _, _, info = market.step(action[0])
        pnls.append(info["pnl"])
    print(f"unseen prices: {np.mean(pnls):+.2f}%, TensorFlow loaded: {'tensorflow' in sys.modules}")


if __name__ == "__main__":
    if sys.argv[1:]:
        trade(sys.argv[1])
    else:
        train("trader.onnx")
        sys.stdout.flush()
        subprocess.run([sys.executable, __file__, "trader.onnx"], check=True)
