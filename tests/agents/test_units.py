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


def test_td3_with_a_floor_and_no_warm_up_warns_that_it_does_not_normalize():
    config = th.TD3Config([], obs_min_std=0.1, warmup_steps=0, replay_capacity=9)
    with pytest.warns(th.HarnessWarning, match="aren't normalized"):
        th.TD3(toys.Drift, config).close()


def test_td3_fixes_the_scales_that_it_knows_and_learns_those_of_late_features(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("tfharness.agents.td3._NORMALIZER_STEPS", 20)
    arguments = {"scale": 1, "shift": 0}
    with th.TD3(Rescaled, th.TD3Config(**OFF_POLICY), env_kwargs=arguments) as agent:
        early = agent.learn(20).policy.normalizer.std
        agent.learn(20).save(tmp_path / "a")
    with pytest.warns(th.HarnessWarning, match="new episodes"):  # it counts all its steps
        agent = th.TD3.load(tmp_path / "a", Rescaled)
    with agent:
        late = agent.learn(40).policy.normalizer.std
    assert late[:2].tolist() == early[:2].tolist()
    assert early[2] < 1e-9 < 0.1 < late[2]
