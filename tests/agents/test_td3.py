import numpy as np
import pytest

import tfharness as th
from tests import toys

SMALL = {"hidden_sizes": [16], "warmup_steps": 20, "batch_size": 8, "replay_capacity": 50}


@pytest.mark.parametrize("algorithm", [th.TD3, th.DDPG])
@pytest.mark.long
def test_learns_to_swing_the_pendulum_up(algorithm):
    with algorithm(toys.PENDULUM, algorithm.config_type(hidden_sizes=[64, 64])) as agent:
        agent.learn(3000)
        # At this size TD3 may dip after it has learned, as Stable-Baselines3's does at the same
        # settings (benchmarks/learning.py). When it does depends on the CPU's rounding.
        returns = (agent.learn(1000).evaluate(30).mean_return for _ in range(4))
        assert any(mean_return > -250 for mean_return in returns)  # a random policy gets -1200


@pytest.mark.parametrize("algorithm", [th.TD3, th.DDPG])
def test_learns_to_hold_a_drifting_point(algorithm):
    config = algorithm.config_type(hidden_sizes=[32, 32], warmup_steps=200, batch_size=32)
    with algorithm(toys.Drift, config) as agent:
        assert agent.learn(900).evaluate(30).mean_return > -2  # standing still earns about -6


@pytest.mark.parametrize(("truncated", "value"), [(True, 2.0), (False, 1.0)])
def test_q_values_reach_their_closed_form(truncated, value):
    class OneStep(toys.Drift):
        def reset(self, seed=None):
            return np.zeros(2), {}

        def step(self, action):
            return np.zeros(2), 1 - (action[0] - 0.5) ** 2, not truncated, truncated, {}

    config = th.TD3Config(
        hidden_sizes=[32, 32], warmup_steps=300, gamma=0.5, target_noise=0.0, tau=0.1
    )
    with th.TD3(OneStep, config) as agent:
        grid = np.linspace(-1, 2, 7)[:, None]
        q = agent.learn(1500).policy.q_values(np.zeros(2), grid)
        np.testing.assert_allclose(q, [value - (grid[:, 0] - 0.5) ** 2] * 2, atol=0.2)
        assert agent.compute_single_action(np.zeros(2))[0] == pytest.approx(0.5, abs=0.25)


@pytest.mark.smoke
def test_the_actor_and_the_targets_wait_for_the_delay():
    with th.TD3(toys.Drift, th.TD3Config(**SMALL, tau=0.25)) as agent:
        start, one, two = (agent.learn(steps).get_weights() for steps in (19, 1, 1))
    changed = {name.split("/")[0] for name in start if not np.array_equal(start[name], one[name])}
    assert changed == {"obs_norm", "critic_0", "critic_1", "critic_adam"}
    for name in ("actor/head/kernel", "critic_1/head/kernel"):
        assert not np.array_equal(start[name], two[name])
        np.testing.assert_allclose(
            two[f"target_{name}"], 0.75 * start[name] + 0.25 * two[name], atol=1e-7
        )


def test_the_buffer_holds_what_was_executed_and_exploration_can_ask_the_critic():
    executed, asked = [], []

    class Watched(toys.Nested):
        def step(self, action):
            executed.append([*action["move"][0], action["move"][1]])
            return super().step(action)

    class Wild(th.Exploration):
        def __call__(self, ctx):
            asked.append(ctx.policy.q_values(ctx.obs, [ctx.action] * 3).shape)
            assert "actor/head/kernel" in ctx.policy.get_weights()
            return {**ctx.action, "move": (3 * ctx.rng.randn(1), ctx.step % 3)}

    with th.DDPG(Watched, th.DDPGConfig(**SMALL), exploration=Wild()) as agent:
        stored = np.column_stack(agent.learn(30).replay[:].action["move"])
    assert stored.tolist() == executed
    assert (np.abs(stored[:, 0]).max(), asked) == (2, [(1, 3)] * 30)


def test_takes_purely_discrete_actions_and_refuses_unbounded_ones():
    with th.TD3(toys.CARTPOLE, th.TD3Config(**SMALL)) as agent:
        obs = agent.learn(30).replay[-1].obs
        assert agent.compute_single_action(obs) == agent.policy.q_values(obs, [0, 1])[0].argmax()
    with pytest.raises(th.SpaceError, match="finite bounds"):
        th.TD3(type("Free", (toys.Drift,), {"action_space": toys.spaces.Box(0, np.inf, (1,))}))
