"""A user's robot, from its files to a policy that no longer needs them."""

import numpy as np
import pytest

import deepmimic
import tfharness as th
from tests.character import robots

pytestmark = pytest.mark.filterwarnings("ignore::tfharness.errors.HarnessWarning")


def test_an_environment_takes_a_character_and_repeats_itself(write, walker):
    clip = write("walk.csv", robots.csv_text(robots.walker_rows()))
    episodes = []
    for character in (walker, clip.with_name("walker.urdf")):
        env = deepmimic.DeepMimicEnv(clip, character=character)
        env.reset(options={"phase": 0.5})
        env.step(np.ones(8))
        env.reset(options={"phase": 0})
        episodes.append([env.step(np.zeros(8))[0] for _ in range(5)])
        env.close()
    np.testing.assert_array_equal(*episodes)
    with pytest.raises(th.ConfigError, match="belongs to the walker"):
        deepmimic.DeepMimicEnv(env.skill, character="laikago")
    with pytest.raises(th.ConfigError, match="Give a clip of the walker"):
        deepmimic.DeepMimicEnv("walk", character=walker)


def test_a_checkpoint_plays_without_the_files_and_standing_still_shows(command, write, walker):
    rows = robots.walker_rows(31)
    rows[:, 7:] = 0  # it glides 0.2 m in a second on stiff legs, which no robot can
    clip = write("glide.csv", robots.csv_text(rows))
    settings = dict(num_envs=2, rollout_steps=8, rehearsal_horizon=2, max_seconds=0.3)
    skill = deepmimic.load_skill(deepmimic.read_motion(clip, walker).replace(loop=False))
    deepmimic.train(skill, "mine", steps=16, workers=0, settings=settings)
    clip.with_name("walker.urdf").unlink()

    score = command("deepmimic", "eval", "mine", "--episodes", 1, "--workers", 0, "--json").json
    assert score["clip_distance"] == pytest.approx(0.2)
    assert score["distance"] < 0.1
    again = "deepmimic", "run", clip, "--policy", "mine", "--seconds", 0.2
    assert command(*again, "--save-motion", "out.csv").status == 0
    assert len(deepmimic.read_motion("out.csv", walker)) == 7
    command("deepmimic", "eval", "mine", "--character", "laikago").refused("trained for the walker")


def test_the_shipped_laikago_walks_as_far_as_its_clip(command):
    result = command("deepmimic", "run", "--character", "laikago", "--seconds", 2.5, "--json")
    assert (result.json["skill"], result.json["survived"], result.err) == ("laikago_walk", 1, "")
    assert result.json["score"] > 0.96
    assert result.json["distance"] == pytest.approx(2 * 0.336, rel=0.1)
