"""Exports for Stable-Baselines3. All but the refusals need our `sb3` extra."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import tfharness as th
from tests.importers.cases import import_case
from tests.support import ROOT
from tests.toys import spaces

LOAD_AND_TRAIN = """
import importlib, pickle, sys
sys.modules["tfharness"] = sys.modules["tensorflow"] = None
import gymnasium, numpy as np

for path, name, observations, expected in pickle.load(sys.stdin.buffer):
    package, name = name.split(".")
    algorithm = getattr(importlib.import_module(package), name)
    model, state = algorithm.load(path), None
    for obs, action in zip(observations, expected):
        got, state = model.predict(obs, state, deterministic=True)
        np.testing.assert_allclose(got, action, atol=1e-5, err_msg=path)

    class Env(gymnasium.Env):
        observation_space, action_space = model.observation_space, model.action_space
        def reset(self, seed=None, options=None):
            return self.observation_space.sample(), {}
        def step(self, action):
            return self.observation_space.sample(), np.random.rand(), False, False, {}

    short = {"n_steps": 16} if "PPO" in name else {"buffer_size": 200, "learning_starts": 8}
    model = algorithm.load(path, Env(), batch_size=8, **short)
    before = model.policy.parameters_to_vector()
    assert (model.learn(16).policy.parameters_to_vector() != before).any(), path
    model.save(path)
    algorithm.load(path)
"""

VECTOR, BOX = spaces.Box(-5, 9, (3,)), spaces.Box(np.float32([-2, 0]), np.float32([2, 3]))
IMAGE, CHOICE = spaces.Box(0, 255, (40, 36, 3), np.uint8), spaces.Discrete(3)
CASES = {
    "mlp": (th.PPO, VECTOR, BOX, {}),
    "dict": (th.PPO, spaces.Dict({"b": VECTOR, "a": CHOICE}), CHOICE, {"activation": "elu"}),
    "cnn": (th.PPO, IMAGE, CHOICE, {}),
    "lstm": (th.PPO, VECTOR, BOX, {"lstm_size": 4, "activation": "leaky_relu"}),
    "dqn": (th.DQN, VECTOR, CHOICE, {}),
    "ddpg": (th.DDPG, VECTOR, BOX, {}),
    "td3": (th.TD3, VECTOR, BOX, {}),
    "sac": (th.SAC, VECTOR, BOX, {}),
}


def random_policy(scope, algorithm, observations, actions, settings):
    config = algorithm.config_type([8, 8], **settings)
    policy = algorithm.policy_type(scope, th.Space.of(observations), th.Space.of(actions), config)
    scope.initialize()
    rng = np.random.RandomState(0)
    actor = {name: value for name, value in scope.get_weights().items() if "actor/" in name}
    scope.set_weights({name: 0.4 * rng.randn(*value.shape) for name, value in actor.items()})
    return policy


def exported_case(policy, path):
    rng, actor = np.random.RandomState(0), policy.actor()
    observations = [policy.observation_space.sample(rng) for _ in range(20)]
    name = th.export_policy(policy, path)["model"]
    return str(path), name, observations, [actor(obs) for obs in observations]


def assert_work_in_sb3(cases):
    subprocess.run([sys.executable, "-c", LOAD_AND_TRAIN], input=pickle.dumps(cases), check=True)


@pytest.mark.long
def test_sb3_alone_loads_each_kind_acts_the_same_and_trains_on(tmp_path):
    pytest.importorskip("sb3_contrib")
    cases = []
    for name, case in CASES.items():
        with th.GraphScope() as scope:
            policy = random_policy(scope, *case)
            if case[1] is VECTOR:
                policy.normalizer.update(np.random.RandomState(0).rand(9, 3) * [1, 4, 9])
            cases.append(exported_case(policy, tmp_path / f"{name}.zip"))
    assert_work_in_sb3(cases)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
def test_imported_policies_go_on_to_sb3_or_are_refused(tmp_path):
    pytest.importorskip("sb3_contrib")
    cases = []
    for index, path in enumerate(sorted((ROOT / "tests").rglob("expected.json"))):
        try:
            with import_case(path.parent) as policy:
                cases.append(exported_case(policy, tmp_path / f"{index}_{path.parent.name}.zip"))
        except th.HarnessError as error:
            print(path.parent.name, error)
    assert {case[1].split(".")[1] for case in cases} >= {"PPO", "RecurrentPPO", "DQN", "SAC"}
    assert_work_in_sb3(cases)


@pytest.mark.parametrize(
    ("case", "part"),
    [
        ((th.PPO, VECTOR, spaces.Tuple([BOX, CHOICE]), {}), "Tuple of actions"),
        ((th.DQN, VECTOR, CHOICE, {"lstm_size": 2}), "LSTM in a DQN"),
    ],
)
def test_what_sb3_cant_express_is_refused_by_name(case, part, scope, tmp_path):
    with pytest.raises(th.ConfigError, match=part):
        th.export_policy(random_policy(scope, *case), tmp_path / "model.zip")
