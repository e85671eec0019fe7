from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, strategies

import deepmimic
import tfharness as th
from deepmimic.character.kinematics import Body
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.key_frames import Moments
from deepmimic.sim import reward
from deepmimic.sim.interfaces import LookaheadInterface, NativeInterface
from deepmimic.skills.catalogue import load_skills
from deepmimic.training import base_model
from deepmimic.training.config import EvaluationConfig, TrainConfig, WarmStart, resolve
from deepmimic.training.rehearsal.optimizer import Soap
from deepmimic.training.rehearsal.reference_table import ReferenceTable, error_weights
from deepmimic.training.rehearsal.replay import Replay
from deepmimic.training.rehearsal.tutor import Rehearsal
from deepmimic.training.rehearsal.world_model import WorldModel
from tfharness import checkpoint
from tfharness.toolkit import tf

RUN = load_skills("run")


def interface_for(*skills, kind=NativeInterface):
    return kind(deepmimic.Rules().motions(load_skills(skills)), 1 / 30)


def table_for(*skills):
    kind = NativeInterface if len(skills) == 1 else LookaheadInterface
    return ReferenceTable(interface_for(*skills, kind=kind))


def replay_of(ended):
    return Replay(None, None, None, np.array(ended), None, None, None)


def test_the_parts_cover_the_observation():
    parts = interface_for("walk").parts
    columns = np.arange(175)
    np.testing.assert_array_equal(np.concatenate([columns[p] for p in parts.values()]), columns)


@pytest.mark.parametrize("skills", [["run"], ["run", "kick"]])
def test_the_table_foretells_the_clips_part_of_each_observation(skills):
    table, rng = table_for(*skills), np.random.RandomState(0)
    rules = {"fall_contact_bodies": (), "interface": table.interface.name, "engine": "mujoco"}
    with deepmimic.DeepMimicVectorEnv(skills, 8, **rules) as envs:
        obs, _ = envs.reset(seed=0)
        for _ in range(7):
            after, *_, info = envs.step(0.2 * rng.randn(8, 28))
            foretold = table.clip_obs(Moments(info["extras"]["clip"], info["extras"]["time"]))
            assert np.percentile(np.abs(foretold - obs[:, ~table.is_simulated]), 95) < 0.02
            obs = after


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
    reference = Body.from_pose(character, interface.motions.sample(at))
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


def test_a_clip_that_does_not_loop_is_imagined_only_to_its_end():
    at = Moments(np.zeros(3, int), np.array([0.0, 1.5, 1.6]))  # the kick lasts 1.53 s
    assert table_for("kick").loss_weights(at, 1).tolist() == [1, 1, 0]
    assert table_for("kick").loss_weights(at.later(0.01), 30).tolist() == [1, 30, 0]
    assert table_for("run").loss_weights(at, 30).tolist() == [1, 1, 1]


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
    assert replay_of(ended).windows().tolist() == expected


@given(strategies.lists(strategies.booleans(), min_size=1), strategies.integers(1, 5))
def test_the_steps_that_follow_a_start_are_known_until_its_episode_or_the_memory_ends(ended, steps):
    starts = np.arange(len(ended))
    replay = replay_of(np.array(ended)[:, None])
    times, known = replay.following(starts, 0 * starts, steps)
    for start in starts:
        count = min([*ended[start:-1], True].index(True), steps)
        assert known[:, start].tolist() == [True] * count + [False] * (steps - count)
        assert times[: count + 1, start].tolist() == list(range(start, start + count + 1))


@given(strategies.lists(strategies.sampled_from(["on", "on", "fall", "timeout"]), min_size=1))
def test_each_step_knows_how_soon_its_own_episode_fails(outcomes):
    column = np.array(outcomes)[:, None]
    replay = Replay(None, None, column == "fall", column != "on", None, None, None)
    for start, steps in enumerate(replay.steps_to_failure()[:, 0]):
        ends = [(n, outcome) for n, outcome in enumerate(outcomes[start:]) if outcome != "on"]
        assert steps == (ends[0][0] if ends and ends[0][1] == "fall" else -1)


def test_the_real_actions_and_what_the_model_missed_give_the_real_steps():
    table, rng = table_for("walk"), np.random.RandomState(0)
    view = SimpleNamespace(
        columns=np.flatnonzero(table.is_simulated), size=table.is_simulated.sum()
    )
    states, actions, features = (
        rng.standard_normal(shape).astype(np.float32)
        for shape in [(4, 2, view.size), (3, 2, 28), (3, 2, table.feature_size)]
    )
    with th.GraphScope(0) as scope:
        with scope.build():
            model = WorldModel(scope, "model", table, view, 8)
            contexts = model.contexts(tf.constant(features))
            missed = model.residuals(tf.constant(states), tf.constant(actions), contexts)
            state = tf.constant(states[0])
            for step, context in enumerate(contexts):
                state = model(state, actions[step], context)[0] + missed[step]
        last = scope.function({}, state)
        scope.initialize()
        np.testing.assert_allclose(last(), states[-1], atol=1e-4)


def test_the_optimizer_solves_a_regression_whose_inputs_are_nearly_the_same():
    rng = np.random.RandomState(0)
    inputs = rng.randn(200, 1) + 0.02 * rng.randn(200, 8)
    truth = rng.randn(8, 3)
    with th.GraphScope() as scope:
        with scope.build():
            kernel = scope.variable("kernel", np.zeros((8, 3)))
            feeds = {"x": scope.placeholder("x", [None, 8]), "y": scope.placeholder("y", [None, 3])}
            loss = tf.reduce_mean(tf.square(tf.matmul(feeds["x"], kernel) - feeds["y"]))
            soap = Soap(scope, "soap", {"kernel": kernel}, loss, feeds, loss)
        scope.initialize()
        batches = [{"x": x, "y": x @ truth} for x in inputs[rng.randint(200, size=(500, 32))]]
        for rate in (0.05, 0.01):
            soap.descend(batches, rate)
        np.testing.assert_allclose(soap.averages()["kernel"], truth, atol=0.05)


def test_the_base_model_acts_alike_once_it_is_fitted_to_one_clip():
    native, lookahead = (
        interface_for("run", kind=k) for k in (NativeInterface, LookaheadInterface)
    )
    at = Moments(np.zeros(20, int), np.arange(20) / 26)
    actual, reference = (
        Body.from_pose(native.character, native.motions.sample(at.later(lag))) for lag in (0.02, 0)
    )
    with deepmimic.load_policy(base_model.PATHS["bullet"]) as base, th.GraphScope() as scope:
        space = th.Space(np.full(175, -np.inf, np.float32), np.full(175, np.inf, np.float32))
        single = type(base)(scope, space, base.action_space, base.config)
        scope.initialize()
        single.set_weights(base_model.for_one_clip(base.get_weights(), native, 0.02))
        expected = base.act(lookahead.observe(actual, reference, at)).action
        found = single.act(native.observe(actual, reference, at)).action
    assert np.std(found - expected) < 0.1 * np.std(expected)


def test_a_model_that_explodes_leaves_every_weight_finite():
    sizes = {"num_envs": 2, "rollout_steps": 15, "hidden_sizes": [4], "rehearsal_units": 8}
    config = resolve(RUN, {**sizes, "rehearsal_steps": 100, "rehearsal_horizon": 8})
    tutor = Rehearsal(table_for("run"), config.rehearsal, 0)
    envs = th.Batched(lambda count: deepmimic.DeepMimicVectorEnv(RUN, count, **config.rules))
    with th.PPO(envs, config.ppo, tutor=tutor) as agent:
        state = agent.learn(60).tutor.get_state()
        wild = {
            name: 300 * value if name.endswith("kernel") and "model/" in name else value
            for name, value in state["weights"].items()
        }
        tutor.close()
        tutor.set_state({**state, "weights": wild})
        weights = agent.learn(30).tutor.get_state()["weights"]
    assert all(np.isfinite(value).all() for value in weights.values())


@pytest.mark.parametrize(
    ("scores", "stops"),
    [
        ([], False),
        ([0.95], False),
        ([0.9, 0.92], False),
        ([0.9, 0.905], True),
        ([0.9, 0.3], True),
        ([0.5] * 8, False),
        ([0.5] * 9, True),
        ([0.5] * 8 + [0.52], False),
    ],
)
def test_a_run_stops_once_its_score_has_stopped_rising(scores, stops):
    evaluations = [(100 * (number + 1), score) for number, score in enumerate(scores)]
    assert EvaluationConfig(eval_patience=100).has_stopped_rising(evaluations) == stops


@pytest.mark.parametrize(
    "setting",
    [
        {"rehearsal_steps": -1},
        {"rehearsal_horizon": 1000},
        {"rehearsal_rate": "fast"},
        {"engine": "ode"},
        {"interface": "pybullet"},
        {"eval_episodes": 0},
        {"retry_chance": 0.5},
    ],
)
def test_a_bad_setting_is_refused_by_name(setting):
    with pytest.raises(th.ConfigError, match=next(iter(setting))):
        resolve(RUN, setting)


def test_fine_tuning_rehearses_only_when_asked():
    bare = WarmStart({"hidden_sizes": [3]}, has_world_model=False)
    cases = ({}, None), ({}, bare), ({"rehearsal_steps": 7}, bare), ({}, WarmStart({}, True))
    steps = [resolve(RUN, *case).rehearsal.rehearsal_steps for case in cases]
    assert steps == [300_000, 0, 7, 300_000]


def test_only_a_rehearsal_from_the_tracker_goes_gently_and_dwells_on_falls():
    tracker = WarmStart({}, has_world_model=True, is_tracker=True)
    usual, gentle = (resolve(RUN, {}, start) for start in (WarmStart({}, True), tracker))
    assert gentle.rehearsal.rehearsal_rate < usual.rehearsal.rehearsal_rate
    assert gentle.rehearsal.rehearsal_focus > usual.rehearsal.rehearsal_focus == 0
    assert resolve(RUN, {"rehearsal_steps": 7}, tracker).rehearsal.rehearsal_steps == 7
    assert resolve(RUN, {"rehearsal_steps": 0}, tracker).curriculum.rewind_chance == 0
    for acrobatic in ("cartwheel", "roll", "crawl"):
        assert resolve(load_skills(acrobatic), {}, tracker).rehearsal == usual.rehearsal


def test_a_setting_wins_over_the_start_and_the_preset_and_a_checkpoint_holds_them_all(tmp_path):
    start = WarmStart({"hidden_sizes": [3], "activation": "relu"}, has_world_model=True)
    config = resolve(RUN, {"activation": "tanh", "substeps": 5, "min_reward": 0.1}, start)
    assert (config.ppo.hidden_sizes, config.ppo.activation) == ((3,), "tanh")
    assert (config.task.substeps, config.task.engine, config.rules["min_reward"]) == (
        5,
        "bullet",
        0.1,
    )
    assert len(config.settings) == sum(map(len, config.to_dict().values()))
    checkpoint.write(tmp_path / "a", config.to_dict())
    assert TrainConfig.from_dict(checkpoint.read(tmp_path / "a")) == config
