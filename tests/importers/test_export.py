"""Exports, run with nothing of ours."""

import importlib.util
import json

import numpy as np
import pytest

import deepmimic
import tfharness as th
from tests import toys
from tests.agents.test_ppo import MEMORY, SMALL
from tests.importers import exported
from tests.support import python
from tfharness.graph.compat import tf
from tfharness.system import nest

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
    return {name: np.asarray(leaf).tolist() for name, leaf in exported.flat(value, prefix).items()}


@pytest.mark.smoke
@pytest.mark.parametrize(
    "make",
    [
        lambda: th.PPO(toys.Nested, MEMORY),
        pytest.param(
            lambda: th.TD3(toys.Nested, th.TD3Config(hidden_sizes=[8], warmup_steps=20)),
            marks=pytest.mark.long,
        ),
    ],
)
def test_exports_give_the_policys_own_actions_without_this_package(command, tmp_path, make):
    with make() as agent:
        agent.learn(48).save("a")
        if importlib.util.find_spec("onnxruntime"):
            exported.assert_onnx_acts_alike(agent.policy, tmp_path / "model.onnx")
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


@pytest.mark.parametrize(
    ("agent_type", "env", "arguments"),
    [
        (th.PPO, toys.Doors, {"source": "observation", "counts": (3, 4)}),
        (th.TD3, toys.Doors, {"source": "info", "counts": (3, 4)}),
        (th.PPO, toys.Spot, {"shape": (2, 8, 8), "in_dict": True}),
    ],
)
def test_masks_and_images_are_honoured_in_onnxruntime(agent_type, env, arguments, tmp_path):
    config = agent_type.config_type(hidden_sizes=[8])
    with agent_type(env, config, env_kwargs=arguments) as agent:
        exported.assert_onnx_acts_alike(agent.policy, tmp_path / "p.onnx", rows=16)


def test_a_deepmimic_skill_runs_in_onnxruntime(tmp_path):
    env = deepmimic.DeepMimicEnv("backflip")
    obs = np.stack([env.reset(seed=seed)[0] for seed in range(4)])
    env.close()
    with deepmimic.load_policy("backflip") as policy:
        exported.assert_onnx_acts_alike(policy, tmp_path / "backflip.onnx", obs)


def test_an_op_that_onnx_lacks_is_named(tmp_path):
    pytest.importorskip("tf2onnx")
    with th.PPO("CartPole-v1", SMALL, network=lambda *_: tf.math.digamma) as agent:
        with pytest.raises(th.ConfigError, match="Digamma"):
            th.export_policy(agent.policy, tmp_path / "p.onnx")
    assert list(tmp_path.iterdir()) == []


def test_an_export_replaces_an_earlier_one_and_never_a_checkpoint(command):
    with th.PPO(toys.Drift) as agent:
        agent.save("a.tfh")
        for _ in range(2):
            th.export_policy(agent.policy, "a.pb")
    command("tfharness", "export", "a.tfh", "a.pb").refused("--overwrite")
    words = ["a.tfh", "a.tfh", "--format", "frozen", "--overwrite"]
    command("tfharness", "export", *words).refused("Won't write over")
