"""Flaws that a conversion must name, or must not add."""

import numpy as np
import pytest

import tfharness as th
from deepmimic import join_motions, load_skill, read_motion
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.editing import at_times
from deepmimic.motion.review import review
from tests.motion.rigs import rig_text
from tests.support import FIXTURES

WALK = load_skill("walk").clip


def hop():
    """Half a second in the air at 120 frames a second, with knees a little too straight."""
    times = np.arange(109) / 120
    flight = np.clip(times - 0.2, 0, 0.5)
    clip = at_times(WALK, np.zeros(len(times))).replace(times=times, loop=False)
    rotations = np.tile(quat.IDENTITY, (len(times), 15, 1))
    knees = 0.08 - 1.2 * np.clip((times - 0.65) / 0.2, 0, 1) ** 2
    rotations[:, [4, 10]] = quat.about(quat.Z, knees)[:, None]
    clip = clip.replace(rotations=rotations)
    lift = 4.9 * flight * (0.5 - flight) - clip.clearances().min(axis=1)
    return clip.replace(root_positions=clip.root_positions + lift[:, None] * quat.Y)


def test_a_flight_shows_a_wrong_frame_rate():
    assert not [warning for warning in review(hop()) if "Gravity" in warning]
    slow = hop().replace(times=4 * hop().times)
    assert "Its 30 frames a second are likely 120." in " ".join(review(slow))


def test_joining_a_landing_on_straight_knees_adds_no_pop():
    assert not [text for text in review(join_motions([(hop(), 1), (WALK, 2)])) if "pops" in text]


def test_an_elbow_that_passes_near_straight_does_not_pop_the_upper_arm():
    clip = read_motion(FIXTURES / "elbow_passes_straight.bvh")
    assert np.degrees(quat.angle_between(clip.rotations[1:], clip.rotations[:-1]).max()) < 15


def test_a_capture_that_is_cut_off_between_two_lines_is_refused(tmp_path):
    (tmp_path / "a.bvh").write_text("".join(rig_text("cmu").splitlines(keepends=True)[:-5]))
    with pytest.raises(th.FileError, match="cut off"):
        read_motion(tmp_path / "a.bvh")
