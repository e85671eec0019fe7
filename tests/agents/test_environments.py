"""Environments as people have them."""

import functools
import importlib.util

import numpy as np
import pytest

import tfharness as th
from tests import toys
from tests.agents.test_ppo import SMALL
from tests.agents.test_resume import assert_resumes_exactly
from tests.agents.test_td3 import SMALL as OFF_POLICY
from tests.support import assert_identical, python
from tfharness.rollout import evaluation
from tfharness.rollout.envs.batching import make_vector_env
from tfharness.rollout.envs.making import gym_libraries, make_env, registry_of

gym = next(gym_libraries())
needs_gymnasium = pytest.mark.skipif(
    not importlib.util.find_spec("gymnasium"), reason="needs gymnasium"
)


class Recorder(th.Tutor):
    steps = 10**6

    def teach(self, policy, rollout, step):
        self.rollout = rollout
        return {}


class Refilling(th.VectorEnv):
    single_observation_space = toys.spaces.Box(0, 99, (1,), np.float32)
    single_action_space = toys.Drift.action_space

    def __init__(self, num_envs):
        self.num_envs = num_envs
        self.obs, self.reward = np.zeros((num_envs, 1), np.float32), np.zeros(num_envs)
        self.ended = np.zeros(num_envs, bool)

    def reset(self, *, seed=None, options=None):
        return self.obs, {}

    def step(self, actions):
        actions[...] = 99
        self.obs += 1
        self.reward[:] = self.obs[:, 0]
        self.ended[:] = self.obs[:, 0] == 3
        info = {"final_obs": self.obs, "level": self.reward}
        return self.obs, self.reward, self.ended, np.zeros_like(self.ended), info

    get_state = set_state = close = lambda *arguments: None


def test_a_vector_env_may_refill_its_arrays():
    recorder = Recorder()
    with th.PPO(th.Batched(Refilling), SMALL.replace(rollout_steps=4), tutor=recorder) as agent:
        assert agent.train()["info/level"] == 3
    rollout = recorder.rollout
    assert rollout.inputs[:, 0, 0].tolist() == [0, 1, 2, 3]
    assert rollout["reward"][:, 0].tolist() == rollout.next_inputs[:, 0, 0].tolist() == [1, 2, 3, 4]
    assert dict(rollout)["terminated"][:, 0].tolist() == [False, False, True, False]
    with th.TD3(th.Batched(Refilling), th.TD3Config(**OFF_POLICY)) as agent:
        stored = agent.learn(3).replay[:]
    assert (stored.obs[:, 0].tolist(), stored.next_obs[:, 0].tolist()) == ([0, 1, 2], [1, 2, 3])
    assert np.abs(stored.action).max() <= 2


@pytest.mark.parametrize("workers", [0, 2])
def test_numbers_in_info_reach_metrics_evaluations_and_batches(workers):
    with th.PPO(toys.Doors, SMALL, workers=workers) as agent:
        metrics, result = agent.train(), agent.evaluate(18)
        with th.WorkerPool(toys.Doors, agent.policy, num_envs=2) as pool:
            batch, pooled = pool.collect(steps=9), pool.evaluate(3)
    assert (metrics["info/paid"], metrics["info/nested/steps"]) == (metrics["episode_return"], 5)
    for scored in (result, pooled):
        assert list(scored.info) == ["nested/steps", "paid"]
        assert scored.info["paid"].tolist() == scored.returns.tolist()
    assert np.flatnonzero(np.isfinite(batch.info["paid"])).tolist() == [4]
    assert batch[4].info["paid"] == batch.reward[:5].sum()


class WithExtras(toys.Drift):
    def step(self, action):
        *result, _ = super().step(action)
        return (*result, {"extras": {"step": np.int16(self.steps), "obs": result[0], "note": "a"}})


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.long)])
def test_extras_travel_with_each_step(workers):
    recorder = Recorder()
    with th.PPO(WithExtras, SMALL, workers=workers, tutor=recorder) as agent:
        for workers_wait in (False, True):
            agent._collector.workers_wait = workers_wait
            agent.train()
            extras, reached = recorder.rollout.extras, recorder.rollout.next_inputs
            assert (list(extras), extras["step"].dtype) == (["step", "obs"], np.int16)
            np.testing.assert_array_equal(extras["obs"], reached)
            np.testing.assert_allclose(extras["step"], 12 * reached[..., 1], atol=1e-5)


class ForRllib(toys.Sign):
    def __init__(self, env_config):
        super().__init__(shift=env_config.get("shift", 0) + env_config.worker_index)


def test_arguments_reach_ids_classes_and_rllibs_config():
    assert make_env(toys.PENDULUM, {"g": 3.0}).unwrapped.g == 3
    assert make_env("tests.toys:Sign", {"shift": 4}).shift == 4
    assert (make_env(ForRllib, {"shift": 5}).shift, make_env(ForRllib).shift) == (5, 0)
    for source in (toys.Sign, toys.PENDULUM):
        with pytest.raises(th.EnvError, match="shfit"):
            make_env(source, {"shfit": 1})
    for source in (".x:y", ":y", "a..b:Env-v0"):
        with pytest.raises(th.EnvError, match="module's name"):
            make_env(source)


def test_other_data_can_be_evaluated_and_arguments_that_are_not_data_are_asked_for(tmp_path):
    class Paying(toys.Sign):
        def __init__(self, pay=1.0, extra=None):
            super().__init__()
            self.pay = pay

        def step(self, action):
            obs, _, *rest = super().step(action)
            return (obs, self.pay, *rest)

    with th.PPO(Paying, SMALL, env_kwargs={"pay": 2, "extra": object()}) as agent:
        assert agent.evaluate(2).mean_return == 20
        assert agent.evaluate(2, env_kwargs={"pay": 3}).mean_return == 30
        assert agent.evaluate(2, env=Paying).mean_return == 10
        assert agent.evaluate(2, env=Paying(4), max_steps=6).returns.tolist() == [24, 24]
        with pytest.raises(th.ConfigError, match="episodes"):
            agent.evaluate(10**12)
        agent.save(tmp_path / "a")
    with pytest.raises(th.ConfigError, match="argument extra"):
        th.PPO.load(tmp_path / "a", Paying)
    with th.PPO.load(tmp_path / "a", Paying, env_kwargs={"extra": object()}) as agent:
        assert agent.evaluate(2).mean_return == 20


def test_an_episode_with_no_end_is_warned_of_and_then_given_up(monkeypatch):
    class Endless(toys.Drift):
        def step(self, action):
            return np.zeros(2), 0.0, False, False, {}

    monkeypatch.setattr(evaluation, "_LONG_EPISODE_STEPS", 5)
    monkeypatch.setattr(evaluation, "MAX_EPISODE_STEPS", 9)
    with th.PPO(Endless, SMALL) as agent, pytest.warns(th.HarnessWarning, match="time limit"):
        with pytest.raises(th.EnvError, match="after 9 steps"):
            agent.evaluate(2)


def test_an_id_that_only_this_process_knows_reaches_workers():
    entry_point = gym.spec(toys.CARTPOLE).entry_point
    gym.register("Brief-v0", entry_point=entry_point, max_episode_steps=2)
    try:
        for source in ("Brief-v0", functools.partial(gym.make, "Brief-v0")):
            with make_vector_env(source, 1, workers=1) as envs:
                envs.reset(seed=[0])
                assert [envs.step(np.zeros(1, int))[3][0] for _ in range(2)] == [False, True]
    finally:
        del registry_of(gym)["Brief-v0"]


def normalized_cartpole():
    return gym.wrappers.NormalizeReward(gym.wrappers.NormalizeObservation(gym.make(toys.CARTPOLE)))


@needs_gymnasium
def test_returns_are_raw_under_normalizing_wrappers_and_they_resume(tmp_path):
    agent = th.PPO(normalized_cartpole, SMALL.replace(rollout_steps=40))
    metrics, result = agent.train(), agent.evaluate(2)
    assert (metrics["episode_return"], metrics["mean_reward"]) == (metrics["episode_length"], 1)
    assert result.returns.tolist() == result.lengths.tolist()
    assert_resumes_exactly(agent, tmp_path, 120, 120, env=normalized_cartpole)


def vector_of(make, mode, num_envs=3):
    return gym.vector.SyncVectorEnv([make] * num_envs, autoreset_mode=mode)


@needs_gymnasium
@pytest.mark.long
def test_every_autoreset_mode_of_gymnasium_trains_alike(tmp_path):
    class Doors(toys.Doors, gym.Env):
        def reset(self, seed=None, options=None):
            gym.Env.reset(self, seed=seed)
            return super().reset(self.np_random.integers(2**31))

    weights = []
    for mode in gym.vector.AutoresetMode:
        with th.PPO(vector_of(Doors, mode), SMALL.replace(num_envs=8)) as agent:
            metrics = agent.train()
            assert (metrics["steps"], metrics["episode_length"]) == (48, 5)
            assert metrics["info/paid"] == metrics["episode_return"]
            assert agent.evaluate(2).lengths.tolist() == [5, 5]
            weights.append(agent.get_weights())
        assert_identical(weights[-1], weights[0])
    source = th.Batched(functools.partial(vector_of, Doors, mode))
    assert_resumes_exactly(th.PPO(source, SMALL), tmp_path, 48, 48, env=source, workers=2)


@needs_gymnasium
@pytest.mark.parametrize("lstm_size", [0, 2])
def test_the_step_that_a_vector_env_spends_on_restarting_is_left_out(lstm_size, tmp_path):
    def make():
        native = gym.make_vec(toys.CARTPOLE, 3, max_episode_steps=4)
        return gym.wrappers.vector.NormalizeReward(native)

    config = SMALL.replace(rollout_steps=10, lstm_size=lstm_size)
    with th.PPO(make(), config) as agent:
        metrics = agent.train()
        assert (metrics["episodes"], metrics["episode_return"]) == (6, 4)
        assert agent.policy.normalizer.count == agent.critic_graph.normalizer.count == 24
        assert agent.evaluate(4).returns.tolist() == [4] * 4


def test_an_installed_packages_id_is_found_through_its_entry_point():
    program = "import tfharness as th; th.testing.check_env('DeepMimic-v0', steps=2)"
    assert python("-c", program) == (0, "", "")
