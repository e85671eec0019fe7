"""What a checkpoint doesn't say is asked for."""

import functools
import json
import pickle
import shutil
import sys
import types

import numpy as np
import pytest

import tfharness as th
from tests.agents.frozen import run_frozen
from tests.importers.cases import IMPORTED, TOLERANCE, box_lopsided, import_case, largest_error
from tests.importers.oracles import toy
from tfharness import checkpoint
from tfharness.graph.compat import tf
from tfharness.importers.reading.files import load_pickle
from tfharness.importers.rllib import checkpoint as rllib_checkpoint
from tfharness.importers.spaces import unbounded_box
from tfharness.importers.vec_normalize import read_normalizer
from tfharness.policies.imported.layers import make_layers
from tfharness.rollout.evaluation import evaluate


@pytest.fixture
def copy(tmp_path):
    return lambda name: shutil.copytree(IMPORTED / name, tmp_path / "case")


@pytest.fixture
def write_model(tmp_path, monkeypatch):
    """Writes a Stable-Baselines pickle of a PPO2 model with these variables."""

    def write(
        variables,
        spaces="box lopsided",
        module="stable_baselines.common.policies",
        name="Policy",
        **kwargs,
    ):
        policy = type(name, (), {"__module__": module})
        for depth in range(module.count(".") + 1):
            parent = module.rsplit(".", depth)[0]
            monkeypatch.setitem(sys.modules, parent, types.SimpleNamespace(**{name: policy}))
        env = toy.Toy(spaces)
        settings = {
            "noptepochs": 4,
            "policy": policy,
            "policy_kwargs": kwargs,
            "observation_space": env.observation_space,
            "action_space": env.action_space,
        }
        (tmp_path / "model.pkl").write_bytes(pickle.dumps((settings, variables)))
        return tmp_path / "model.pkl"

    return write


def variables_of(name, container="named.pkl"):
    return load_pickle(IMPORTED / "stable_baselines" / name / container)[1]


def test_a_normalizer_is_found_named_missed_or_declined(copy, tmp_path):
    folder = copy("stable_baselines/ppo2")
    for name in ("named.pkl", "listed.pkl"):
        (folder / name).unlink()
    with th.import_policy(folder) as policy:
        assert policy.metadata["imported"]["normalizer"] == "vec_normalize.pkl"
    with th.import_policy(folder / "model", normalizer=False) as policy:
        assert largest_error(policy, folder) > 0.1
    shutil.copy(folder / "vec_normalize.pkl", folder / "other.pkl")
    with pytest.raises(th.CheckpointError, match="several normalizers"):
        th.import_policy(folder)
    (folder / "vec_normalize.pkl").unlink()
    (folder / "other.pkl").rename(tmp_path / "statistics")
    with th.import_policy(folder, normalizer=tmp_path / "statistics") as policy:
        assert largest_error(policy, folder) <= TOLERANCE
    with pytest.raises(th.CheckpointError, match="--normalizer none"):
        th.import_policy(folder)
    with pytest.raises(th.CheckpointError, match="No such file"):
        th.import_policy(folder, normalizer=tmp_path / "absent.pkl")
    with pytest.raises(th.CheckpointError, match="it is a normalizer"):
        th.import_policy(tmp_path / "statistics")
    (folder / "model").mkdir()
    (folder / "model" / "config.yml").write_text("- - [normalize, true]\n", encoding="utf-16")
    with pytest.raises(th.CheckpointError, match="trained with VecNormalize"):
        th.import_policy(folder / "model.zip")


def test_a_model_takes_no_normalizer_that_may_be_anothers(tmp_path):
    ours = IMPORTED / "stable_baselines"
    for name in ("ppo2", "td3"):
        shutil.copy(ours / name / "model.zip", tmp_path / f"{name}.zip")
    statistics = shutil.copy(ours / "ppo2/vec_normalize.pkl", tmp_path / "ppo2_vecnormalize.pkl")
    with th.import_policy(tmp_path / "ppo2.zip") as policy:
        assert largest_error(policy, ours / "ppo2") <= TOLERANCE
    for _ in range(2):
        with pytest.raises(th.CheckpointError, match="--normalizer none"):
            th.import_policy(tmp_path / "td3.zip")
        statistics = shutil.move(str(statistics), tmp_path / "vec_normalize.pkl")


def test_bare_statistics_are_applied_only_if_something_says_that_they_were(copy):
    folder = copy("stable_baselines/a2c")
    with pytest.raises(th.CheckpointError, match=r"norm_obs.*--normalizer"):
        th.import_policy(folder / "model.zip")
    (folder / "model").mkdir()
    for normalize, applied in (("true", "obs_rms.pkl"), ("{'norm_obs': False}", None)):
        (folder / "model" / "config.yml").write_text(f"- - [normalize, {normalize}]")
        with th.import_policy(folder / "model.zip") as policy:
            assert policy.metadata["imported"]["normalizer"] == applied


def test_a_normalizer_in_front_of_unsigned_observations_is_refused():
    spaces = [["box", [0], [2], "uint8"], ["box", [-1] * 4, [1] * 4, "float32"]]
    model = IMPORTED / "baselines/normalized_integers/model"
    with pytest.raises(th.CheckpointError, match="negative numbers back to uint8"):
        th.import_policy(model, env=lambda: toy.Toy(spaces), activation="elu")


def test_statistics_under_a_frame_stack_are_tiled_and_spare_its_padding():
    folder, frame = IMPORTED / "stable_baselines/ppo2", [[1.0, -2.0, 2.5]]
    results = []
    for size, obs in (
        (3, frame),
        (6, np.hstack([frame, frame])),
        (6, np.pad(frame, [(0, 0), (3, 0)])),
    ):
        (layer,) = read_normalizer(folder / "vec_normalize.pkl", unbounded_box(size))
        (made,) = make_layers(size, [layer.options]).values()
        with th.GraphScope() as scope:
            with scope.build():
                filtered = made(tf.constant(obs), layer.weights)
            scope.initialize()
            results.append(scope.run(filtered)[0].tolist())
    assert results[1:] == [2 * results[0], [0, 0, 0, *results[0]]]


def test_a_custom_policy_class_is_named_and_its_activation_can_be_given(write_model):
    path = write_model(variables_of("trpo", "listed.pkl"), module="mine")
    for options, flag in (({}, "--activation"), ({"activation": "tanh"}, "--scale-observations")):
        with pytest.raises(th.CheckpointError, match=rf"mine\.Policy.*{flag}.*Saver"):
            th.import_policy(path, normalizer=False, **options)
    for activation, scaled, agrees in (("tanh", False, 1), ("relu", False, 0), ("tanh", True, 0)):
        options = {"activation": activation, "scale_observations": scaled}
        with th.import_policy(path, normalizer=False, **options) as policy:
            assert (
                largest_error(policy, IMPORTED / "stable_baselines/trpo") <= TOLERANCE
            ) == agrees


def test_the_zoos_own_classes_and_folder_need_no_flag(write_model, tmp_path):
    path = tmp_path / "trained_agents" / "trpo" / "Toy-v0.pkl"
    path.parent.mkdir(parents=True)
    write_model(variables_of("trpo"), module="utils.utils", name="CustomMlpPolicy").rename(path)
    with th.import_policy(path) as policy:
        assert largest_error(policy, IMPORTED / "stable_baselines/trpo") <= TOLERANCE


def test_td3_is_known_by_its_variables_where_no_setting_tells(write_model):
    shapes = {"model/pi/fc0": (3, 4), "model/pi/dense": (4, 2), "target/values_fn/qf2/fc0": (5, 4)}
    variables = {
        f"{layer}/{part}:0": np.ones(size, "f")
        for layer, shape in shapes.items()
        for part, size in (("kernel", shape), ("bias", shape[1]))
    }
    with th.import_policy(write_model(variables), normalizer=False) as policy:
        assert policy.metadata["imported"]["algorithm"] == "TD3"


def test_a_model_with_a_fixed_spread_gives_its_mean(write_model):
    variables = {k: v for k, v in variables_of("trpo").items() if "logstd" not in k}
    with th.import_policy(write_model(variables), normalizer=False) as policy:
        assert largest_error(policy, IMPORTED / "stable_baselines/trpo") <= TOLERANCE


def test_unnamed_layers_that_can_be_read_in_two_ways_are_refused(write_model):
    shapes = [(3, 5), (5, 5), (5, 5), (5, 1), (5, 4), (5, 4)]
    arrays = [np.ones(size, "f") for shape in shapes for size in (shape, shape[1])]
    path = write_model(arrays, "box choice", module="mine")
    with pytest.raises(th.CheckpointError, match="no names"):
        th.import_policy(path, normalizer=False, activation="tanh")


def test_custom_networks_and_wrong_environments_are_refused_by_name(write_model):
    variables = variables_of("trpo")
    extra = {**variables, "model/attention/w:0": np.ones((2, 2))}
    broken = {**variables, "model/pi/b:0": np.array([np.nan, 0])}
    for path, options, message in [
        (lambda: write_model(extra), {}, "custom network.*model/attention"),
        (lambda: write_model(broken), {}, "NaN"),
        (lambda: write_model(variables, act_fun=np.sin), {}, "activation.*--activation"),
        (lambda: write_model(variables, pad="SAME"), {}, "'pad'"),
        (lambda: write_model(variables), {"env": "CartPole-v1"}, "the environment has"),
        (lambda: write_model(variables), {"policy_id": "a"}, "--policy-id doesn't apply"),
    ]:
        with pytest.raises(th.CheckpointError, match=message):
            th.import_policy(path(), normalizer=False, **options)


def test_a_cnn_scales_its_images_and_convolves_them_as_numpy_does(write_model):
    shapes = {
        "c1": (8, 8, 1, 2),
        "c2": (4, 4, 2, 3),
        "c3": (3, 3, 3, 4),
        "fc1": (4, 5),
        "pi": (5, 4),
    }
    rng = np.random.RandomState(1)
    variables = {}
    for name, shape in shapes.items():
        variables[f"model/{name}/w:0"] = toy.shaken(np.zeros(shape, "f"), rng)
        variables[f"model/{name}/b:0"] = rng.uniform(0, 0.5, shape[-1]).astype("f")
    image = rng.randint(256, size=(36, 36, 1))
    values = image / 255
    for name, stride in (("c1", 4), ("c2", 2), ("c3", 1)):
        kernel, size = variables[f"model/{name}/w:0"], shapes[name][0]
        starts = range(0, len(values) - size + 1, stride)
        patches = [[values[y : y + size, x : x + size] for x in starts] for y in starts]
        values = np.maximum(np.tensordot(patches, kernel, 3) + variables[f"model/{name}/b:0"], 0)
    values = np.maximum(values.ravel() @ variables["model/fc1/w:0"] + variables["model/fc1/b:0"], 0)
    logits = values @ variables["model/pi/w:0"] + variables["model/pi/b:0"]
    with th.import_policy(write_model(variables, "image choice"), normalizer=False) as policy:
        np.testing.assert_allclose(policy.act(image).extras["outputs"], logits, atol=1e-5)


def test_rllibs_gates_and_settings_are_never_assumed_in_silence(copy):
    with pytest.raises(th.CheckpointError, match="--lstm-gates"):
        import_case(IMPORTED / "rllib/1.0.1_lstm_previous_choice", lstm_gates=None)
    folder = copy("rllib/0.8.6-tf2_lstm")
    import_case(folder).close()  # its version settles it
    (folder / "checkpoint_0/checkpoint-0.tune_metadata").unlink()
    with pytest.raises(th.CheckpointError, match="--lstm-gates"):
        import_case(folder)

    settings = json.loads((folder / "params.json").read_text())
    settings["model"]["custom_model"] = "masked"
    (folder / "params.json").write_text(json.dumps(settings), encoding="utf-8-sig")
    with pytest.raises(th.CheckpointError, match="custom_model='masked'"):
        import_case(folder)
    (folder / "params.json").unlink()
    source, gates = "checkpoint_0/checkpoint-0", {"lstm_gates": "hard_sigmoid"}
    with pytest.raises(
        th.CheckpointError, match=r"params\.json.*--activation.*--normalize-actions"
    ):
        import_case(folder, source, **gates)
    with import_case(folder, source, activation="tanh", normalize_actions=False, **gates) as policy:
        assert largest_error(policy, folder) <= TOLERANCE


def test_rllibs_connectors_clip_the_reward_that_an_lstm_reads(monkeypatch):
    monkeypatch.setattr(rllib_checkpoint, "load_pickle", with_clipped_rewards)
    with import_case(IMPORTED / "rllib/2.2_lstm_previous_choice") as policy:
        state = policy.act([1, 1, 2]).state
        steps = [policy.act([1, 1, 2], policy.with_reward(state, r)).state for r in (9, 0.5, 0.1)]
    assert steps[0].tolist() == steps[1].tolist() != steps[2].tolist()


def with_clipped_rewards(path):
    clip = "ClipRewardAgentConnector", {"sign": False, "limit": 0.5}
    return {**load_pickle(path), "connector_configs": {"agent": ("pipeline", [clip])}}


def test_an_imported_policy_and_its_export_keep_to_the_environments_mask(tmp_path):
    class Masked(toy.Toy):
        def action_masks(self):
            return [False, False, True, False]

        def step(self, action):
            assert action == 2
            return super().step(action)

    env = functools.partial(Masked, "box choice")
    for name in ("stable_baselines/a2c", "stable_baselines/dqn_ln"):
        with import_case(IMPORTED / name, env=env) as policy:
            assert evaluate(policy, env, 2, seed=0, sample=True).lengths.tolist() == [12, 12]
            th.export_policy(policy, tmp_path / "p.pb")
        feeds = {"obs": [[1, 1, 2]] * 4, "action_mask": np.eye(4, dtype=bool)}
        assert run_frozen(tmp_path / "p.pb", feeds).tolist() == [0, 1, 2, 3]


def test_an_environment_named_in_a_checkpoint_imports_no_module(copy):
    folder = copy("rllib/0.8.6_ddpg")
    (folder / "params.json").write_text('{"env": "tests.importers.cases:box_lopsided"}')
    with pytest.raises(th.CheckpointError, match="environment isn't named"):
        th.import_policy(folder)


def test_a_retired_environment_gives_way_to_its_latest_version(tmp_path):
    weights = {"a/actor_out/kernel": np.zeros((3, 1), "f"), "a/actor_out/bias": np.ones(1, "f")}
    worker = pickle.dumps({"state": {"a": weights}})
    (tmp_path / "checkpoint-1").write_bytes(pickle.dumps({"worker": worker}))
    (tmp_path / "params.json").write_text('{"env": "Pendulum-v0",}  // edited by hand')
    with pytest.warns(th.HarnessWarning, match=r"Pendulum-v0.*latest version"):
        with th.import_policy(tmp_path) as policy:
            assert policy.act([1, 0, 0]).action == pytest.approx(2 * np.tanh(1))


def test_one_of_several_rllib_policies_is_chosen_by_its_id(copy):
    folder = copy("rllib/2.10_lstm")
    policies = folder / "checkpoint_000000/policies"
    shutil.copytree(policies / "default_policy", policies / "rival")
    with pytest.raises(th.CheckpointError, match=r"default_policy, rival.*--policy-id"):
        th.import_policy(folder)
    for source, name in ((folder, "default_policy"), (policies / "default_policy", None)):
        with th.import_policy(source, policy_id=name) as policy:
            assert largest_error(policy, folder) <= TOLERANCE


def test_baselines_needs_its_activation_and_names_the_spaces_that_it_assumes():
    with pytest.raises(th.CheckpointError, match="--activation"):
        th.import_policy(IMPORTED / "baselines/mlp")
    with pytest.warns(th.HarnessWarning, match="spaces"):
        th.import_policy(IMPORTED / "baselines/mlp", activation="tanh").close()


def save_frozen(path, build):
    with th.GraphScope() as scope:
        with scope.build():
            build(scope)
        path.write_bytes(scope.graph.as_graph_def().SerializeToString())
    return path


def test_a_graph_needs_its_tensors_named_and_may_only_compute(tmp_path):
    def build(scope):
        obs = scope.placeholder("ob", [5, 3])  # a batch of a fixed size
        tf.identity(obs[:, :2] * scope.placeholder("gain", []), "mean")
        tf.identity(tf.random.categorical(obs, 1), "choice")
        tf.argmax(obs - tf.math.log(-tf.math.log(tf.random.uniform([5, 3]))), 1, name="gumbel")
        tf.add(obs[:, :2], tf.strings.to_number(tf.io.read_file(str(tmp_path))), "read")
        tf.identity(tf.numpy_function(lambda x: x, [obs[:, :2]], tf.float32), "called")

    path = save_frozen(tmp_path / "g.pb", build)
    for options, message in [
        ({}, "--inputs.*ob:0"),
        ({"inputs": "ob", "outputs": "mean"}, "also need gain:0"),
        ({"inputs": "ob", "outputs": "absent"}, "absent"),
        ({"inputs": "eye=ob", "outputs": "mean"}, "'eye' isn't a role"),
        ({"inputs": "ob", "outputs": "ob"}, "need 2 numbers"),
        ({"inputs": "ob", "outputs": "read"}, "ReadFile"),
        ({"inputs": "ob", "outputs": "called"}, "PyFunc"),
    ]:
        with pytest.raises(th.CheckpointError, match=message):
            th.import_policy(path, env=box_lopsided, **options)
    obs = [[1, 0.1, 2], [-2, 0.2, 2], [3, 0.5, 2]]
    inputs = {"obs": "ob:0", "gain:0": 2}
    with th.import_policy(path, env=box_lopsided, inputs=inputs, outputs="mean:0") as policy:
        np.testing.assert_allclose(policy.act(obs).action, [[2, 0.2], [-1, 0.4], [3, 0.5]])
    for name in ("choice", "gumbel"):
        with th.import_policy(path, inputs="ob", outputs=name) as policy:
            assert policy.act(obs * 9).action.tolist() == [2, 2, 0] * 9


def test_a_graph_inside_one_of_our_checkpoints_is_screened_too(tmp_path):
    def harmless(scope):
        tf.identity(scope.placeholder("ob", [None, 3])[:, :2], "action")

    def reading(scope):
        number = tf.strings.to_number(tf.io.read_file(str(tmp_path)))
        tf.add(scope.placeholder("ob", [None, 3])[:, :2], number, "action")

    path = save_frozen(tmp_path / "g.pb", harmless)
    with th.import_policy(path, env=box_lopsided, inputs="ob", outputs="action") as policy:
        content = {"policy": policy.describe(), "weights": {}}
    graph = save_frozen(path, reading).read_bytes()
    content["policy"]["config"]["graph"] = np.frombuffer(graph, np.uint8)
    checkpoint.write(tmp_path / "p.tfh", content)
    with pytest.raises(th.HarnessError, match="ReadFile"):
        th.load_policy(tmp_path / "p.tfh")
