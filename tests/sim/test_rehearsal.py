import numpy as np
import pytest
from hypothesis import given, strategies

import deepmimic
import tfharness as th
from deepmimic.sim.interfaces import NativeInterface
from deepmimic.sim.reward import WEIGHT_AND_SCALE
from deepmimic.training import recipe
from deepmimic.training.rehearsal.config import RehearsalConfig
from deepmimic.training.rehearsal.course import Course, error_weights
from deepmimic.training.rehearsal.tutor import Rehearsal

PARTS = NativeInterface.parts


def play(skill, steps):
    """The course, and what some jittering characters observed and were told."""
    rng = np.random.RandomState(0)
    with deepmimic.DeepMimicVectorEnv(skill, 8, fall_contact_bodies=()) as envs:
        seen = [envs.reset(options={"phase": np.arange(8) / 10})[0]]
        for _ in range(steps):
            obs, *_, info = envs.step(0.2 * rng.randn(8, 28))
            seen.append(obs)
        return Course(envs.task.interface), np.array(seen), info


def test_the_parts_cover_the_observation():
    columns = np.arange(NativeInterface.observation_size)
    np.testing.assert_array_equal(np.concatenate([columns[p] for p in PARTS.values()]), columns)


@pytest.mark.parametrize("skill", ["run", "kick"])
def test_one_observation_foretells_the_clips_side_of_the_next_ones(skill):
    course, seen, _ = play(skill, 7)
    ideal = course.ideal(course.times(seen[0], len(seen)))
    for name in ("sines", "cosines", "reference_pose"):
        np.testing.assert_allclose(ideal[..., PARTS[name]], seen[..., PARTS[name]], atol=0.04)


def test_the_errors_read_from_an_observation_are_those_of_the_reward():
    course, seen, info = play("walk", 5)
    errors = np.square(seen[-1] - course.ideal(course.times(seen[-1], 1))[0]) @ error_weights()
    terms = dict(zip(WEIGHT_AND_SCALE, np.exp(-errors.T)))
    for name, tolerance in dict(pose=1e-5, com=1e-5, root=0.1, velocity=0.15, ends=0.3).items():
        np.testing.assert_allclose(terms[name], info[f"reward_{name}"], atol=tolerance)


def test_a_clip_that_does_not_loop_is_practised_only_to_its_end():
    kick, run = (
        Course(NativeInterface(deepmimic.load_skill(n).clip, 1 / 30)) for n in ("kick", "run")
    )
    times = np.array([0.0, 1.5, 1.6])  # the kick lasts 1.53 s
    assert (kick.playing(times).tolist(), run.playing(times).all()) == ([True, True, False], True)


@given(
    strategies.lists(strategies.lists(strategies.booleans(), min_size=2, max_size=2), min_size=1)
)
def test_only_the_last_step_of_a_window_may_end_an_episode(ended):
    tutor = Rehearsal(None, RehearsalConfig(), 0, 0)
    tutor.set_state({"memory": {"ended": np.array(ended)}, "weights": {}})
    expected = [
        [t, env]
        for t in range(len(ended) - 3)
        for env in (0, 1)
        if not any(row[env] for row in ended[t : t + 2])
    ]
    assert tutor._windows().tolist() == expected


def test_a_short_rehearsal_teaches_the_actor_to_follow_the_clip():
    skill, changes = deepmimic.load_skill("crawl"), {"rehearsal_steps": 3000, "num_envs": 10}
    config, rules = recipe.settings_for(skill, False, changes)
    tutor = Rehearsal(skill.clip, RehearsalConfig(3000, 8, rehearsal_units=64), 0, 0)
    envs = th.Batched(lambda count: deepmimic.DeepMimicVectorEnv(skill, count, **rules))
    with th.PPO(envs, config, tutor=tutor) as agent:
        before = deepmimic.evaluate(skill, agent.policy, 8, max_seconds=0.5).mean_reward
        after = deepmimic.evaluate(skill, agent.learn(3000).policy, 8, max_seconds=0.5).mean_reward
    assert after > before + 0.02


@pytest.mark.parametrize(
    "setting",
    [{"rehearsal_steps": -1}, {"rehearsal_horizon": 1000}, {"rehearsal_rate": "fast"}],
)
def test_a_bad_setting_is_refused_by_name(setting):
    with pytest.raises(th.ConfigError, match=next(iter(setting))):
        recipe.settings_for(deepmimic.load_skill("run"), False, setting)


def test_fine_tuning_rehearses_only_when_asked():
    skill = deepmimic.load_skill("backflip")
    cases = (False, {}), (True, {}), (True, {"rehearsal_steps": 7})
    lengths = [recipe.rehearsal_for(skill, *case).rehearsal_steps for case in cases]
    assert lengths == [400_000, 0, 7]
