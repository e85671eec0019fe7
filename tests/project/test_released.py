"""A program written against a release keeps working. Never edit a pin: add to it."""

import importlib
import json
import pydoc

import pytest

import deepmimic
import tfharness as th
from deepmimic import training
from tests.motion.rigs import rig_text
from tests.project import interface
from tests.support import FIXTURES
from tfharness.runs.metrics import read_metrics

RELEASES = [json.loads(path.read_text()) for path in sorted(FIXTURES.glob("releases/*.json"))]


def pinned(section):
    return [
        pytest.param(name, pin, id=name)
        for release in RELEASES
        for name, pin in release[section].items()
    ]


def breaks(released, current):
    """How a call that fits the released parameters could fail on the current ones."""
    released, current = ([text.split() for text in side] for side in (released, current))
    problems = []
    positions = [
        [name for name, kind, _ in side if kind == "positional_or_keyword"]
        for side in (released, current)
    ]
    if positions[1][: len(positions[0])] != positions[0]:
        problems.append(f"the positional parameters {positions[0]} became {positions[1]}")
    names, kinds, _ = zip(*current) if current else ((), (), ())
    for name, kind, _ in released:
        if kind not in kinds if kind.startswith("var_") else name not in names:
            problems.append(f"{name} is gone")
    required = [name for name, _, need in released if need == "required"]
    for name, _, need in current:
        if need == "required" and name not in required:
            problems.append(f"{name} is now required")
    return problems


@pytest.mark.parametrize(
    ("current", "is_broken"),
    [
        (lambda a, b=0, d=0, *, c=0, e=0: None, False),
        (lambda a, d=0, b=0, *, c=0: None, True),
        (lambda a, b, *, c=0: None, True),
        (lambda a, b=0: None, True),
        (lambda a, b=0, *, c=0, d: None, True),
    ],
)
def test_the_comparison_tells_additions_from_breaks(current, is_broken):
    released = interface.parameters(lambda a, b=0, *, c=0: None)
    assert bool(breaks(released, interface.parameters(current))) == is_broken


@pytest.mark.parametrize(("name", "pin"), pinned("names"))
def test_a_name_keeps_its_module_members_and_parameters(name, pin):
    value = pydoc.locate(name)
    assert getattr(importlib.import_module(pin["module"]), name.split(".")[-1]) is value
    current = interface.describe(value)
    assert set(pin.get("bases", ())) <= set(current.get("bases", ()))
    assert breaks(pin.get("parameters", ()), current.get("parameters", ())) == []
    for member, parameters in pin.get("members", {}).items():
        assert member in current["members"]
        if parameters is not None:
            assert breaks(parameters, current["members"][member]) == [], member


@pytest.mark.parametrize(("name", "pin"), pinned("commands"))
def test_a_command_keeps_its_arguments_and_flags(name, pin):
    current = interface.commands()[name]
    assert len(current["positional"]) >= len(pin["positional"])
    assert current["positional"].count("required") <= pin["positional"].count("required")
    for flag, released in pin["flags"].items():
        now = current["flags"][flag]
        assert now["takes_value"] == released["takes_value"], flag
        assert not now["choices"] or set(now["choices"]) >= set(released["choices"]), flag
    for flag, now in current["flags"].items():
        assert not now["required"] or pin["flags"][flag]["required"], flag


TRAINED = "steps steps_per_second score checkpoint best_score best_checkpoint signal"
SCORED = "skill score mean_reward survived episodes flips"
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
        f"train walk --out run {TINY}": TRAINED,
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
def test_commands_keep_their_json_keys(program, command, tmp_path, monkeypatch):
    (tmp_path / "walk.bvh").write_text(rig_text("cmu"))
    monkeypatch.setattr(
        training, "evaluate", lambda skill, policy, workers: deepmimic.evaluate(skill, policy, 1)
    )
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


def has_attributes(value, names):
    return [name for name in names.split() if not hasattr(value, name)] == []


def test_objects_keep_the_attributes_that_their_constructors_set():
    with th.PPO("CartPole-v1", th.PPOConfig(num_envs=1)) as agent:
        assert has_attributes(
            agent, "policy config seed steps iterations episodes workers scope envs tutor"
        )
        assert has_attributes(
            agent.policy,
            "observation_space action_space config metadata scope normalizer state_size input_size "
            "tower log_std save",
        )
        assert has_attributes(agent.policy.actor(), "policy rng state")
    with th.TD3("Pendulum-v1", th.TD3Config(replay_capacity=1)) as agent:
        assert has_attributes(agent, "replay exploration updates")
        assert has_attributes(agent.replay, "capacity nbytes")
        assert has_attributes(agent.policy, "q_values")
    with deepmimic.DeepMimicVectorEnv("walk") as envs:
        assert has_attributes(
            envs,
            "skill task num_envs observation_space action_space single_observation_space "
            "single_action_space",
        )
    with deepmimic.load_policy("walk") as policy:
        assert has_key(policy.metadata, "training.command")
        assert has_key(policy.metadata, "deepmimic.interface")
