"""`record`, `diff`, `export` and `doctor`."""

import json

import numpy as np
import pytest

import tfharness as th
from tests import toys
from tests.agents.test_ppo import MEMORY
from tests.support import CHILD_ENV, FIXTURES, ROOT, python
from tfharness.diagnostics import doctor
from tfharness.graph.compat import tf
from tfharness.system import nest

pytestmark = pytest.mark.smoke


def test_this_stack_agrees_with_a_recording_from_tf_1_15(command):
    assert command("tfharness", "record", "here").status == 0
    report = command(
        "tfharness", "diff", "here", FIXTURES / "format1" / "recording_tf1.tfh", "--json"
    ).json
    assert report["versions"][1]["tensorflow"] == "1.15.5"
    assert {1e-5, 1e-4} == set(report["tolerances"].values())
    assert len(report["differences"]) > 80


def test_diff_finds_a_planted_difference_of_one_op(command, monkeypatch):
    command("tfharness", "record", "good")
    monkeypatch.setattr(tf, "sigmoid", lambda x: tf.nn.sigmoid(1.001 * x))
    command("tfharness", "record", "planted")
    result = command("tfharness", "diff", "good", "planted")
    assert (result.status, result.out.split()[-1]) == (1, "lstm/outputs.")
    assert command("tfharness", "diff", "good", "planted", "--tolerance", 1).status == 0


@pytest.mark.parametrize("other", [{"x": [np.nan]}, {"x": [[2.0]]}, {"y": [2.0]}])
def test_nan_another_shape_or_a_missing_tensor_never_passes(scope, other):
    x = scope.placeholder("x", [1])
    scope.initialize()
    ours, theirs = th.Recording(), th.Recording()
    ours.run(scope, {"x": x}, {"x": [2.0]})
    theirs.add("", other)
    assert (ours.compare(ours).ok, ours.compare(theirs, 1e9).first_departure) == (True, "x")


PLAY_EXPORTS = """
import json, sys
sys.modules["tfharness"] = None
import numpy as np, tensorflow as tf
v1 = tf.compat.v1
if not tf.executing_eagerly():
    v1.enable_eager_execution()
steps, outputs = json.load(open("steps.json"))
model = tf.compat.v2.saved_model.load("model")
serve = model.signatures["serving_default"]
with tf.Graph().as_default():
    tf.import_graph_def(v1.GraphDef.FromString(open("model.pb", "rb").read()), name="")
    session = v1.Session()
def saved(feed):
    dtypes = {name: session.graph.get_tensor_by_name(name + ":0").dtype for name in feed}
    result = serve(**{k: tf.constant(v, dtypes[k]) for k, v in feed.items()})
    return {k: v.numpy() for k, v in result.items()}
def frozen(feed):
    return session.run({k: k + ":0" for k in outputs}, {k + ":0": v for k, v in feed.items()})
for run in (saved, frozen):
    state, results = {}, []
    for feed in steps:
        result = run({**feed, **state})
        state = {"state": result["next_state"]} if "state" in feed else {}
        results.append({k: v.tolist() for k, v in result.items()})
    print(json.dumps(results))
"""


def flat(value, prefix):
    return {
        name.replace(".", "_"): np.asarray(leaf).tolist()
        for name, leaf in nest.named_leaves(value, prefix)
    }


@pytest.mark.parametrize(
    "make",
    [
        lambda: th.PPO(toys.Nested, MEMORY),
        lambda: th.TD3(toys.Nested, th.TD3Config(hidden_sizes=[8], warmup_steps=20)),
    ],
)
def test_exports_give_the_policys_own_actions_without_this_package(command, tmp_path, make):
    with make() as agent:
        agent.learn(48).save("a")
        actor, space, rng = (
            agent.policy.actor(),
            agent.policy.observation_space,
            np.random.RandomState(0),
        )
        feeds, expected = [], []
        for reward in (0.0, 0.5, -1.0):
            obs = nest.stack([space.sample(rng) for _ in range(4)])
            memory = {"state": [[0.0] * agent.policy.state_size] * 4, "prev_reward": [reward] * 4}
            feeds.append({**flat(obs, "obs"), **(memory if agent.policy.state_size else {})})
            expected.append(flat(actor(obs, reward), "action"))
    outputs = command("tfharness", "export", "a", "model", "--json").json["outputs"]
    assert command("tfharness", "export", "a", "model.pb", "--json").json["format"] == "frozen"
    command("tfharness", "export", "a", "model").refused("exists already")
    (tmp_path / "steps.json").write_text(json.dumps([feeds, outputs]))
    result = python("-c", PLAY_EXPORTS)
    assert len(result.out.splitlines()) == 2, result.err
    for line in result.out.splitlines():
        for theirs, ours in zip(json.loads(line), expected):
            for name in ours:
                np.testing.assert_allclose(theirs[name], ours[name], atol=1e-5)


def pins(stack, python_version):
    lines = (
        (ROOT / "constraints" / f"{stack}.txt").read_text().lower().replace("_", "-").splitlines()
    )
    return {"python": python_version, **dict(line.split("==") for line in lines if "==" in line)}


@pytest.mark.parametrize(
    ("stack", "change", "cure"),
    [
        (("tf1", "3.7"), {"numpy": "1.21.6"}, "pip install numpy==1.18.5"),
        (("tf1", "3.7"), {"pybullet": "3.2.7"}, "pip install pybullet==3.2.5"),
        (("tf1", "3.7"), {"tensorflow": "1.13.2"}, "pip install tensorflow==1.15.5"),
        (("tf1", "3.7"), {"pygame": None}, "pip install pygame"),
        (("tf2.3", "3.8"), {"protobuf": "4.24.4"}, 'pip install "protobuf<3.21"'),
        (("tf2", "3.11"), {"tf-keras": None}, 'pip install "tf-keras==2.22.*"'),
        (("tf2", "3.11"), {"tensorflow-cpu": "2.22.0"}, "pip uninstall -y tensorflow-cpu"),
        (("tf2", "3.11"), {"gymnasium": None}, "pip install gymnasium"),
        (("tf2", "3.11"), {"pybullet": None}, "pip install pybullet"),
    ],
)
def test_doctor_cures_each_broken_combination(stack, change, cure):
    assert doctor.diagnose(pins(*stack)) == []
    (finding,) = doctor.diagnose({name: v for name, v in {**pins(*stack), **change}.items() if v})
    assert finding["cure"].startswith(cure)


def test_doctor_passes_here_and_runs_where_nothing_imports(command, tmp_path):
    assert command("tfharness", "doctor", "--json").json["smoke_tests"] == {
        "tensorflow": "ok",
        "pybullet": "ok",
    }
    for name in ("tensorflow", "pybullet", "numpy"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('planted')")
    result = python("-m", "tfharness", "doctor", env=CHILD_ENV)
    assert (result.status, result.err, result.out.count("ImportError: planted")) == (1, "", 2)
    assert "pip install --force-reinstall --no-deps pybullet==3.2" in result.out
