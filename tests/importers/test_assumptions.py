"""What a checkpoint doesn't say is asked for, or assumed aloud."""

import json
import pickle
import shutil
import sys
import types

import numpy as np
import pytest

import tfharness as th
from tests.importers.cases import IMPORTED, TOLERANCE, box_lopsided, import_case, largest_error
from tests.importers.oracles import toy
from tfharness import checkpoint
from tfharness.graph.compat import tf
from tfharness.importers.reading.files import load_pickle


@pytest.fixture
def copy(tmp_path):
    return lambda name: shutil.copytree(IMPORTED / name, tmp_path / "case")


@pytest.fixture
def write_model(tmp_path, monkeypatch):
    """Writes a Stable-Baselines pickle of a PPO2 model with these variables."""

    def write(
        variables, spaces="box lopsided", module="stable_baselines.common.policies", **kwargs
    ):
        policy = type("Policy", (), {"__module__": module})
        for depth in range(module.count(".") + 1):
            name = module.rsplit(".", depth)[0]
            monkeypatch.setitem(sys.modules, name, types.SimpleNamespace(Policy=policy))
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
    with pytest.warns(th.HarnessWarning, match="no VecNormalize statistics"):
        th.import_policy(folder).close()
    with pytest.raises(th.CheckpointError, match="No such file"):
        th.import_policy(folder, normalizer=tmp_path / "absent.pkl")
    with pytest.raises(th.CheckpointError, match="it is a normalizer"):
        th.import_policy(tmp_path / "statistics")
    (folder / "model").mkdir()
    (folder / "model" / "config.yml").write_text("- - [normalize, true]\n", encoding="utf-16")
    with pytest.raises(th.CheckpointError, match="trained with VecNormalize"):
        th.import_policy(folder / "model.zip")


def test_a_custom_policy_class_is_named_and_its_activation_can_be_given(write_model):
    path = write_model(variables_of("trpo", "listed.pkl"), module="mine")
    with pytest.warns(th.HarnessWarning, match=r"mine\.Policy.*Assumed tanh"):
        th.import_policy(path, normalizer=False).close()
    for activation, agrees in (("tanh", True), ("relu", False)):
        with th.import_policy(path, normalizer=False, activation=activation) as policy:
            error = largest_error(policy, IMPORTED / "stable_baselines/trpo")
            assert (error <= TOLERANCE) == agrees


def test_unnamed_layers_that_can_be_read_in_two_ways_are_reported(write_model):
    shapes = [(3, 5), (5, 5), (5, 5), (5, 1), (5, 4), (5, 4)]
    arrays = [np.ones(size, "f") for shape in shapes for size in (shape, shape[1])]
    path = write_model(arrays, "box choice", module="mine")
    with pytest.warns(th.HarnessWarning, match=r"no names.*shared layers"):
        th.import_policy(path, normalizer=False, activation="tanh").close()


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
    with pytest.warns(th.HarnessWarning, match=r"Assumed hard_sigmoid.*--lstm-gates"):
        import_case(IMPORTED / "rllib/1.0.1_lstm_previous_choice").close()
    folder = copy("rllib/0.8.6-tf2_lstm")
    import_case(folder).close()  # its version settles it
    (folder / "checkpoint_0/checkpoint-0.tune_metadata").unlink()
    with pytest.warns(th.HarnessWarning, match=r"Assumed sigmoid.*Ray 0\.8\.6"):
        import_case(folder).close()

    settings = json.loads((folder / "params.json").read_text())
    settings["model"]["custom_model"] = "masked"
    (folder / "params.json").write_text(json.dumps(settings), encoding="utf-8-sig")
    with pytest.raises(th.CheckpointError, match="custom_model='masked'"):
        import_case(folder)
    (folder / "params.json").unlink()
    with pytest.warns(th.HarnessWarning, match=r"no params\.json.*activation tanh"):
        with import_case(folder, "checkpoint_0/checkpoint-0", lstm_gates="hard_sigmoid") as policy:
            assert largest_error(policy, folder) <= TOLERANCE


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


def test_baselines_names_what_it_assumes():
    with pytest.warns(th.HarnessWarning) as caught:
        th.import_policy(IMPORTED / "baselines/mlp").close()
    messages = [str(item.message) for item in caught if item.category is th.HarnessWarning]
    assert ["tanh" in messages[0], "spaces" in messages[1], len(messages)] == [True, True, 2]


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
    for name, op in (("choice", "Multinomial"), ("gumbel", "RandomUniform")):
        with pytest.warns(th.HarnessWarning, match=f"sampled, by the {op} op"):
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
