"""Checkpoints that the real libraries wrote, against the episodes that they played."""

import pickle
import shutil
import warnings

import numpy as np
import pytest

import tfharness as th
from tests.importers import cases, exported
from tests.importers.cases import IMPORTED, TOLERANCE, import_case, largest_error
from tests.importers.oracles.toy import Toy
from tfharness.importers.reading.files import load_pickle
from tfharness.system import nest

CASES = sorted(path.parent for path in IMPORTED.rglob("expected.json"))
pytestmark = pytest.mark.filterwarnings("ignore::tfharness.errors.HarnessWarning")


@pytest.mark.parametrize("folder", CASES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_actions_are_the_librarys_own_over_whole_episodes(folder):
    for source in cases.expected(folder)["source"].split():
        with import_case(folder, source) as policy:
            assert largest_error(policy, folder) <= TOLERANCE, source


@pytest.mark.smoke
@pytest.mark.parametrize("name", ["rllib/1.0.1-tf2_lstm_previous", "graph/lstm"])
def test_a_policy_is_saved_copied_and_acts_on_batches(name, tmp_path):
    folder = IMPORTED / name
    with import_case(folder) as policy:
        policy.save(tmp_path / "p.tfh")
        facts = policy.metadata["imported"]
    with th.load_policy(tmp_path / "p.tfh") as loaded, pickle.loads(pickle.dumps(loaded)) as copy:
        assert copy.metadata["imported"] == facts
        assert largest_error(copy, folder) <= TOLERANCE
        space, rng = copy.observation_space, np.random.RandomState(0)
        rows = [space.sample(rng) for _ in range(3)]
        state = rng.uniform(-1, 1, (3, copy.state_size))
        batch = copy.act(nest.stack(rows), state)
        for index, obs in enumerate(rows):
            alone = copy.act(obs, state[index])
            np.testing.assert_allclose(batch.action[index], alone.action, atol=1e-6)
            np.testing.assert_allclose(batch.state[index], alone.state, atol=1e-6)


@pytest.mark.parametrize(
    "name",
    [
        "rllib/2.2_lstm_previous_choice",
        "stable_baselines/ppo2_ln_lstm",
        "graph/lstm",
    ],
)
def test_an_imported_policy_runs_in_onnxruntime(name, tmp_path):
    with import_case(IMPORTED / name) as policy:
        exported.assert_onnx_acts_alike(policy, tmp_path / "p.onnx")


def test_samples_follow_the_librarys_distributions():
    rng = np.random.RandomState(0)
    with import_case(IMPORTED / "stable_baselines/a2c") as policy:
        obs = np.tile([1.0, -2.0, 2.5], (4000, 1))
        shares = np.bincount(policy.act(obs, rng=rng).action, minlength=4) / len(obs)
        np.testing.assert_allclose(shares, policy.probabilities(obs[0]), atol=0.03)
    folder = IMPORTED / "baselines/listed"
    log_std = load_pickle(folder / "checkpoints/00001")[-1][0]
    with import_case(folder, env=None) as policy:  # with no bounds, nothing is clipped
        actions = policy.act(obs, rng=rng).action
        mean, std = policy.mean_and_std(obs[0])
        np.testing.assert_allclose(std, np.exp(log_std), rtol=1e-5)
        np.testing.assert_allclose(actions.std(axis=0), std, rtol=0.05)
        np.testing.assert_allclose(actions.mean(axis=0), mean, atol=0.06)


def test_the_commands_take_an_imported_policy(command, tmp_path):
    shutil.copytree(IMPORTED / "rllib/0.8.6_ddpg", "trial")
    env = "tests.importers.cases:box_lopsided"
    command("tfharness", "import", "trial", "--out", "p.tfh").refused("toy", "--env")
    facts = command("tfharness", "import", "trial", "--out", "p.tfh", "--env", env, "--json").json
    assert (facts["library"], facts["normalizer"]) == ("RLlib", "MeanStdFilter")
    assert facts["source"] == "checkpoint-0"
    assert "RLlib" in command("tfharness", "inspect", "p.tfh").out
    scores = command("tfharness", "eval", "p.tfh", "--env", env, "--episodes", 2, "--json").json
    assert scores["lengths"] == [12, 12]
    assert command("tfharness", "export", "p.tfh", "p.pb").status == 0
    tensors = "--inputs", "obs", "--outputs", "action", "--env", env
    assert command("tfharness", "import", "p.pb", "--out", "q.tfh", *tensors).status == 0
    with th.load_policy("q.tfh") as policy:
        assert largest_error(policy, tmp_path / "trial") <= TOLERANCE

    source = "trial/checkpoint_0/checkpoint-0"
    command("tfharness", "import", source, "--out", source).refused("an input")
    command("tfharness", "import", "trial", "--out", source).refused("Won't write over")
    command("tfharness", "import", "p.tfh", "--out", "r.tfh").refused("one of ours")
    command("tfharness", "import", "absent.zip", "--out", "r.tfh").refused("No such file")
    assert not (tmp_path / "r.tfh").exists()


@pytest.mark.parametrize(
    ("name", "agent_type"),
    [
        ("stable_baselines/ppo2_lstm", th.PPO),
        ("stable_baselines/ppo2_bits", th.PPO),
        ("rllib/2.2_ppo_ordered", th.PPO),
        ("rllib/0.8.6_ddpg", th.DDPG),
        ("stable_baselines/sac", th.TD3),
    ],
)
def test_an_agent_starts_with_the_imported_actions(name, agent_type):
    folder = IMPORTED / name
    spaces = cases.expected(folder)["spaces"]
    with import_case(folder) as policy, warnings.catch_warnings():
        warnings.simplefilter("error", th.HarnessWarning)
        settings = {"num_envs": 1, "max_seq_len": 2} if agent_type is th.PPO else {}
        with agent_type.from_policy(policy, lambda: Toy(spaces), settings) as agent:
            assert largest_error(agent.policy, folder) <= TOLERANCE


@pytest.mark.parametrize(
    ("name", "kind", "reason"),
    [
        ("stable_baselines/ppo2_ln_lstm", "stochastic", "layer norm"),
        ("stable_baselines/td3", "stochastic", "Use TD3 or DDPG"),
        ("stable_baselines/trpo", "deterministic", "Use PPO"),
        ("rllib/0.8.6-tf2_lstm", "stochastic", "hard_sigmoid"),
        ("rllib/1.0.1-tf2_lstm_previous", "stochastic", "previous action"),
        ("rllib/2.2_td3", "deterministic", "twice"),
        ("spinning_up/custom", "stochastic", "saved graph"),
    ],
)
def test_a_shape_that_cant_be_trained_says_why(name, kind, reason):
    with import_case(IMPORTED / name) as policy, pytest.raises(th.ConfigError, match=reason):
        policy.as_trainable(kind)
