import numpy as np
import pytest

import tfharness as th
from tests import toys
from tests.agents.test_resume import assert_resumes_exactly
from tests.agents.test_td3 import SMALL


def test_dqn_learns_the_highest_open_door():
    config = th.DQNConfig([16], warmup_steps=100, updates_per_step=1, learning_rate=3e-3)
    with th.DQN(toys.Doors, config, exploration=th.EpsilonGreedy(0.5)) as agent:
        assert np.argsort(agent.learn(700).policy.q_values([4]))[-2:].tolist() == [2, 3]
        assert agent.evaluate(40).mean_return > 11  # at random it is 7.5, and at best 11.7


@pytest.mark.parametrize(("lstm_size", "low", "high"), [(16, 1.0, 1.0), (0, 0.3, 0.7)])
def test_only_a_recurrent_dqn_solves_a_memory_task(lstm_size, low, high):
    config = th.DQNConfig(
        [16],
        lstm_size=lstm_size,
        max_seq_len=6,
        warmup_steps=200,
        batch_size=32,
        updates_per_step=0.5,
        learning_rate=3e-3,
        replay_capacity=2000,
    )
    with th.DQN(toys.Recall, config) as agent:
        assert low <= agent.learn(1400 if lstm_size else 300).evaluate(60).mean_return <= high


@pytest.mark.parametrize(("truncated", "values"), [(True, [2, 2, 2]), (False, [1.75, 1.5, 1])])
def test_n_step_q_values_reach_their_closed_form(truncated, values):
    class Corridor(toys.Recall):
        def reset(self, seed=None):
            self.steps = 0
            return 0, {}

        def step(self, action):
            self.steps += 1
            ended = self.steps == 3
            return self.steps % 3, 1.0, ended and not truncated, ended and truncated, {}

    config = th.DQNConfig(
        [], warmup_steps=30, n_steps=2, gamma=0.5, tau=0.2, updates_per_step=1, learning_rate=0.02
    )
    with th.DQN(Corridor, config) as agent:
        np.testing.assert_allclose(agent.learn(400).value([0, 1, 2]), values, atol=0.05)


@pytest.mark.long
@pytest.mark.parametrize(("env", "solved"), [("CartPole-v1", 475), ("Acrobot-v1", -120)])
def test_dqn_solves_the_classics_on_its_defaults(env, solved):
    with th.DQN(env) as agent:
        assert agent.learn(20_000).evaluate(10).mean_return >= solved


def test_sac_learns_and_tunes_its_temperature_towards_the_target_entropy():
    class NoClock(toys.Drift):  # or a timeout's value would be that of a time that is never learned
        def observe(self):
            return np.array([self.x, 0], np.float32)

    # Staying costs about 0.1 a step, for ever. With a gamma of 0.99 it would be best to stray.
    config = th.SACConfig([32, 32], warmup_steps=200, batch_size=32, learning_rate=5e-3, gamma=0.9)
    with th.SAC(NoClock, config) as agent:
        metrics = agent.learn(800).train()
        assert agent.evaluate(30).mean_return > -2  # standing still earns about -6
        assert agent.value([0, 0]) == pytest.approx(-0.1 / (1 - 0.9), abs=0.4)
    assert metrics["entropy"] == pytest.approx(-1, abs=0.5)


def test_sacs_density_integrates_to_one(scope):
    policy = th.SAC.policy_type(
        scope, toys.Drift.observation_space, toys.Drift.action_space, th.SACConfig([4])
    )
    noise = np.linspace(-5, 5, 2001, dtype=np.float32)[:, None]
    with scope.build():
        drawn = policy.sample(scope.placeholder("features", [None, 2]), noise)
    scope.initialize()
    action, log_density = scope.run(drawn, {"features": np.ones((2001, 2))})
    assert np.sum(np.exp(log_density[1:]) * np.diff(action[:, 0])) == pytest.approx(1, abs=0.01)


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("algorithm", "env", "settings"),
    [
        (th.SAC, toys.Drift, {}),
        (th.DQN, toys.Spot, {"lstm_size": 3, "max_seq_len": 3, "replay_capacity": 30}),
    ],
)
def test_they_resume_exactly(algorithm, env, settings, tmp_path):
    agent = algorithm(env, algorithm.config_type(**{**SMALL, **settings}))
    assert_resumes_exactly(agent, tmp_path, 37, 24, env=env)


def test_the_wrong_kind_of_action_is_refused():
    for algorithm, env in ((th.SAC, toys.Recall), (th.DQN, toys.Drift)):
        with pytest.raises(th.SpaceError, match="Use "):
            algorithm(env)


def test_priorities_sample_in_proportion_across_the_rings_wrap():
    priorities, rng = th.Priorities(300, 1.0), np.random.RandomState(0)
    priorities.add(450)
    priorities.update(np.arange(300), np.zeros(300))
    priorities.update(np.array([0, 170, 299]), np.array([100, 200, 700]))
    indices, weights = priorities.sample(4000, rng, 1.0)
    np.testing.assert_allclose(
        np.bincount(indices)[[0, 170, 299]] / 4000, [0.1, 0.2, 0.7], atol=0.03
    )
    assert weights[indices == 0][0] == pytest.approx(7 * weights[indices == 299][0], rel=1e-3)


def test_a_pools_steps_come_back_as_sequences_of_one_episode():
    with th.WorkerPool(toys.Drift, toys.Centre, num_envs=2) as pool:
        batch = pool.collect(steps=50)
    replay = th.ReplayBuffer(toys.Drift.observation_space, toys.Drift.action_space, 40)
    replay.extend(
        th.Batch(**{**vars(batch), "extras": {**batch.extras, "state": batch.extras["count"]}})
    )
    steps, seq_lens, state = replay.sequences(np.arange(40), 5)
    for start, length in enumerate(seq_lens):
        rest = batch.extras["episode"][10 + start :][:5]
        assert length == np.cumprod(rest == rest[0]).sum()
        assert steps.extras["count"][start].tolist() == [
            *(state[start] + np.arange(length)),
            *[0] * (5 - length),
        ]
