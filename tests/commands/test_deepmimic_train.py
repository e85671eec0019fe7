"""`deepmimic train`."""

import shlex
import shutil

import numpy as np
import pytest

import deepmimic
from deepmimic.engine.base import PhysicsConfig
from deepmimic.record import Record
from deepmimic.skills.catalogue import clip_path
from deepmimic.training import imitation
from tests.motion.rigs import rig_text
from tests.support import ROOT, assert_identical, python
from tfharness import checkpoint
from tfharness.runs import metrics

TINY = [
    word
    for setting in ("num_envs=4", "rollout_steps=20", "eval_episodes=2", "eval_seconds=1")
    for word in ("--set", setting)
]
REHEARSAL = [
    word
    for setting in ("steps=240", "horizon=3", "units=8")
    for word in ("--set", f"rehearsal_{setting}")
]
OBS = np.random.RandomState(0).randn(3, 175)


def train(command, *words, workers=0):
    return command("deepmimic", "train", *words, *TINY, "--json", "--workers", workers)


@pytest.mark.long
def test_resuming_with_other_workers_changes_no_bit(command):
    ppo = "--lstm", 4, "--set", "rehearsal_steps=0"
    whole = train(command, "walk", "--out", "a", "--steps", 240, *ppo).json
    train(command, "walk", "--out", "b", "--steps", 80, *ppo, workers=3)
    resumed = train(
        command, "--out", "b", "--steps", 240, "--resume", "--eval-every", 80, workers=2
    ).json
    assert_identical(*(checkpoint.read(run["checkpoint"])["weights"] for run in (whole, resumed)))
    assert (resumed["steps"], resumed["score"], resumed["steps_per_second"] > 0) == (
        240,
        whole["score"],
        True,
    )
    train(command, "run", "--out", "b", "--resume").refused("trains walk")


@pytest.mark.smoke
@pytest.mark.parametrize("engine", ["mujoco", pytest.param("bullet", marks=pytest.mark.long)])
def test_a_rehearsal_resumes_exactly_and_then_ppo_takes_over(command, engine):
    memory = (
        "--engine",
        engine,
        "--lstm",
        4,
        "--set",
        "use_prev_action=true",
        "--set",
        "use_prev_reward=true",
    )
    train(command, "kick", "--out", "a", "--steps", 320, *REHEARSAL, *memory)
    train(command, "kick", "--out", "b", "--steps", 160, *REHEARSAL, *memory, workers=2)
    assert checkpoint.read("b/latest.tfh")["agent"]["tutor"] is not None
    train(command, "--out", "b", "--resume", "--set", "rehearsal_steps=9").refused("is 240")
    train(command, "--out", "b", "--steps", 320, "--resume")
    whole, resumed = (checkpoint.read(f"{run}/latest.tfh") for run in "ab")
    assert_identical(whole["weights"], resumed["weights"])
    rows = metrics.read_metrics("b")
    assert ["imagined_reward" in row for row in rows] == [False, True, True, False]
    assert ("kl" in rows[-1], resumed["agent"]["tutor"]) == (True, None)
    assert rows[-1]["episodes"] == resumed["agent"]["counters"]["episodes"]
    scored = checkpoint.read("a/best.tfh")["policy"]["metadata"]["evaluation"]
    assert rows[-1]["eval_mean_reward"] == scored["mean_reward"] != rows[-1]["mean_reward"]


@pytest.mark.long
def test_a_shipped_policys_command_makes_it_again(command, tmp_path):
    train(command, "kick", "--out", "a", "--steps", 80, "--seed", 3, *REHEARSAL)
    changes = "rehearsal_steps=0", "warmup_steps=0", "action_std=[[0,0.1],[80,0.2]]"
    flags = [word for change in changes for word in ("--set", change)]
    train(command, "kick", "--out", "b", "--steps", 160, "--init-from", "a", *flags)
    quickly = "--episodes", "1", "--workers", "0"
    script, runs = ROOT / "scripts" / "ship-policy", (tmp_path / "a", tmp_path / "b")
    assert "Name the run" in python(script, runs[1], "--out", tmp_path / "c.tfh").err
    assert python(script, *runs, "--out", tmp_path / "c.tfh", *quickly).status == 0
    with deepmimic.load_policy("c.tfh") as shipped:
        record = shipped.metadata["training"]
        for line in record["command"].split(" && "):
            command(*shlex.split(line), "--workers", 0)
        with deepmimic.load_policy("stage2/latest.tfh") as again:
            assert_identical(again.get_weights(), shipped.get_weights())
    assert (record["steps"], record["curve"][-1]["steps"]) == (240, 240)


@pytest.mark.filterwarnings("ignore::tfharness.errors.HarnessWarning")
def test_a_checkpoint_carries_its_bvh_clip(command, tmp_path):
    (tmp_path / "mine.bvh").write_text(rig_text("mixamo"))
    assert train(command, "mine.bvh", "--out", "a", "--minutes", 1e-6).json["steps"] == 80
    words = "--policy", "a", "--episodes", 2, "--workers", 0, "--json"
    with_file = command("deepmimic", "eval", "mine.bvh", *words).json
    (tmp_path / "mine.bvh").unlink()
    assert command("deepmimic", "eval", *words).json == with_file
    assert command("deepmimic", "run", "a", "--seconds", 0.1, "--json").json["skill"] == "mine"
    assert "another clip" in command("deepmimic", "eval", "run", *words).err


@pytest.mark.parametrize("extra", [[], ["--lstm", 8]])
def test_a_policy_of_ours_passes_on_its_weights(command, extra):
    train(command, "walk", "--out", "a", "--steps", 0, "--init-from", "walk", *extra)
    with deepmimic.load_policy("walk") as teacher, deepmimic.load_policy("a") as student:
        np.testing.assert_allclose(student.act(OBS).action, teacher.act(OBS).action, atol=1e-4)
        assert Record.of(student).init_from.by == "weights"


@pytest.mark.long
def test_pybullets_policy_is_imitated(command, monkeypatch):
    monkeypatch.setattr(imitation, "ROUNDS", 8)
    lives = []
    for start in (["--from-scratch"], ["--init-from", "pybullet"]):
        size = "--set", "num_envs=16", "--set", "rollout_steps=50"
        command(
            "deepmimic",
            "train",
            "walk",
            "--out",
            "a",
            "--overwrite",
            "--steps",
            0,
            "--workers",
            0,
            *size,
            *start,
        )
        with deepmimic.load_policy("a") as policy:
            lives.append(deepmimic.evaluate("walk", policy, 8, max_seconds=3).score)
    assert lives[1] > lives[0] + 0.15


def test_the_humanoid_starts_from_the_base_model_unless_told_not_to(command):
    scores = {}
    for flags in ([], ["--from-scratch"]):
        result = train(command, "run", "--out", "a", "--steps", 0, "--overwrite", *flags).json
        record = Record.read(checkpoint.read("a/latest.tfh")["policy"]["metadata"])
        scores[record.init_from] = result["score"]
        assert record.task.floor == "box"
    assert scores["base.tfh", "weights"] > scores[None] + 0.1
    for words, message in [
        (["--init-from", "walk"], "started from scratch"),
        (["--set", "floor=plane"], "floor is box"),
        (["--engine", "mujoco"], "engine is bullet"),
        (["--set", "interface=lookahead"], "interface is native"),
    ]:
        train(command, "--out", "a", "--resume", *words).refused(message)


@pytest.mark.long
def test_one_policy_learns_a_folder_of_clips_and_starts_a_policy_for_one(command, tmp_path):
    (tmp_path / "clips").mkdir()
    for name in ("run", "kick"):
        shutil.copy(clip_path(name), tmp_path / "clips" / f"{name}.txt")
    unlimited = "--set", "max_root_angle=inf"
    train(command, "clips", "--out", "a", "--steps", 80, *REHEARSAL, *unlimited)
    assert train(command, "clips", "--out", "a", "--steps", 160, "--resume", *unlimited).status == 0
    train(command, "run", "--out", "a", "--resume").refused("2 clips, not 1")
    played = command("deepmimic", "run", "kick", "--policy", "a", "--seconds", 0.1, "--json")
    assert (played.status, played.err) == (0, "")
    train(command, "kick", "--out", "b", "--steps", 0, "--init-from", "a")
    with deepmimic.load_policy("a") as several, deepmimic.load_policy("b") as one:
        assert_identical(one.metadata["world_model"], several.metadata["world_model"])
        assert one.act(OBS).action.shape == (3, 28)


@pytest.mark.parametrize(("seconds", "stops"), [(0.1, True), (3, False)])
def test_a_run_stops_when_its_score_stands_still_but_never_while_it_falls(
    command, monkeypatch, seconds, stops
):
    monkeypatch.setattr("deepmimic.training.train.MAX_STEPS", 32)
    still = "rehearsal_steps=0 warmup_steps=999 normalizer_steps=0"
    still += " num_envs=2 rollout_steps=4 eval_every=8"
    settings = f"{still} eval_patience=1 eval_episodes=1 eval_seconds={seconds}"
    flags = [word for setting in settings.split() for word in ("--set", setting)]
    result = command(
        "deepmimic", "train", "walk", "--out", "a", "--workers", 0, *flags, "--json"
    ).json
    assert (result["steps"], result["converged"]) == ((16, True) if stops else (32, False))
    assert (result["whole_clip"], result["fall_time"] is None) == (stops, stops)


def test_a_policy_is_played_with_the_substeps_and_the_engine_that_it_learned(command):
    train(command, "walk", "--out", "a", "--steps", 0, "--set", "substeps=5", "--engine", "mujoco")
    with deepmimic.make_env("a") as env, deepmimic.make_env("a", "kick", engine="bullet") as other:
        assert (env.skill.name, other.skill.name) == ("walk", "kick")
        assert env.task.engine.config == PhysicsConfig("mujoco", 5)
        assert other.task.engine.config == PhysicsConfig("bullet", 5)


def test_the_trainer_learns_a_walk_from_scratch(tmp_path):
    settings = {"eval_episodes": 4, "eval_seconds": 1.5, "rehearsal_horizon": 16}
    options = {"character": "laikago", "engine": "mujoco", "workers": 0, "settings": settings}
    before, after = (
        deepmimic.train("walk", tmp_path, steps=steps, resume=steps > 0, **options)
        for steps in (0, 4000)
    )
    assert before["score"] < 0.85 and after["score"] > 0.92
