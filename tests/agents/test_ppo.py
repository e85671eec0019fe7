import numpy as np
import pytest

import tfharness as th
from tests import toys
from tests.support import assert_identical
from tfharness.graph.compat import v1
from tfharness.system import nest

SMALL = th.PPOConfig(
    hidden_sizes=[8], num_envs=3, rollout_steps=16, epochs=2, minibatch_size=16, max_seq_len=4
)
MEMORY = SMALL.replace(lstm_size=6, use_prev_action=True, use_prev_reward=True)


def test_solves_cartpole_on_its_defaults():
    with th.PPO(toys.CARTPOLE) as agent:
        assert agent.learn(40_000).evaluate(10).mean_return >= 475


@pytest.mark.long
def test_solves_pendulum_on_its_defaults():
    with th.PPO(toys.PENDULUM) as agent:
        assert agent.learn(100_000).evaluate(50).mean_return >= -200


@pytest.mark.parametrize(("lstm_size", "low", "high"), [(16, 1.0, 1.0), (0, 0.3, 0.7)])
def test_only_an_lstm_solves_a_memory_task(lstm_size, low, high):
    config = th.PPOConfig(
        hidden_sizes=[16], lstm_size=lstm_size, max_seq_len=6, rollout_steps=48, learning_rate=3e-3
    )
    with th.PPO(toys.Recall, config) as agent:
        assert low <= agent.learn(8000).evaluate(100).mean_return <= high


@pytest.mark.parametrize(("truncated", "value"), [(True, 2.0), (False, 1.0)])
def test_a_timeout_is_bootstrapped_and_a_termination_is_not(truncated, value):
    class OneStep(toys.Drift):
        def step(self, action):
            return self.reset(0)[0], 1.0, not truncated, truncated, {}

    with th.PPO(OneStep, SMALL.replace(gamma=0.5, critic_learning_rate=0.01)) as agent:
        agent.learn(2500)
        estimate = agent.critic_graph.value(
            inputs=OneStep().reset(0)[0][None], state=np.zeros((1, 0))
        )[0]
    assert estimate[0] == pytest.approx(value, abs=0.1)


@pytest.mark.smoke
@pytest.mark.parametrize("config", [SMALL, MEMORY])
def test_the_update_sees_just_what_the_actor_saw(config):
    with th.PPO(toys.Nested, config.replace(learning_rate=0.0)) as agent:
        head = agent.get_weights()["actor/head/kernel"]
        agent.set_weights({"actor/head/kernel": 100 * head})
        assert max(abs(agent.train()["kl"]) for _ in range(3)) < 1e-6


def test_padding_changes_no_loss_and_no_gradient():
    rng, lengths = np.random.RandomState(0), np.array([4, 1, 2])
    known, results = {"seq_lens": lengths, "clip_ratio": 0.2}, []
    for time in (4, 7):
        with th.PPO(toys.Drift, MEMORY.replace(max_seq_len=time)) as agent:
            for function in (agent.actor_graph.inspect, agent.critic_graph.inspect):
                feeds = {}
                for name, tensor in function.inputs.items():
                    shape = [3, *tensor.shape.as_list()[1:]]
                    feeds[name] = known.setdefault(
                        name, rng.randn(*shape).astype(tensor.dtype.name)
                    )
                    if time == 7 and name not in ("state", "seq_lens", "clip_ratio"):
                        feeds[name] = np.zeros(shape, tensor.dtype.name)
                        feeds[name][:, :4] = known[name]
                        if name != "choices":
                            feeds[name][np.arange(7) >= lengths[:, None]] = np.nan
                result = function(**feeds)
                results.append(
                    np.concatenate([np.ravel(x) for x in (result["loss"], *result["gradients"])])
                )
    for short, long in zip(results[:2], results[2:]):
        assert np.count_nonzero(short) > 100
        np.testing.assert_allclose(short, long, atol=1e-6, equal_nan=False)


@pytest.mark.smoke
def test_a_restored_lstm_acts_and_carries_its_memory(tmp_path):
    with th.PPO(toys.PENDULUM, SMALL.replace(lstm_size=128, max_seq_len=10)) as agent:
        agent.learn(48).save(tmp_path / "a")
    obs = np.array([1.0, 0.0, 0.5])
    with th.PPO.load(tmp_path / "a") as agent, th.load_policy(tmp_path / "a") as policy:
        first, second = agent.compute_single_action(obs), agent.compute_single_action(obs)
        assert first.shape == (1,)
        assert second != first == agent.compute_single_action(obs, episode_start=True)
        assert policy.act(obs, policy.act(obs).state).action == second
        with pytest.raises(th.FeedError, match="state has shape"):
            policy.act(np.array([obs, obs]), policy.act(obs).state)


def test_any_batch_acts_like_single_actors_that_track_action_and_reward():
    with th.PPO(toys.Nested, MEMORY) as agent:
        policy = agent.learn(48).policy
        observations = [
            policy.observation_space.conform(toys.Nested().reset(s)[0], "") for s in range(5)
        ]
        for size in (1, 5):
            together, alone = policy.actor(), [policy.actor() for _ in range(size)]
            for reward in np.arange(3)[:, None] + np.arange(size):
                together(nest.stack(observations[:size]), reward)
                for actor, obs, earned in zip(alone, observations, reward):
                    action = actor(obs, earned)
            np.testing.assert_allclose(together.state, [actor.state for actor in alone], atol=1e-5)
        assert (
            alone[-1].state[12:-1].tolist()
            == policy.action_space.encode(nest.take(action, None))[0].tolist()
        )
        assert np.abs(together.state[-1] - together.state[0]).max() > 1e-3
        with pytest.raises(th.FeedError, match="previous reward"):
            alone[0](observations[0])


def test_schedules_callbacks_and_kl_steering():
    config = SMALL.replace(
        rollout_steps=160,
        minibatch_size=60,
        target_kl=0.02,
        learning_rate=1e-3,
        action_std=th.Schedule.linear(1.0, 0.5, 480),
        entropy_coef=0.01,
    )
    seen = []
    with th.PPO(toys.Drift, config) as agent:
        agent.learn(10**6, lambda agent, metrics: seen.append(metrics) or metrics["iteration"] < 14)
        assert np.exp(agent.get_weights()["actor/log_std"]) == pytest.approx(0.5)
    assert [row["steps"] for row in seen] == list(range(480, 15 * 480, 480))
    # The steering multiplies, so it is the geometric mean that it holds. After about 15
    # iterations the toy is solved, and no rate within the steering's limit moves the policy much.
    settled = np.exp(np.mean(np.log([row["kl"] for row in seen[4:]])))
    assert seen[0]["kl"] < 0.005 < 0.01 < settled < 0.04


def keras_network(scope, name, input_size):
    return th.load_keras().layers.Dense(5, "tanh")


def v1_network(scope, name, input_size):
    return lambda x: v1.tanh(x @ v1.get_variable("w", [input_size, 5]))


@pytest.mark.parametrize(
    "network", [keras_network, v1_network, lambda s, name, size: th.MLP(s, name, size, [5])]
)
def test_trains_and_restores_a_users_network(network, tmp_path):
    with th.PPO(toys.Drift, network=network, config=SMALL) as agent:
        before = agent.get_weights()
        after = agent.learn(48).get_weights()
        agent.save(tmp_path / "a")
        action = agent.compute_single_action([1, 0])
    trunks = [
        name for name, value in before.items() if value.shape == (2, 5) and "adam" not in name
    ]
    assert [np.array_equal(before[name], after[name]) for name in trunks] == [False, False]
    with th.load_policy(tmp_path / "a", network=network) as policy:
        assert policy.act([1, 0]).action == action
    with pytest.raises(th.CheckpointError, match="network="):
        th.PPO.load(tmp_path / "a", toys.Drift)


def test_weights_do_not_depend_on_workers_or_on_evaluating():
    results = []
    for workers in (0, 1, 2, 3):
        with th.PPO(lambda: toys.Nested(), MEMORY, workers=workers) as agent:
            callbacks = [lambda agent, _: agent.evaluate(2)] if workers else []
            results.append(agent.learn(96, callbacks).get_weights())
        assert_identical(results[0], results[-1])


@pytest.mark.parametrize(
    "settings",
    [
        {"gamma": 1.5},
        {"epochs": 0},
        {"num_envs": 2.5},
        {"hidden_sizes": 64},
        {"activation": "x"},
        {"learning_rate": float("nan")},
        {"gama": 1},
    ],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(th.ConfigError, match=next(iter(settings))):
        SMALL.replace(**settings)
