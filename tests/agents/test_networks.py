"""Images, encoders, and layers that behave differently in training."""

import numpy as np
import pytest

import tfharness as th
from tests import toys
from tests.agents.frozen import run_frozen
from tests.agents.test_ppo import MEMORY, SMALL
from tests.agents.test_resume import assert_resumes_exactly
from tests.agents.test_td3 import SMALL as OFF_POLICY
from tfharness.graph.compat import tf


@pytest.mark.parametrize(
    ("algorithm", "config", "steps"),
    [
        (th.PPO, th.PPOConfig([], rollout_steps=32, epochs=4, learning_rate=2e-3, gamma=0), 1024),
        (th.TD3, th.TD3Config([], warmup_steps=200, batch_size=16, replay_capacity=999), 350),
    ],
)
def test_a_cnn_learns_from_an_image(algorithm, config, steps, tmp_path):
    with algorithm(toys.Spot, config) as agent:
        assert agent.learn(steps).evaluate(16).mean_return >= 3.8
        assert agent.get_weights()["encoder/cnn_0/0/kernel"].shape == (3, 3, 1, 16)
        th.export_policy(agent.policy, tmp_path / "a.pb")
        images = np.array([toys.Spot().reset(seed)[0] for seed in range(8)])
        expected = agent.policy.act(images).action
    assert run_frozen(tmp_path / "a.pb", {"obs": images}).tolist() == expected.tolist()


@pytest.mark.parametrize(("in_dict", "sizes"), [(False, ()), (True, (64, 64))])
def test_hidden_layers_follow_a_cnn_only_if_there_is_more_to_see(in_dict, sizes):
    with th.PPO(toys.Spot, env_kwargs={"in_dict": in_dict}) as agent:
        assert agent.config.hidden_sizes == sizes


@pytest.mark.long
@pytest.mark.parametrize(
    ("algorithm", "config", "shape"),
    [(th.PPO, MEMORY, (2, 8, 8)), (th.TD3, th.TD3Config(**OFF_POLICY), (8, 10))],
)
def test_an_image_inside_a_dict_resumes_exactly(algorithm, config, shape, tmp_path):
    agent = algorithm(toys.Spot, config, env_kwargs={"shape": shape, "in_dict": True})
    assert agent.policy.layout.size == 5
    assert_resumes_exactly(agent, tmp_path, 53, 12, env=toys.Spot)


def test_with_a_network_pixels_stay_plain_features():
    sizes = []

    def network(scope, name, input_size):
        sizes.append(input_size)
        return th.Dense(scope, name, input_size, 3)

    th.PPO(toys.Spot, SMALL, network=network).close()
    assert sizes == [64, 64]


def test_an_encoder_gets_the_space_and_the_flag(tmp_path):
    flags = set()

    def encoder(scope, name, space):
        dense = th.Dense(scope, name, space.parts["t"].encoded_size + 1, 6)

        def encode(obs, training):
            flags.add(training)
            assert obs["camera"].shape.as_list()[1:] == [8, 8, 1]
            brightest = tf.reduce_max(obs["camera"], axis=[1, 2])
            return dense(tf.concat([brightest, obs["t"]], axis=1))

        return encode

    config = SMALL.replace(target_kl=0.01)
    with th.PPO(toys.Spot, config, encoder=encoder, env_kwargs={"in_dict": True}) as agent:
        before = agent.get_weights()["encoder/kernel"]
        assert (agent.learn(48).get_weights()["encoder/kernel"] != before).any()
        agent.save(tmp_path / "a")
    assert flags == {False, True}
    th.load_policy(tmp_path / "a", encoder=encoder).close()
    with pytest.raises(th.CheckpointError, match="encoder="):
        th.load_policy(tmp_path / "a")


class Constant(toys.Drift):
    def observe(self):
        return np.array([3.0, -2.0], np.float32)


def batch_norm(scope, name, input_size):
    return th.load_keras().layers.BatchNormalization(momentum=0.5, name="bn")


@pytest.mark.smoke
@pytest.mark.parametrize("lstm_size", [0, 2])
def test_batch_norm_follows_ppos_real_steps(lstm_size):
    config = SMALL.replace(normalizer_steps=0, epochs=1, minibatch_size=24, lstm_size=lstm_size)
    with th.PPO(Constant, config.replace(max_seq_len=7), network=batch_norm) as agent:
        weights = agent.learn(48).get_weights()
        agent.evaluate(1)
        means = [value for name, value in agent.get_weights().items() if "moving_mean" in name]
    assert [value.tolist() for name, value in weights.items() if "moving_mean" in name] == [
        mean.tolist() for mean in means
    ]
    np.testing.assert_allclose(means, [[0.75 * 3, 0.75 * -2]] * 2, atol=1e-5)  # after two updates


def test_batch_norm_reaches_td3s_targets():
    config = th.TD3Config(**OFF_POLICY, normalize_obs=False)
    with th.TD3(Constant, config, network=batch_norm) as agent:
        weights = agent.learn(21).get_weights()
    means = {name.split("/")[0]: value[0] for name, value in weights.items() if "g_mean" in name}
    expected = {"actor": 1.5, "critic_0": 2.25, "critic_1": 2.25}
    assert means == pytest.approx({**expected, **{f"target_{k}": v for k, v in expected.items()}})


def test_a_batch_norm_that_no_update_can_reach_is_refused():
    def hidden(*arguments):
        layer = batch_norm(*arguments)
        return lambda inputs: layer(inputs)

    with th.PPO(Constant, SMALL, network=hidden) as agent:
        with pytest.raises(th.ConfigError, match=r"BatchNorm.*`training`"):
            agent.train()
