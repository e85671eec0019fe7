"""`toys.Doors` raises on any illegal action, so whatever plays it is tested for legality."""

import numpy as np
import pytest

import tfharness as th
from tests import toys
from tests.agents.frozen import run_frozen
from tests.agents.test_ppo import MEMORY, SMALL
from tests.agents.test_resume import assert_resumes_exactly
from tests.agents.test_td3 import SMALL as OFF_POLICY

CASES = [
    (th.PPO, SMALL, "observation", (4,)),
    (th.PPO, MEMORY, "info", (3, 4)),
    (th.TD3, th.TD3Config(**OFF_POLICY), "method", (3, 4)),
    (th.DQN, th.DQNConfig(**OFF_POLICY), "info", (4,)),
]


@pytest.mark.parametrize(("algorithm", "config", "source", "counts"), CASES)
def test_training_resuming_evaluating_and_exports_keep_to_the_mask(
    algorithm, config, source, counts, tmp_path
):
    arguments = {"source": source, "counts": counts}
    agent = algorithm(toys.Doors, config, env_kwargs=arguments)
    agent.learn(48).evaluate(8)
    assert_resumes_exactly(agent, tmp_path, 48, 48, env=toys.Doors)
    with th.load_policy(tmp_path / "a") as policy:
        with th.WorkerPool(toys.Doors, policy, num_envs=1, env_kwargs=arguments) as pool:
            assert len(pool.collect(steps=20)) == 20
        th.export_policy(policy, tmp_path / "a.pb")
        env = toys.Doors(**arguments)
        observations, masks = [], []
        for seed in range(20):
            observations.append(env.reset(seed)[0])
            masks.append(np.concatenate(env.open))
        if source == "observation":
            obs = {key: np.array([o[key] for o in observations]) for key in observations[0]}
            feeds = {f"obs_{key}": value for key, value in obs.items()}
            expected = policy.act(obs).action
        else:
            feeds = {"obs": observations, "action_mask": masks}
            expected = policy.act(observations, mask=masks).action
            with pytest.raises(th.FeedError, match="mask="):
                policy.act(observations)
        if policy.state_size:
            feeds.update(state=np.zeros((20, policy.state_size)), prev_reward=np.zeros(20))
    assert run_frozen(tmp_path / "a.pb", feeds).tolist() == expected.tolist()


def test_the_loss_and_the_probabilities_are_over_the_legal_values_alone():
    with th.PPO(toys.Doors, SMALL.replace(learning_rate=0.0)) as agent:
        metrics = agent.train()
        agent.set_weights(
            {"actor/head/kernel": np.zeros((8, 4)), "actor/head/bias": np.log([1, 2, 3, 4])}
        )
        chances = agent.policy.probabilities([0], mask=[1, 0, 1, 0])
        drawn = [
            agent.compute_single_action([0], mask=[1, 0, 1, 0], explore=True) for _ in range(400)
        ]
    assert metrics["entropy"] == pytest.approx(np.log(2), abs=1e-3)
    assert abs(metrics["kl"]) < 1e-6
    np.testing.assert_allclose(chances, [0.25, 0, 0.75, 0], rtol=1e-6)
    np.testing.assert_allclose(np.bincount(drawn, minlength=4) / 400, chances, atol=0.06)


def test_td3s_target_is_the_best_legal_value():
    with th.TD3(toys.Doors, th.TD3Config([], replay_capacity=9, critics=1)) as agent:
        agent.set_weights(
            {
                "target_critic_0/head/kernel": np.zeros((1, 4)),
                "target_critic_0/head/bias": [1, 2, 3, 4],
            }
        )
        targets = agent.function(agent.target)(
            reward=[0, 0],
            discount=[1, 1],
            next_obs=[[0], [0]],
            noise=np.zeros((2, 0)),
            next_mask=[[1, 1, 0, 0], [1, 0, 1, 0]],
        )
    assert targets.tolist() == [2, 3]


def test_a_mask_that_allows_nothing_or_has_another_size_is_named():
    with th.PPO(toys.Doors, SMALL, env_kwargs={"dead_end": 2}) as agent:
        with pytest.raises(th.EnvError, match="allows nothing at step 6 of training"):
            agent.train()
        with pytest.raises(th.EnvError, match="at step 2 of evaluation episode 0"):
            agent.evaluate(1)
        with pytest.raises(th.SpaceError, match=r"has 3 values.*needs 4"):
            agent.compute_single_action([0], mask=[1, 1, 1])
