"""A score must not hide a fall."""

import numpy as np
import pytest

import deepmimic
import tfharness as th
from deepmimic.episodes import Tally, Transition
from deepmimic.motion.editing import at_times

WALK = deepmimic.load_skill("walk")


class Limp(th.Policy):
    def act(self, obs, state=None, *, rng=None, mask=None):
        return th.Step(np.zeros((len(obs), 28)))


def tally_of(steps, phases, horizon):
    """Each step is the reward, the fall, the uprightness and the height error of every episode."""
    tally = Tally(deepmimic.Rules().motions([WALK]), 0.1)
    count = len(phases)
    start = {
        "clip": np.zeros(count, int),
        "phase": np.array(phases),
        "horizon": np.full(count, horizon),
    }
    playing = np.ones(count, bool)
    for step in steps:
        reward, fell, upright, height = (np.broadcast_to(value, count) for value in step)
        info = dict.fromkeys(["root_x", "root_z"], np.zeros(count))
        info.update(upright=upright, height_error=height, joint_error=10 * reward)
        tally.add(Transition(start, playing, reward, fell, fell, info))
        playing = playing & ~fell
    return tally


def test_the_score_charges_a_fall_and_counts_whole_flips():
    steps = [([0.5, 1], [False, True], up, 0) for up in (1, 0, -1, 0.2, -1, 1, 0, -1)]
    score = tally_of(steps, [0, 0.5], 8).score([0, 1], loop_seconds=0.8)
    assert list(vars(score).values())[:5] == [5 / 16, 5 / 9, 1, 2, 0.5]
    assert (score.joint_error, score.whole_clip, score.fall_time) == (50 / 9, True, None)


@pytest.mark.parametrize(
    ("heights", "expected"),
    [
        ([0, -0.3, -0.3, 0] * 2, (True, None)),
        ([0] * 2 + [-0.3] * 6, (False, pytest.approx(0.3))),
        ([0] * 7, (None, None)),
    ],
)
def test_lying_down_is_no_whole_clip_and_a_short_try_shows_nothing(heights, expected):
    score = tally_of([(1, False, 1, height) for height in heights], [0], 8).score([0], 0.8)
    assert (score.whole_clip, score.fall_time) == expected


def test_late_starts_that_survive_do_not_hide_a_fall_from_the_first_frame():
    once = at_times(WALK.clip, np.arange(60) / 30, repeat=True).replace(loop=False)
    late = deepmimic.evaluate(once, Limp(), 1, phase_offset=0.9)
    first = deepmimic.evaluate(once, Limp(), 1)
    assert (late.survived, late.score > 0.9, late.whole_clip, first.survived) == (1, True, False, 0)
    assert (
        late.fall_time
        == first.fall_time
        == pytest.approx(2 * first.score / first.mean_reward, 0.03)
    )
    assert f"falls after {late.fall_time:.1f} s" in str(late)


def test_a_clip_longer_than_an_episode_is_still_played_to_its_end():
    once = at_times(WALK.clip, np.arange(60) / 30, repeat=True).replace(loop=False)
    score = deepmimic.evaluate(once, Limp(), 1, max_seconds=0.2)
    assert (score.survived, score.whole_clip, score.fall_time > 0.2) == (1, False, True)


def test_run_does_not_count_an_episode_that_the_clock_cut_off(command):
    words = "deepmimic", "run", "walk", "--push", 2000, "--headless", "--seconds", 5
    result = command(*words, "--json").json
    assert (result["survived"], result["episodes"], result["whole_clip"]) == (0, 1, False)
    assert 3 < result["fall_time"] < 4.5
