"""What earlier releases wrote must open, whole. Never regenerate a fixture: add one beside it."""

import shutil

import numpy as np
import pytest

import deepmimic
import tfharness as th
from deepmimic import training
from tests import exchange
from tests.importers import cases
from tests.support import FIXTURES
from tfharness import checkpoint
from tfharness.runs import metrics

VERSIONS = [FIXTURES / f"format{version + 1}" for version in range(checkpoint.FORMAT_VERSION)]


@pytest.mark.smoke
@pytest.mark.parametrize("folder", VERSIONS)
@pytest.mark.parametrize("stack", ["tf1", "tf2"])
def test_checkpoints_and_exports_of_either_stack_act_and_train_on(folder, stack):
    exchange.read(folder / stack)


@pytest.mark.parametrize("folder", VERSIONS)
@pytest.mark.parametrize(("run", "metric"), [("run", "kl"), ("rehearsal", "imagined_reward")])
def test_a_run_folder_resumes(folder, run, metric, tmp_path, monkeypatch):
    shutil.copytree(folder / run, tmp_path / "run")
    monkeypatch.setattr(
        training, "evaluate", lambda skill, policy, workers: deepmimic.evaluate(skill, policy, 1)
    )
    resume = {"resume": True, "settings": {"repeat_chance": 0}}  # a rule that the run predates
    assert deepmimic.train(None, tmp_path / "run", steps=32, workers=0, **resume)["steps"] == 32
    rows = metrics.read_metrics(tmp_path / "run")
    assert [row["steps"] for row in rows] == [8, 16, 24, 32]
    assert any(metric in row for row in rows[2:])


@pytest.mark.parametrize("case", ["rllib/1.0.1-tf2_lstm_previous", "graph/lstm"])
def test_an_imported_policy_still_gives_its_librarys_actions(case):
    saved = FIXTURES / "format2" / "imported" / f"{case.partition('/')[0]}.tfh"
    with th.load_policy(saved) as policy:
        assert cases.largest_error(policy, cases.IMPORTED / case) < cases.TOLERANCE


@pytest.mark.parametrize(("version", "folder"), list(enumerate(VERSIONS, 1)))
def test_the_fixtures_are_of_their_version(version, folder):
    assert {path.read_bytes()[8] for path in folder.rglob("*.tfh")} == {version}


def test_version_1_of_the_native_interface_never_changes():
    expected = checkpoint.read(FIXTURES / "format1" / "native_interface.tfh")
    with deepmimic.DeepMimicVectorEnv("spinkick", 2, floor="plane") as envs:
        envs.reset(options={"phase": [0.1, 0.6]})
        np.testing.assert_allclose(envs.step(expected["action"])[0], expected["obs"], atol=1e-4)
