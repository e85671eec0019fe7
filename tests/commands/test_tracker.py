"""The tracker, which plays a clip that has no policy of its own."""

import shlex

import numpy as np
import pytest

import deepmimic
from deepmimic.episodes import play
from deepmimic.record import Record
from deepmimic.skills.catalogue import TRACKER, policy_path
from deepmimic.training.catching import Coach, teach_catching, treading
from tests.motion.rigs import rig_text
from tests.support import BRIEF_EVALUATION


def test_a_new_capture_plays_whole_with_no_policy(command, tmp_path):
    (tmp_path / "mine.bvh").write_text(rig_text("cmu"))
    result = command("deepmimic", "run", "mine.bvh", "--seconds", 1.5, "--json").json
    assert (result["whole_clip"], result["joint_error"] < 50) == (True, True)


def test_it_ships_small_and_without_its_clips():
    assert policy_path(TRACKER).stat().st_size < 10e6
    with deepmimic.load_policy("walk", TRACKER) as policy:
        record = Record.read(policy.metadata)
    assert (record.skills, record.task.engine) == ((), "mujoco")


def test_a_routine_is_joined_and_played(command):
    result = command(
        "deepmimic", "eval", "walk:2", "walk", "--episodes", 1, "--workers", 0, "--json"
    )
    cycle = deepmimic.load_skill("walk").clip.root_positions
    assert (result.json["skill"], result.json["whole_clip"]) == ("routine", True)
    assert 2.5 < result.json["clip_distance"] / np.linalg.norm(cycle[-1] - cycle[0]) < 3.6


def test_a_fall_comes_with_a_command_that_trains_on_from_the_tracker(command):
    deepmimic.write_motion(deepmimic.load_skill("backflip").clip, "my flip; x.txt")
    text = command("deepmimic", "run", "my flip; x.txt", "--headless", "--seconds", 2).out
    assert "falls after" in text
    words = shlex.split(text.partition("To teach it this clip: ")[2])
    brief = f"--steps 0 --workers 0 --set num_envs=1 {BRIEF_EVALUATION} --json"
    with deepmimic.load_policy(command(*words, *brief.split()).json["checkpoint"]) as new:
        record = Record.read(new.metadata)
        with deepmimic.load_policy("walk", TRACKER) as tracker:
            obs = np.random.RandomState(0).randn(3, 271)
            np.testing.assert_array_equal(new.act(obs).action, tracker.act(obs).action)
    assert (record.init_from.policy, record.skills[0].name) == ("tracker.tfh", "my flip; x")


def test_it_steers_left_and_right(command):
    words = "run", "steer", "--headings", "0,90,-90", "--seconds", 12, "--json"
    result = command("deepmimic", *words).json
    assert (result["episodes"], result["fall_time"]) == (1, None)
    assert result["distance"] < 0.9 * 12


def falls_when_shoved(policy, make_actor):
    """Whether it falls within 3.5 s of a shove of 100 N, from each of eight sides."""
    rules = {**deepmimic.rules_for(policy), "autoreset": False}
    with deepmimic.DeepMimicVectorEnv(treading(), 8, **rules) as envs:
        fell = np.zeros(8, bool)
        for number, step in enumerate(play(envs, make_actor(envs.task), options={"phase": 0})):
            fell |= step.playing & step.fell
            for index, angle in enumerate(np.arange(8) * np.pi / 4 if number == 15 else ()):
                envs.task.pushes.shove(index, 100 * np.array([np.cos(angle), 0, np.sin(angle)]))
    return fell.tolist()


def test_it_catches_a_shove_from_any_side_with_its_coach_and_alone():
    def coached(task):
        coach = Coach(tracker, task)
        return lambda obs, reward: coach(obs)

    with deepmimic.load_policy("walk", TRACKER) as tracker:
        assert falls_when_shoved(tracker, coached) == [False] * 8
        assert falls_when_shoved(tracker, lambda task: tracker.actor()) == [False] * 8


@pytest.mark.long
def test_coaching_keeps_what_the_tracker_does_on_other_clips():
    skills = [deepmimic.load_skill(clip) for clip in ("walk", treading())]
    with deepmimic.load_policy("walk", TRACKER) as tracker:
        before = tracker.get_weights()["actor/head/kernel"]
        teach_catching(tracker, skills, {**deepmimic.rules_for(tracker), "random_push": 150}, 1)
        assert not np.array_equal(tracker.get_weights()["actor/head/kernel"], before)
        assert deepmimic.evaluate("walk", tracker, 1, max_seconds=5).whole_clip
