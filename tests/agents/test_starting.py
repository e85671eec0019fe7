"""Starting from a policy, looking into one, and surviving mistakes."""

import threading

import numpy as np
import pytest

import tfharness as th
from tests import toys
from tests.agents.test_ppo import MEMORY, SMALL
from tests.agents.test_resume import Counting, Nudging
from tests.agents.test_td3 import SMALL as OFF_POLICY
from tests.support import assert_identical

OBS = np.array([[0.5, 0.25], [-1.0, 0.75]], np.float32)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    with th.PPO(toys.Drift, SMALL.replace(gamma=0.9)) as agent:
        agent.learn(96).save(folder / "ppo")
        agent.policy.save(folder / "actor")
    with th.DDPG(toys.Drift, th.DDPGConfig(**OFF_POLICY)) as agent:
        agent.learn(30).save(folder / "ddpg")
    with th.TD3(toys.Drift, th.TD3Config(**OFF_POLICY)) as agent:
        agent.save(folder / "td3")
    return folder


def test_ppo_starts_from_a_checkpoint_with_other_settings_and_another_environment(saved):
    with th.PPO.load(saved / "ppo", toys.Drift) as old:
        with th.PPO.from_policy(saved / "ppo", toys.OldDrift, {"num_envs": 2}) as new:
            assert_identical(new.get_network_weights(), old.get_network_weights())
            assert (new.steps, new.config) == (0, old.config.replace(num_envs=2))
            assert not new.get_weights()["actor_adam/actor/head/kernel/v"].any()
            assert "kl" in new.train()


def test_a_new_critic_learns_before_the_actor_moves(saved):
    settings = {"num_envs": 2, "rollout_steps": 8}
    with th.load_policy(saved / "actor") as policy:
        with th.PPO.from_policy(policy, toys.Drift, settings) as agent:
            agent.train()
            assert_identical(agent.policy.get_weights(), policy.get_weights())
            assert agent.train()["kl"] > 0
    settings = {**OFF_POLICY, "critic_warmup_updates": 10, "normalize_obs": False}
    quiet = th.GaussianNoise(0)
    with th.load_policy(saved / "ddpg") as policy:
        with th.TD3.from_policy(policy, toys.Drift, settings, exploration=quiet) as agent:
            warm_up = agent.learn(29).replay[:]
            np.testing.assert_allclose(warm_up.action, policy.act(warm_up.obs).action, atol=1e-5)
            assert (agent.learn(2).policy.act(OBS).action != policy.act(OBS).action).all()
            assert agent.config.critics == 2


def test_a_policy_that_does_not_fit_is_refused_with_the_reason(saved):
    with pytest.raises(th.ConfigError, match="can't start from a stochastic"):
        th.TD3.from_policy(saved / "ppo", toys.Drift)
    with pytest.raises(th.ConfigError, match=r"actor/trunk/0/kernel.*\(2, 9\).*\(2, 8\)"):
        th.PPO.from_policy(saved / "ppo", toys.Drift, {"hidden_sizes": [9]})
    with pytest.raises(th.CheckpointError, match="observation_space"):
        th.PPO.from_policy(saved / "ppo", toys.PENDULUM)


def test_no_algorithm_is_relabelled(saved):
    with pytest.raises(th.CheckpointError, match=r"Use TD3\.load"):
        th.DDPG.load(saved / "td3", toys.Drift)
    with th.TD3.load(saved / "ddpg", toys.Drift) as agent:
        assert (agent.algorithm, agent.config.critics) == ("ddpg", 1)
        expected = agent.policy.q_values(OBS, agent.policy.act(OBS).action)[0]
        np.testing.assert_allclose(agent.value(OBS), expected)
        assert agent.compute_single_action(OBS[0], explore=True) != agent.policy.act(OBS[0]).action


def test_the_mean_and_the_spread_are_those_of_sampled_actions():
    with th.PPO(toys.Drift, SMALL.replace(initial_std=0.1)) as agent:
        agent.set_weights({"actor/head/kernel": np.zeros((8, 1)), "actor/head/bias": [0.25]})
        mean, std = agent.policy.mean_and_std(OBS[0])
        drawn = [agent.compute_single_action(OBS[0], explore=True) for _ in range(400)]
    np.testing.assert_allclose([mean, std], [[0.5], [0.2]], rtol=1e-6)  # the Box is 4 wide
    np.testing.assert_allclose([np.mean(drawn), np.std(drawn)], [0.5, 0.2], atol=0.03)


def test_an_lstm_critics_value_carries_its_memory():
    with th.PPO(toys.Drift, MEMORY) as agent:
        first = agent.value(OBS[0])
        agent.compute_single_action(OBS[0])
        assert agent.value(OBS[0], reward=0.0) != first == agent.value(OBS[0], episode_start=True)
        assert agent.value(OBS, episode_start=True)[0] == pytest.approx(first, abs=1e-6)


def test_the_kl_is_the_one_that_the_update_made():
    class Recorder(th.Tutor):
        steps = 10**6

        def teach(self, policy, rollout, step):
            self.rollout = rollout
            return {}

    config = SMALL.replace(
        epochs=1, minibatch_size=9999, rollout_steps=400, learning_rate=0.03, normalizer_steps=0
    )
    recorder = Recorder()
    with th.PPO(toys.Drift, config, tutor=recorder) as twin:
        twin.train()
    obs = recorder.rollout["inputs"].reshape(-1, 2)
    with th.PPO(toys.Drift, config.replace(target_kl=1e-4)) as agent:
        mean, std = agent.policy.mean_and_std(obs)
        kl = agent.train()["kl"]
        new_mean, new_std = agent.policy.mean_and_std(obs)
        assert agent.train()["learning_rate"] == pytest.approx(0.015)
    exact = np.log(new_std / std) + (std**2 + (mean - new_mean) ** 2) / (2 * new_std**2) - 0.5
    assert kl == pytest.approx(exact.mean(), rel=0.2)


def test_a_tutor_runs_when_the_critic_has_finished():
    class Watching(th.Tutor):
        steps = 48

        def teach(self, policy, rollout, step):
            self.seen = policy.scope.get_weights(["critic/head/kernel"]), threading.active_count()
            return {}

    tutor = Watching()
    with th.PPO(toys.Drift, SMALL.replace(epochs=30), tutor=tutor) as agent:
        agent.workers = 2  # as if the critic had a core of its own
        threads = threading.active_count()
        agent.train()
        assert_identical(tutor.seen[0], agent.scope.get_weights(["critic/head/kernel"]))
    assert tutor.seen[1] == threads


def test_an_exception_while_the_environments_are_closed_loses_nothing(saved, tmp_path):
    with th.PPO.load(saved / "ppo", toys.Drift) as agent:
        with pytest.raises(ZeroDivisionError), agent.environments_closed():
            raise ZeroDivisionError
        agent.save(tmp_path / "a")
        expected = agent.learn(48).get_weights()
    for path in (saved / "ppo", tmp_path / "a"):
        with th.PPO.load(path, toys.Drift) as agent:
            assert_identical(agent.learn(48).get_weights(), expected)


@pytest.mark.parametrize(
    ("algorithm", "config", "argument", "kind"),
    [
        (th.PPO, SMALL, "tutor", Nudging),
        (th.TD3, th.TD3Config(**OFF_POLICY), "exploration", Counting),
    ],
)
def test_a_typo_in_set_state_is_not_blamed_on_the_file(algorithm, config, argument, kind, tmp_path):
    with algorithm(toys.Drift, config, **{argument: kind()}) as agent:
        agent.save(tmp_path / "a")
    broken = type(kind.__name__, (kind,), {"set_state": lambda self, state: self.typo})
    with pytest.raises(AttributeError, match="typo"):
        algorithm.load(tmp_path / "a", toys.Drift, **{argument: broken()})
