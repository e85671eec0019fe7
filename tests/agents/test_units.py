"""The unit and the origin of an observation's feature don't matter."""

import numpy as np
import pytest

import tfharness as th
from tests import toys
from tests.agents.test_ppo import MEMORY, SMALL
from tests.agents.test_td3 import SMALL as OFF_POLICY


class Rescaled(toys.Drift):
    observation_space = toys.spaces.Box(-np.inf, np.inf, (3,), np.float32)

    def __init__(self, scale, shift):
        self.scale, self.shift, self.total = np.array(scale), np.array(shift), 0

    def observe(self):
        self.total += 1
        late = self.x if self.total > 25 else 0.5  # constant at first
        return (np.append(super().observe(), late) * self.scale + self.shift).astype(np.float32)


def test_ppos_defaults_learn_from_a_feature_as_small_as_a_price_return():
    with th.PPO(toys.Sign, env_kwargs={"scale": 0.001}) as agent:
        assert agent.learn(4096).evaluate(30).mean_return > 9


def test_a_float64_feature_is_centred_before_it_loses_its_digits():
    class Timestamp(toys.Sign):
        observation_space = toys.spaces.Box(0, np.inf, (1,), np.float64)

        def observe(self):
            self.x = self.rng.randn()
            return np.array([1.7e9 + 10 * (self.x > 0)])

    with th.PPO(Timestamp, th.PPOConfig([16], rollout_steps=32, learning_rate=3e-3)) as agent:
        assert agent.learn(768).evaluate(10).mean_return == 10


@pytest.mark.parametrize(
    ("algorithm", "config"),
    [
        (th.PPO, SMALL),
        (th.PPO, MEMORY),
        (th.TD3, th.TD3Config(**OFF_POLICY, activation="tanh")),
        (th.DDPG, th.DDPGConfig(**{**OFF_POLICY, "warmup_steps": 0}, activation="tanh")),
    ],
)
def test_rescaling_or_shifting_features_leaves_learning_as_it_was(algorithm, config):
    weights = []
    for scale, shift in [(1, 0), ([1e-4, 1e4, 1e-4], [3e-4, -2e4, 0])]:
        with algorithm(Rescaled, config, env_kwargs={"scale": scale, "shift": shift}) as agent:
            weights.append(agent.learn(144).get_network_weights())
            assert agent.policy.normalizer.count > 0
    for name in weights[0]:
        if not name.startswith("obs_norm"):
            np.testing.assert_allclose(weights[0][name], weights[1][name], atol=1e-3, err_msg=name)


class Rising(toys.Drift):
    """A price that stays near 100 at first, and then climbs to 160."""

    observation_space = toys.spaces.Box(0, np.inf, (1,), np.float32)
    total = 0

    def observe(self):
        self.total += 1
        return np.array([100 + self.rng.randn() + np.clip(self.total - 60, 0, 60)], np.float32)


def test_td3_keeps_a_scale_until_the_feature_outgrows_it(monkeypatch):
    monkeypatch.setattr("tfharness.agents.off_policy._NORMALIZER_STEPS", 20)
    monkeypatch.setattr("tfharness.agents.off_policy._NORMALIZER_INTERVAL", 10)
    with th.TD3(Rising, th.TD3Config(**{**OFF_POLICY, "replay_capacity": 200})) as agent:
        normalizer = agent.learn(20).policy.normalizer
        early = normalizer.std
        assert agent.learn(30).policy.normalizer.std == early
        agent.learn(80)
        assert (160 - normalizer.mean) / normalizer.std < 6
        assert len(set(agent.policy.act([[135], [150], [160]]).action[:, 0])) == 3


def test_a_feature_that_was_constant_is_learned_in_a_new_task():
    config = th.PPOConfig([16], rollout_steps=32, learning_rate=3e-3)
    with th.PPO(toys.Sign, config, env_kwargs={"scale": 0.0}) as blind:
        blind.train()
        settings = {"rollout_steps": 32, "learning_rate": 3e-3}
        with th.PPO.from_policy(blind.policy, toys.Sign, settings) as agent:
            assert agent.learn(2048).evaluate(20).mean_return > 9
