"""The keys that the docs promise of each command's JSON."""

import pytest

from tests.motion.rigs import rig_text
from tests.support import BRIEF_EVALUATION
from tfharness.runs.metrics import read_metrics

TRAINED = "steps steps_per_second score checkpoint best_score best_checkpoint signal"
SCORED = "skill score mean_reward survived episodes flips whole_clip joint_error fall_time"
MOTION = "frames duration loop warnings"
TINY = "--steps 8 --workers 0 --set num_envs=1 --set rollout_steps=8"
# Each command may use the files of those before it. `a.b` is the key b inside a.
JSON_KEYS = {
    "tfharness": {
        f"train CartPole-v1 --out run {TINY}": TRAINED,
        "train Pendulum-v1 --algo td3 --out td3 --steps 2": TRAINED,
        "eval run --episodes 1": "mean_return episodes returns lengths",
        "inspect td3": "path algorithm env seed written_by steps iterations episodes config "
        "observation_space action_space metadata weights replay.length replay.capacity",
        "plot run": "picture metrics",
        "export run frozen.pb": "path format inputs.obs outputs.action",
        "record a.tfh": "path tensors versions",
        "diff a.tfh a.tfh": "ok first_departure differences tolerances versions",
    },
    "deepmimic": {
        "list": "skills.name skills.duration skills.loop skills.policies skills.score "
        "skills.survived",
        "run walk --seconds 0.1 --video a.gif --save-motion a.txt": f"{SCORED} video motion",
        "eval kick --episodes 1 --workers 0": SCORED,
        f"train walk --out run {TINY} {BRIEF_EVALUATION}": f"{TRAINED} whole_clip fall_time",
        "motion info walk": MOTION,
        "motion convert walk.bvh b.txt": f"{MOTION} path error_degrees joints up metres_per_unit",
        "motion preview walk --seconds 0.1": "path seconds",
    },
}
METRICS = (
    "steps iteration episodes mean_reward policy_loss entropy kl learning_rate value_loss "
    "explained_variance steps_per_second score"
)


def has_key(data, path):
    for key in path.split("."):
        data = data[0] if isinstance(data, list) else data
        if key not in data:
            return False
        data = data[key]
    return True


@pytest.mark.parametrize("program", JSON_KEYS)
def test_commands_keep_their_json_keys(program, command, tmp_path):
    (tmp_path / "walk.bvh").write_text(rig_text("cmu"))
    for words, keys in JSON_KEYS[program].items():
        data = command(program, *words.split(), "--json").json
        assert [key for key in keys.split() if not has_key(data, key)] == [], words
    if program == "tfharness":
        assert set(METRICS.split()) <= set(read_metrics(tmp_path / "run")[-1])


def test_doctor_keeps_its_json_keys(command, monkeypatch):
    monkeypatch.setattr("tfharness.diagnostics.doctor._probe", lambda program: "ok")
    assert {"ok", "versions", "smoke_tests", "findings"} <= set(
        command("tfharness", "doctor", "--json").json
    )
