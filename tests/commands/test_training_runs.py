"""Run folders, through `tfharness train`."""

import random

import pytest

from tests.runs import chains
from tests.support import assert_identical
from tfharness import checkpoint
from tfharness.graph.compat import v1
from tfharness.runs import metrics
from tfharness.runs.loop import Run

TINY = ["--set", "num_envs=2", "--set", "rollout_steps=10", "--set", "hidden_sizes=[4]"]
TRAIN = ["tfharness", "train", "tests.toys:Drift", *TINY, "--json"]


def weights(path):
    return checkpoint.read(checkpoint.locate(path))["weights"]


@pytest.mark.long
@pytest.mark.smoke
def test_extending_a_moved_run_equals_never_stopping(command, tmp_path):
    schedule = [
        "--set",
        "learning_rate=[[0, 0.01], [100, 0]]",
        "--lstm",
        3,
        "--set",
        "max_seq_len=3",
    ]
    whole = command(*TRAIN, *schedule, "--out", "whole", "--steps", 80).json
    command(*TRAIN, *schedule, "--out", "run[1] é", "--steps", 40)
    (tmp_path / "run[1] é").rename(tmp_path / "moved*")
    extended = command(*TRAIN, "--out", "moved*", "--steps", 80, "--resume").json
    assert_identical(weights(whole["checkpoint"]), weights(extended["checkpoint"]))
    assert (extended["steps"], extended["score"]) == (80, whole["score"])
    assert [row["steps"] for row in metrics.read_metrics("moved*")] == [20, 40, 60, 80]
    assert (
        command(*TRAIN, "--out", "moved*", "--steps", 80, "--resume").json["score"]
        == whole["score"]
    )


def test_keeps_the_best_and_logs_for_tensorboard_and_plot(command, tmp_path):
    summary = command(*TRAIN, "--out", "a", "--steps", 100, "--eval-every", 20).json
    scores = [row["score"] for row in metrics.read_metrics("a")]
    best = command("tfharness", "eval", "a", "--env", "tests.toys:Drift", "--json").json
    assert summary["best_score"] == max(scores) != best["mean_return"]  # it plays other episodes
    (events,) = (tmp_path / "a" / "tensorboard").iterdir()
    logged = [
        v.simple_value
        for e in v1.train.summary_iterator(str(events))
        for v in e.summary.value
        if v.tag == "score"
    ]
    assert logged == pytest.approx(scores)
    (tmp_path / "a").rename(tmp_path / "$_a^$")
    assert (
        "score" in command("tfharness", "plot", "$_a^$", "--out", "c.png", "--json").json["metrics"]
    )
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")


def test_a_run_is_neither_overwritten_nor_shared_nor_lost_to_a_typo(command, tmp_path):
    command(*TRAIN, "--out", "a", "--steps", 40)
    (tmp_path / "a" / "notes.txt").write_text("mine")
    before = weights("a")
    command(*TRAIN, "--out", "a").refused("--resume", "--overwrite")
    command(*TRAIN, "--out", "a", "--overwrite", "--set", "gama=1").refused("gamma")
    command(*TRAIN, "--out", "a", "--resume", "--seed", 1).refused("seed is 0")
    other = [word.replace("Drift", "OldDrift") for word in TRAIN]
    command(*other, "--out", "a", "--resume").refused("environment is tests.toys:Drift")
    command(*TRAIN, "--out", "b", "--resume").refused("no run to resume")
    with Run("a", resume=True):
        command(*TRAIN, "--out", "a", "--resume").refused("Another run")
    assert_identical(before, weights("a"))
    assert not (tmp_path / "b").exists()
    command(*TRAIN, "--out", "a", "--steps", 20, "--overwrite")
    assert (len(metrics.read_metrics("a")), (tmp_path / "a" / "notes.txt").read_text()) == (
        1,
        "mine",
    )


def test_files_that_are_not_ours_stay(command, tmp_path):
    command(*TRAIN, "--out", "a", "--steps", 20)
    theirs = ["a/tensorboard/events.out.tfevents.1700000000.host", "a/curves.png", "m.pb", "r.csv"]
    for name in theirs:
        (tmp_path / name).write_text("mine")
    command(*TRAIN, "--out", "a", "--steps", 20, "--overwrite")
    command("tfharness", "plot", "a").refused("curves.png")
    command("tfharness", "export", "a", "m.pb").refused("--overwrite")
    command("tfharness", "inspect", "a", "--replay", "r.csv").refused("--overwrite")
    best = tmp_path / "a" / "best.tfh"
    newer = best.read_bytes()[:8] + b"\x63" + best.read_bytes()[9:]
    best.write_bytes(newer)
    command(*TRAIN, "--out", "a", "--steps", 40, "--resume").refused("Upgrade")
    assert {(tmp_path / name).read_text() for name in theirs} == {"mine"}
    assert best.read_bytes() == newer
    assert command("tfharness", "export", "a/latest.tfh", "m.pb", "--overwrite").status == 0
    command("tfharness", "plot", tmp_path / "a", "--out", "c.svg")
    assert tmp_path.name not in (tmp_path / "c.svg").read_text()


def test_a_nan_stops_the_run_and_keeps_the_checkpoint(command):
    result = command(
        "tfharness", "train", "tests.toys:GoesNaN", *TINY, "--out", "a", "--set", "rollout_steps=41"
    )
    assert (result.status, "NaN or infinity in the environment (reward)" in result.err) == (1, True)
    assert checkpoint.read("a/latest.tfh")["agent"]["counters"]["steps"] == 0


@pytest.mark.long
def test_a_run_that_is_stopped_in_every_way_ends_as_an_unbroken_one(command, tmp_path):
    """The short form of scripts/prove-run-folder."""
    words = [*TRAIN, "--steps", 800, "--eval-every", 40, "--set", "epochs=1"]
    folder, rng = tmp_path / "stopped", random.Random(0)
    for stop in chains.STOPS:
        moment = chains.while_training(folder, rng, iteration_seconds=0.02)
        assert chains.run_until([*words, "--workers", 1], folder, moment, stop)
        if stop != "kill -9":
            saved = checkpoint.read(folder / "latest.tfh")["agent"]["counters"]["steps"]
            assert [row["steps"] for row in metrics.read_metrics(folder)] == [
                *range(20, saved + 1, 20)
            ]
    for name in (folder, tmp_path / "unbroken"):
        assert command(*chains.arguments(words, name)).json["steps"] == 800
    assert chains.differences(folder, chains.outcome(tmp_path / "unbroken")) == []


@pytest.mark.parametrize("algorithm", ["td3", "ddpg"])
def test_off_policy_runs_show_their_replay_buffer(command, tmp_path, algorithm):
    train = ["tfharness", "train", "Pendulum-v1", "--algo", algorithm, "--out", "a", "--json"]
    assert command(*train, "--steps", 25, "--set", "warmup_steps=20").json["steps"] == 25
    shown = command("tfharness", "inspect", "a", "--replay", "r.csv").out
    assert algorithm in shown and "25 transitions" in shown
    assert (tmp_path / "r.csv").read_text().count("\n") == 26
    assert command("tfharness", "eval", "a", "--episodes", 1, "--json").json["lengths"] == [200]


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ("train Nope-v0 --out a", "Nope"),
        ("train CartPole-v1 --out a --steps -5", "--steps"),
        ("train CartPole-v1 --out a --minutes nan", "minutes"),
        ("train CartPole-v1 --out a --algo td3 --lstm 8", "lstm_size"),
        ("train CartPole-v1 --out=", "empty"),
        (f"train CartPole-v1 --out {'x' * 300}", "too long"),
        (f"train CartPole-v1 --out a --steps {'9' * 400}", "steps"),
        (f"inspect {'x' * 300}", "too long"),
        (f"plot {'x' * 300} --out a.png", "too long"),
        ("eval missing.tfh", "missing.tfh"),
        ("inspect .", "no latest.tfh"),
        ("plot .", "metrics.jsonl"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(command, tmp_path, words, phrase):
    command("tfharness", *words.split()).refused(phrase)
    assert not list(tmp_path.iterdir())
