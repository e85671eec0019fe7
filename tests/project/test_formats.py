"""What earlier releases of deepmimic wrote must open, whole. Never regenerate a fixture."""

import shutil

import numpy as np
import pytest

import deepmimic
import tfharness as th
from deepmimic import migrations
from deepmimic.geometry.quaternion import to_rotation_vector
from deepmimic.motion.key_frames import Moments
from deepmimic.record import Record
from deepmimic.sim.interfaces import NativeInterface
from tests.support import FIXTURES
from tfharness import checkpoint
from tfharness.runs import metrics

VERSIONS = [FIXTURES / f"format{version + 1}" for version in range(checkpoint.FORMAT_VERSION)]
RUNS = sorted(path.parent for path in FIXTURES.glob("format*/*/latest.tfh"))
REHEARSALS = [run for run in RUNS if run.name != "run"]


def name_of(run):
    return f"{run.parent.name}-{run.name}"


@pytest.mark.parametrize("run", RUNS, ids=name_of)
def test_a_run_folder_goes_on_learning(run, tmp_path, monkeypatch):
    monkeypatch.setattr("deepmimic.training.train._score", lambda *arguments: {"score": 0.5})
    shutil.copytree(run, tmp_path / "run")
    resume = {"resume": True, "settings": {"random_push": 0}}  # a rule that a run may predate
    assert deepmimic.train(None, tmp_path / "run", steps=32, workers=0, **resume)["steps"] == 32
    rows = metrics.read_metrics(tmp_path / "run")
    assert [row["steps"] for row in rows] == [8, 16, 24, 32]
    assert any(("imagined_reward" if run in REHEARSALS else "kl") in row for row in rows[2:])


@pytest.mark.parametrize(
    "run", [run for run in REHEARSALS if "lookahead" not in run.name], ids=name_of
)
def test_each_stored_step_gets_the_time_that_its_observation_shows(run):
    content = migrations.read_checkpoint(run / "latest.tfh")
    replay = content["agent"]["tutor"]["replay"]
    skills = Record.read(content["policy"]["metadata"]).skills
    interface = NativeInterface(deepmimic.Rules().motions(skills), 1 / 30)
    rotations = interface.motions.rotations_at(Moments(replay["clip"], replay["time"]))
    expected = to_rotation_vector(rotations)[..., interface.character.driven]
    shown = replay["obs"][..., interface.parts["reference_pose"]]
    np.testing.assert_allclose(shown, expected, atol=1e-4)


def test_a_lookahead_policy_acts_as_it_did_with_the_two_numbers_that_it_has_lost():
    path = FIXTURES / "format2" / "lookahead" / "latest.tfh"
    stored = checkpoint.read(path)["agent"]["tutor"]["memory"]["obs"][-1]
    with th.load_policy(path) as old, deepmimic.load_policy(path) as new:
        np.testing.assert_allclose(
            new.act(stored[:, :-2]).action, old.act(stored).action, atol=1e-5
        )
        assert deepmimic.rules_for(old) == deepmimic.rules_for(new)


@pytest.mark.parametrize(("version", "floor"), [(1, "plane"), (2, "box")])
def test_a_released_checkpoint_keeps_its_engine_and_its_floor(version, floor):
    with deepmimic.make_env(FIXTURES / f"format{version}" / "run") as env:
        assert (env.task.engine.config.engine, env.task.engine.config.floor) == ("bullet", floor)


def test_a_later_section_is_refused():
    with pytest.raises(th.CheckpointError, match="later release"):
        Record.read({"deepmimic": {"format": migrations.FORMAT + 1}})


@pytest.mark.parametrize(("version", "folder"), list(enumerate(VERSIONS, 1)))
def test_the_fixtures_are_of_their_version(version, folder):
    assert {path.read_bytes()[8] for path in folder.rglob("*.tfh")} == {version}


def test_the_native_interface_never_changes():
    expected = checkpoint.read(FIXTURES / "format1" / "native_interface.tfh")
    with deepmimic.DeepMimicVectorEnv("spinkick", 2, floor="plane") as envs:
        envs.reset(options={"phase": [0.1, 0.6]})
        np.testing.assert_allclose(envs.step(expected["action"])[0], expected["obs"], atol=1e-4)
