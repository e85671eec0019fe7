"""The losses, against closed forms."""

import numpy as np
import pytest

import tfharness as th
from tests import toys
from tfharness import checkpoint
from tfharness.agents.saved import network_weights


@pytest.fixture(scope="module")
def linear_ppo():
    """Its action is N(0, 1) whatever it sees."""
    with th.PPO(toys.Drift, th.PPOConfig(hidden_sizes=[], initial_std=1.0, num_envs=1)) as agent:
        agent.set_weights({"actor/head/kernel": np.zeros((2, 1))})
        yield agent


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("ratio", "advantage", "objective", "moves"),
    [
        (1.1, 2.0, 2.2, True),  # inside the range
        (1.5, 2.0, 2.4, False),  # a good action is already much likelier
        (0.5, 2.0, 1.0, True),  # a good action became rarer, which is never forgiven
        (0.5, -2.0, -1.6, False),  # a bad action is already much rarer
        (1.5, -2.0, -3.0, True),
    ],
)
def test_ppo_clips_only_the_changes_that_would_pay(linear_ppo, ratio, advantage, objective, moves):
    action = 0.7
    log_prob = -0.5 * action**2 - 0.5 * np.log(2 * np.pi)
    result = linear_ppo.actor_graph.inspect(
        inputs=np.zeros((1, 2)),
        continuous=[[action]],
        choices=np.zeros((1, 0), int),
        log_prob=[log_prob - np.log(ratio)],
        advantage=[advantage],
        clip_ratio=0.2,
    )
    assert result["loss"] == pytest.approx(-objective, abs=1e-5)
    _, of_mean, of_log_std = result["gradients"]
    slope = -ratio * advantage if moves else 0.0
    assert of_mean[0] == pytest.approx(slope * action, abs=1e-5)
    assert of_log_std[0] == pytest.approx(slope * (action**2 - 1), abs=1e-5)


def linear_td3(next_action, critics, **settings):
    """Its target actor is constant, and each target critic is `slope * action + offset`."""
    agent = th.TD3(toys.Drift, th.TD3Config(hidden_sizes=[], replay_capacity=99, **settings))
    agent.set_weights(
        {
            "target_actor/head/kernel": np.zeros((2, 1)),
            "target_actor/head/bias": [np.arctanh(next_action)],
        }
    )
    for index, (slope, offset) in enumerate(critics):
        agent.set_weights(
            {
                f"target_critic_{index}/head/kernel": [[0], [0], [slope]],
                f"target_critic_{index}/head/bias": [offset],
            }
        )
    return agent


def targets(agent, noise):
    rows = len(noise)
    return agent.function(agent.target)(
        reward=np.ones(rows),
        discount=np.full(rows, 0.5),
        next_obs=np.zeros((rows, 2)),
        noise=np.reshape(noise, (rows, 1)),
    )


@pytest.mark.smoke
def test_both_critics_learn_the_lower_target_of_each_transition():
    with linear_td3(0.0, [(4, 1), (-2, 1)]) as agent:
        expected = 1 + 0.5 * np.array([1 - 4 * 0.25, 1, 1 - 2 * 0.25])
        np.testing.assert_allclose(targets(agent, [-0.25, 0, 0.25]), expected, atol=1e-6)
        values = agent.policy.q_values(np.ones(2), np.zeros((3, 1)))
        losses, _ = agent._update_critics(
            obs=np.ones((3, 2)),
            continuous=np.zeros((3, 1)),
            reward=np.ones(3),
            discount=np.full(3, 0.5),
            next_obs=np.zeros((3, 2)),
            noise=[[-0.25], [0], [0.25]],
            critic_learning_rate=0.0,
        )
    assert losses["critic_loss"] == pytest.approx(((values - expected) ** 2).mean(1).sum(), 1e-5)


def test_smoothing_noise_is_clipped_and_then_the_action_is():
    with linear_td3(0.8, [(2, 0), (2, 0)], target_noise_clip=0.3) as agent:
        smoothed = targets(agent, [-5, -0.1, 0.1, 0.25]) - 1
    np.testing.assert_allclose(smoothed, [0.5, 0.7, 0.9, 1.0], atol=1e-6)


def test_smoothing_noise_has_the_spread_that_was_asked_for():
    settings = {"target_noise": 0.1, "warmup_steps": 5, "batch_size": 20_000, "gamma": 1.0}

    class Endless(toys.Drift):
        def step(self, action):
            return self.observe(), 0.0, False, False, {}

    with linear_td3(0.0, [(1, 0), (1, 0)]) as model:
        weights = {name: 0 * value for name, value in model.policy.get_weights().items()}
        weights.update({k: v for k, v in model.get_weights().items() if k.startswith("target_")})
    with th.TD3(Endless, th.TD3Config([], replay_capacity=9, **settings)) as agent:
        agent.set_weights(weights)
        # Both critics say 0, and their target is the noise itself.
        assert agent.train(5)["critic_loss"] == pytest.approx(2 * 0.1**2, rel=0.03)


def test_optimizer_slots_are_known_by_contract_and_not_by_name(tmp_path):
    def network(scope, name, input_size):
        return th.Dense(scope, f"{name}/my_adam", input_size, 3)

    with th.PPO(toys.Drift, th.PPOConfig(num_envs=1), network=network) as agent:
        agent.save(tmp_path / "a")
        kept = list(agent.get_network_weights())
        slots = set(agent.get_weights()) - set(kept)
    assert "actor/trunk/my_adam/kernel" in kept
    assert len(slots) == (1 + 2 * 5) + (1 + 2 * 4)
    content = checkpoint.read(tmp_path / "a")
    assert list(network_weights(content)) == kept
