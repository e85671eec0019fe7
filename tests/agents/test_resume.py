import numpy as np
import pytest

import tfharness as th
from tests import toys
from tests.agents.test_ppo import MEMORY, SMALL
from tests.agents.test_td3 import SMALL as OFF_POLICY
from tests.support import assert_identical, python
from tfharness import checkpoint

STEERED = MEMORY.replace(
    target_kl=th.Schedule.linear(0.02, 0.01, 150), action_std=th.Schedule.linear(1, 0.5, 150)
)


class Counting(th.Exploration):
    def __init__(self):
        self.calls = 0

    def __call__(self, ctx):
        self.calls += 1
        return ctx.action + np.sin(self.calls)


class Nudging(th.Tutor):
    steps, lessons = 96, 0

    def teach(self, policy, rollout, step):
        self.lessons += 1
        bias = policy.get_weights()["actor/head/bias"]
        policy.set_weights({"actor/head/bias": bias + self.lessons})
        return {"lessons": self.lessons}

    def get_state(self):
        return self.lessons if self.lessons < 2 else None

    def set_state(self, state):
        self.lessons = state


def assert_resumes_exactly(agent, tmp_path, first, second, **options):
    with agent:
        agent.learn(first).save(tmp_path / "a")
        expected = agent.learn(second).get_weights()
    with th.load_agent(tmp_path / "a", **options) as resumed:
        assert_identical(resumed.learn(second).get_weights(), expected)
        assert (type(resumed), resumed.steps, resumed.episodes) == (
            type(agent),
            agent.steps,
            agent.episodes,
        )


@pytest.mark.smoke
@pytest.mark.parametrize("env", [toys.CARTPOLE, toys.PENDULUM, toys.OldDrift])
def test_ppo_resumes_exactly(env, tmp_path):
    assert_resumes_exactly(th.PPO(env, SMALL, seed=4), tmp_path, 48, 96, env=env)


def test_a_tutor_alone_trains_the_actor_at_first_and_resumes(tmp_path):
    config = SMALL.replace(num_envs=3, rollout_steps=16)
    with th.PPO(toys.PENDULUM, config, tutor=Nudging()) as agent:
        rows = [agent.train(), agent.train()]
        assert agent.get_weights()["actor/head/bias"].tolist() == [1 + 2]
        rows.append(agent.train())
    assert [(row.get("lessons"), "kl" in row) for row in rows] == [(1, 0), (2, 0), (None, 1)]
    agent = th.PPO(toys.PENDULUM, config, tutor=Nudging())
    assert_resumes_exactly(agent, tmp_path, 48, 96, env=toys.PENDULUM, tutor=Nudging())
    with pytest.warns(th.HarnessWarning, match="tutor"):
        th.PPO.load(tmp_path / "a", toys.PENDULUM).close()
    with pytest.raises(th.ConfigError, match="Tutor"):
        th.PPO(toys.PENDULUM, tutor=Nudging)


@pytest.mark.long
def test_ppo_resumes_exactly_in_a_new_process_with_other_workers(tmp_path):
    with th.PPO(toys.Nested, STEERED, workers=3) as agent:
        agent.learn(96).save(tmp_path / "run[1] é" / "a")
        expected = agent.learn(96).get_weights()
    moved = tmp_path / "moved"
    (tmp_path / "run[1] é").rename(moved)
    program = """
import sys, tfharness as th
th.PPO.load(sys.argv[1], "tests.toys:Nested", workers=2).learn(96).save(sys.argv[1])
"""
    assert python("-c", program, moved / "a").status == 0
    assert_identical(checkpoint.read(moved / "a")["weights"], expected)


@pytest.mark.parametrize(
    ("algorithm", "env", "stop"),
    [
        (th.TD3, toys.Drift, 7),
        (th.TD3, toys.Nested, 33),
        (th.DDPG, toys.Drift, 20),
        (th.DDPG, toys.PENDULUM, 77),
    ],
)
def test_off_policy_agents_resume_exactly_at_any_step(algorithm, env, stop, tmp_path):
    assert_resumes_exactly(
        algorithm(env, algorithm.config_type(**OFF_POLICY)), tmp_path, stop, 40, env=env
    )


def test_a_users_exploration_is_restored_and_asked_for(tmp_path):
    agent = th.TD3(toys.Drift, th.TD3Config(**OFF_POLICY), exploration=Counting())
    assert_resumes_exactly(agent, tmp_path, 25, 10, env=toys.Drift, exploration=Counting())
    with th.TD3.load(tmp_path / "a", toys.Drift) as agent:
        assert agent.compute_single_action([0, 0]).shape == (1,)
        with pytest.raises(th.ConfigError, match="exploration=Counting"):
            agent.learn(1)


def test_the_replay_buffer_can_be_left_out(tmp_path):
    with th.TD3(toys.Drift, th.TD3Config(**OFF_POLICY)) as agent:
        agent.learn(30).save(tmp_path / "a", replay=False)
    with th.TD3.load(tmp_path / "a", toys.Drift) as agent:
        assert (len(agent.replay), agent.updates) == (0, 11)
        assert agent.learn(25).updates == 11 + 6


def test_an_environment_saves_itself_or_is_said_to_start_anew(tmp_path):
    config = SMALL.replace(rollout_steps=1)
    assert_resumes_exactly(th.PPO(toys.SelfSaving, config), tmp_path, 3, 3, env=toys.SelfSaving)
    with th.PPO(toys.Unseeded, config) as agent:
        agent.learn(3).save(tmp_path / "a")
    with th.PPO.load(tmp_path / "a", toys.Unseeded) as agent:
        with pytest.warns(th.HarnessWarning, match="new episodes"):
            assert agent.learn(3).steps == 6


def test_loading_acting_and_saving_again_step_no_environment(tmp_path):
    with th.PPO(toys.Drift, SMALL.replace(rollout_steps=5)) as agent:
        agent.learn(15).save(tmp_path / "a")
        expected = agent.learn(15).get_weights()
    with th.PPO.load(tmp_path / "a", toys.Raises) as agent:
        agent.compute_single_action([0, 0])
        agent.save(tmp_path / "b")
    with th.PPO.load(tmp_path / "b", toys.Drift) as agent:
        assert_identical(agent.learn(15).get_weights(), expected)


def test_saving_replaces_no_training_state_and_no_file_of_the_users(tmp_path):
    (tmp_path / "model.pb").write_text("mine")
    with th.PPO(toys.Drift, SMALL) as agent:
        agent.save(tmp_path / "a")
        for save in (
            lambda: agent.policy.save(tmp_path / "a"),
            lambda: agent.save(tmp_path / "model.pb"),
            lambda: th.export_policy(agent.policy, tmp_path / "model.pb"),
        ):
            with pytest.raises(th.FileError, match="Won't write over"):
                save()
        agent.policy.save(tmp_path / "a", overwrite=True)
        agent.policy.save(tmp_path / "a")


def test_a_mismatched_checkpoint_is_refused(tmp_path):
    path = tmp_path / "a"
    with th.PPO(toys.Drift, SMALL) as agent:
        agent.save(path)
        agent.policy.save(tmp_path / "policy")
    for load, message in [
        (lambda: th.PPO.load(path, toys.PENDULUM), r"observation_space Box.*\(2,\).*\(3,\)"),
        (
            lambda: th.PPO.load(path, toys.Drift, config=SMALL.replace(hidden_sizes=[9])),
            "needs shape",
        ),
        (lambda: th.TD3.load(path, toys.Drift), "holds a PPO agent"),
        (lambda: th.PPO.load(tmp_path / "policy", toys.Drift), "load_policy"),
        (lambda: th.PPO.load(path), "Pass it as env"),
    ]:
        with pytest.raises(th.HarnessError, match=message):
            load()


def test_a_checkpoint_cannot_name_code_to_run(tmp_path):
    with th.PPO("tests.toys:Drift", SMALL) as agent:
        agent.save(tmp_path / "a")
    with pytest.raises(th.ConfigError, match="Pass it as env"):
        th.PPO.load(tmp_path / "a")


def test_weights_with_nan_never_replace_a_checkpoint(tmp_path):
    with th.PPO(toys.Drift, SMALL) as agent:
        agent.save(tmp_path / "a")
        good = (tmp_path / "a").read_bytes()
        agent.set_weights({"critic/head/bias": [np.nan]})
        for call in (lambda: agent.save(tmp_path / "a"), agent.train):
            with pytest.raises(th.NonFiniteError):
                call()
    assert (tmp_path / "a").read_bytes() == good
