import numpy as np
import pytest
from hypothesis import given, strategies

import deepmimic
import tfharness as th
from deepmimic.character.kinematics import Body
from deepmimic.geometry import quaternion as quat
from deepmimic.sim import reward
from deepmimic.sim.clips import ClipSet, Moments
from deepmimic.sim.interfaces import NativeInterface
from deepmimic.training import recipe
from deepmimic.training.rehearsal.config import RehearsalConfig
from deepmimic.training.rehearsal.memory import StepMemory
from deepmimic.training.rehearsal.table import ClipTable, error_weights
from deepmimic.training.rehearsal.tutor import Rehearsal


def interface_for(*skills):
    return NativeInterface(ClipSet([deepmimic.load_skill(name).clip for name in skills]), 1 / 30)


def test_the_parts_cover_the_observation():
    parts = interface_for("walk").parts
    columns = np.arange(175)
    np.testing.assert_array_equal(np.concatenate([columns[p] for p in parts.values()]), columns)


@pytest.mark.parametrize("skill", ["run", "kick"])
def test_one_observation_foretells_the_clips_side_of_the_next_ones(skill):
    rng = np.random.RandomState(0)
    with deepmimic.DeepMimicVectorEnv(skill, 8, fall_contact_bodies=()) as envs:
        seen = [envs.reset(options={"phase": np.arange(8) / 10})[0]]
        seen += [envs.step(0.2 * rng.randn(8, 28))[0] for _ in range(7)]
        table = ClipTable(envs.task.interface)
        moments = table.moments(seen[0], len(seen))
        np.testing.assert_allclose(moments.times[-1], envs.task.now(np.arange(8)).times, atol=1e-7)
    columns = table.interface.parts["reference_pose"]
    # The nearest row is up to 0.5 ms away, in which a joint at 17 rad/s turns 0.009.
    np.testing.assert_allclose(
        table.ideal(moments)[..., columns], np.array(seen)[..., columns], atol=0.009
    )


@pytest.mark.parametrize(
    ("term", "part", "link", "tolerance"),
    [
        ("pose", "rotations", "right_knee", 1e-6),
        ("velocity", "spins", "right_knee", 1e-6),
        ("root", "root_position", None, 1e-6),
        ("root", "root_velocity", None, 1e-6),
        ("com", "root_velocity", None, 1e-6),
        ("ends", "rotations", "left_elbow", 0.05),  # the centre of mass moves with the hand
    ],
)
def test_the_errors_read_from_an_observation_are_those_of_the_reward(term, part, link, tolerance):
    interface = interface_for("walk")
    character = interface.character
    at = Moments(np.array([0]), np.array([0.3]))
    reference = Body.from_pose(character, interface.clips.sample(at))
    values = getattr(reference.pose, part).copy()
    changed = values[0] if link is None else values[0, character.index[link]]
    if part == "rotations":
        changed[:] = quat.multiply(changed, quat.about(quat.Z, 0.3))
    else:
        changed += 0.3 * quat.Z
    actual = Body.from_pose(character, reference.pose._replace(**{part: values}))

    errors = interface.observe(actual, reference, at) - interface.observe(reference, reference, at)
    exponents = dict(zip(reward.WEIGHT_AND_SCALE, errors[0] ** 2 @ error_weights(interface)))
    expected = -np.log(reward.reward(character, actual, reference)[1][term][0])
    assert exponents[term] == pytest.approx(expected, rel=tolerance)


def test_a_clip_that_does_not_loop_is_practised_only_to_its_end():
    at = Moments(np.zeros(3, int), np.array([0.0, 1.5, 1.6]))  # the kick lasts 1.53 s
    assert ClipTable(interface_for("kick")).playing(at).tolist() == [True, True, False]
    assert ClipTable(interface_for("run")).playing(at).all()


@given(
    strategies.lists(strategies.lists(strategies.booleans(), min_size=2, max_size=2), min_size=1)
)
def test_only_the_last_step_of_a_window_may_end_an_episode(ended):
    expected = [
        [t, env]
        for t in range(len(ended) - 3)
        for env in (0, 1)
        if not any(row[env] for row in ended[t : t + 2])
    ]
    assert StepMemory(None, None, None, np.array(ended)).windows().tolist() == expected


def test_a_short_rehearsal_teaches_the_actor_to_follow_the_clip():
    skill, changes = deepmimic.load_skill("crawl"), {"rehearsal_steps": 3000, "num_envs": 10}
    config, rules = recipe.settings_for(skill, False, changes)
    tutor = Rehearsal(interface_for("crawl"), RehearsalConfig(3000, 8, rehearsal_units=64), 0, 0)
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
