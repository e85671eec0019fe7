"""The run folder and its loop, with an agent that only counts."""

import json
import math
import os
import shutil
import signal
import time

import numpy as np
import pytest

import tfharness as th
from tests import toys
from tests.runs.chains import differences, outcome
from tfharness import checkpoint
from tfharness.runs import loop
from tfharness.runs.loop import Run
from tfharness.runs.metrics import read_metrics

SCORES = {0: 0.0, 20: 3.0, 40: 9.0, 50: 5.0, 60: 4.0}


class Counter:
    """Takes 10 steps in an iteration, and calls `during[steps]` in the one that leads there."""

    def __init__(self, steps=0, during=None, weight=0.0):
        self.steps, self.during, self.weight = steps, during or {}, weight

    def train(self, limit):
        self.during.get(self.steps + 10, lambda: None)()
        self.steps += 10
        return {"steps": self.steps, "loss": 1 / self.steps}

    def get_weights(self):
        return {"w": np.array([self.steps, self.weight])}

    def save(self, path):
        agent = {"steps": self.steps, "replay": {"rows": np.ones(999)}}
        content = {"policy": {"metadata": {}}, "weights": self.get_weights(), "agent": agent}
        checkpoint.write(path, content)


def train(folder, steps=50, *, score=SCORES.get, overwrite=False, stop_when=None, **agent):
    resume = (folder / "latest.tfh").exists() and not overwrite
    with Run(folder, resume=resume, overwrite=overwrite) as run:
        agent = Counter(checkpoint.read(run.latest)["agent"]["steps"] if resume else 0, **agent)
        return run.train(
            agent,
            lambda: {"score": score(agent.steps), "loss": -1.0},
            steps=steps,
            evaluate_every=20,
            stop_when=stop_when,
            report=False,
        )


def terminate():
    os.kill(os.getpid(), signal.SIGTERM)


def hang():
    terminate()
    time.sleep(600)


@pytest.fixture
def whole(tmp_path):
    train(tmp_path / "whole")
    return outcome(tmp_path / "whole")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run"


def test_an_unbroken_run_keeps_the_best_without_its_replay_buffer(folder):
    summary = train(folder)
    assert (summary["steps"], summary["score"], summary["best_score"]) == (50, 5, 9)
    best = checkpoint.read(folder / "best.tfh")
    assert best["agent"] == {"steps": 40, "replay": None}
    assert read_metrics(folder)[1] == {"steps": 20, "loss": 0.05, "score": 3, "eval_loss": -1}
    assert [step for step, _ in outcome(folder)["tensorboard"]] == [10, 20, 30, 40, 50]


@pytest.mark.parametrize("seconds_between_saves", [-1, 60])
def test_a_kill_before_any_change_to_the_disk_loses_nothing(
    folder, whole, tmp_path, monkeypatch, seconds_between_saves
):
    copies = []

    def copying_first(function):
        def call(*args):
            copies.append(shutil.copytree(folder, tmp_path / f"killed{len(copies)}"))
            return function(*args)

        return call

    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    with monkeypatch.context() as patch:
        from tfharness.runs import events, metrics
        from tfharness.system import files

        patch.setattr(loop, "_SECONDS_BETWEEN_SAVES", seconds_between_saves)
        for owner, name in [
            (os, "replace"),
            (files, "remove"),
            (metrics, "append_metrics"),
            (events.EventWriter, "write"),
        ]:
            patch.setattr(owner, name, copying_first(getattr(owner, name)))
        train(folder)
    assert len(copies) > 25
    for copy in copies:
        train(copy)
        assert differences(copy, whole) == [], copy


def test_a_signal_in_an_evaluation_leaves_it_for_the_resume(folder, whole):
    summary = train(folder, score=lambda steps: hang() if steps == 40 else SCORES[steps])
    assert (summary["steps"], summary["score"], summary["signal"]) == (40, None, signal.SIGTERM)
    assert train(folder)["best_score"] == 9
    assert differences(folder, whole) == []


def test_a_signal_sent_twice_in_a_row_still_saves(folder, whole):
    assert train(folder, during={30: lambda: (terminate(), terminate())})["steps"] == 30
    assert checkpoint.read(folder / "latest.tfh")["agent"]["steps"] == 30
    train(folder)
    assert differences(folder, whole) == []


def test_an_iteration_that_hangs_is_given_up_after_a_signal(folder, whole, monkeypatch, capfd):
    monkeypatch.setattr(loop, "PATIENCE_SECONDS", 0.05)
    with pytest.raises(KeyboardInterrupt) as stop:
        train(folder, during={40: hang})
    assert stop.value.number == signal.SIGTERM
    assert (
        "didn't finish in time. The folder keeps its checkpoint of step 20"
        in capfd.readouterr().err
    )
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)
    train(folder)
    assert differences(folder, whole) == []


@pytest.mark.parametrize("fault", [{"during": {10: lambda: 1 / 0}}, {"weight": math.nan}])
def test_an_old_run_stays_until_the_new_one_has_a_good_iteration(folder, whole, fault):
    train(folder)
    with pytest.raises((ZeroDivisionError, th.NonFiniteError)):
        train(folder, overwrite=True, **fault)
    assert differences(folder, whole) == []
    assert train(folder, 20, overwrite=True)["best_score"] == 3
    assert [step for step, _ in outcome(folder)["tensorboard"]] == [10, 20]


def test_a_score_of_nan_stops_the_run_and_is_never_the_best(folder, whole):
    with pytest.raises(th.NonFiniteError, match="step 20 scored nan"):
        train(folder, score=lambda steps: math.nan)
    assert not (folder / "best.tfh").exists()
    train(folder)
    assert differences(folder, whole) == []


def test_a_nan_that_an_earlier_release_kept_is_replaced(folder):
    train(folder, 20)
    best = checkpoint.read(folder / "best.tfh")
    best["policy"]["metadata"]["evaluation"]["score"] = math.nan
    checkpoint.write(folder / "best.tfh", best)
    (folder / "metrics.jsonl").write_text('{"steps": 20, "score": NaN}\n')
    assert train(folder)["best_score"] == 9
    first = (folder / "metrics.jsonl").read_text().splitlines()[0]
    assert json.loads(first) == {"steps": 20, "score": None}


def test_damage_beside_a_whole_checkpoint_gives_warnings(folder):
    train(folder, 40)
    (folder / "best.tfh").write_bytes((folder / "best.tfh").read_bytes()[:-1])
    log = folder / "metrics.jsonl"
    log.write_bytes(log.read_bytes().replace(b'"steps": 30', b"\0\xff"))
    (events,) = (folder / "tensorboard").iterdir()
    events.write_bytes(events.read_bytes()[:-5])
    with pytest.warns(th.HarnessWarning) as caught:
        assert train(folder)["best_score"] == 5
    messages = " ".join(str(warning.message) for warning in caught)
    assert "best.tfh is truncated" in messages and "line 3 is left out" in messages
    assert [row["steps"] for row in read_metrics(folder)] == [10, 20, 40, 50]
    assert [step for step, _ in outcome(folder)["tensorboard"]] == [10, 20, 30, 40, 50]


def test_a_run_follows_its_folder_when_that_is_moved(folder, whole, tmp_path):
    with pytest.warns(th.HarnessWarning, match="is now .*moved"):
        summary = train(folder, during={30: lambda: folder.rename(tmp_path / "moved")})
    assert summary["checkpoint"] == str(tmp_path / "moved" / "latest.tfh")
    assert (differences(tmp_path / "moved", whole), folder.exists()) == ([], False)


def test_a_run_whose_folder_is_removed_stops(folder):
    with pytest.raises(th.CheckpointError, match="was removed"):
        train(folder, during={30: lambda: shutil.rmtree(folder)})
    assert not folder.exists()


def test_a_rule_ends_the_run_at_one_step_however_it_was_stopped(folder):
    def has_fallen(scores):
        return len(scores) > 1 and scores[-1][1] < scores[-2][1]

    assert not train(folder, None, stop_when=has_fallen, during={60: terminate})["converged"]
    for _ in range(2):
        summary = train(folder, None, stop_when=has_fallen)
        assert (summary["steps"], summary["score"], summary["converged"]) == (60, 4, True)


def test_a_required_key_outranks_the_score_and_holds_off_the_stop_rule(tmp_path):
    evaluations = iter([(9, False), (8, False), (1, True), (7, False), (2, True)])

    def evaluate():
        return dict(zip(("score", "whole"), next(evaluations)))

    def train(steps, **options):
        with Run(tmp_path, resume=steps > 3) as run:
            config = th.PPOConfig([], num_envs=1, rollout_steps=1, epochs=1)
            with (
                th.PPO.load(run.latest, toys.Drift) if steps > 3 else th.PPO(toys.Drift, config)
            ) as agent:
                limits = {"steps": steps, "evaluate_every": 1, "requires": "whole", **options}
                return run.train(agent, evaluate, report=False, **limits)

    first = train(3, stop_when=lambda scores: True)
    assert (first["steps"], first["best_score"], first["converged"]) == (3, 1, True)
    assert train(4)["best_score"] == 1
    assert train(5)["best_evaluation"] == {"score": 2, "whole": True, "steps": 5}
