"""Exports, run with nothing of ours."""

import json

import numpy as np
import pytest

import tfharness as th
from tests import toys
from tests.agents.test_ppo import MEMORY
from tests.support import python
from tfharness.system import nest

pytestmark = pytest.mark.smoke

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
