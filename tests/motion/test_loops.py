"""Loops that turn, closing a loop, and joining clips."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfharness as th
from deepmimic import Clip, load_skill, read_motion, write_motion
from deepmimic.assets import pybullet_data
from deepmimic.character import kinematics
from deepmimic.geometry import quaternion as quat
from deepmimic.motion import editing, loops
from deepmimic.motion.joining import join_motions
from deepmimic.motion.review import review
from tests.motion import walker

MOTIONS = pybullet_data() / "data" / "motions"
WALK = load_skill("walk").clip


def round_a_circle(degrees, radius=2.0):
    """A stiff figure that faces along a circle about (1, 0, -radius), for one second."""
    times = np.linspace(0, 1, 31)
    rotations = np.tile(quat.IDENTITY, (31, WALK.character.link_count, 1))
    rotations[:, 0] = quat.about(quat.Y, np.radians(degrees) * times)
    positions = quat.rotate(rotations[:, 0], radius * quat.Z) + np.array([1, 0.9, -radius])
    return Clip(times, positions, rotations, True)


@given(degrees=st.floats(1, 179), sign=st.sampled_from([-1, 1]), frame=st.integers(-90, 900))
def test_a_turning_loop_stays_on_its_circle(degrees, sign, frame):
    clip, time = round_a_circle(sign * degrees), np.array([frame / 30])
    facing = quat.about(quat.Y, np.radians(sign * degrees) * time)
    pose = clip.sample(time)
    expected = quat.rotate(facing, 2 * quat.Z) + np.array([1, 0.9, -2])
    np.testing.assert_allclose(pose.root_position, expected, atol=1e-8)
    assert quat.angle_between(pose.rotations[:, 0], facing) < 1e-7
    np.testing.assert_array_equal(clip.rotations_at(time), pose.rotations)


def test_velocities_turn_with_the_loop():
    clip = read_motion(MOTIONS / "walker" / "turn_right0.txt")
    assert np.degrees(clip.turn) == pytest.approx(-99, abs=1)
    links = kinematics.forward(clip.character, clip.sample(np.array([4.01, 4.01 + 1e-7])))
    moved = np.diff(links.positions, axis=0)[0] / 1e-7
    np.testing.assert_allclose(moved, links.velocities[0], atol=1e-3)


def test_stock_clips_go_straight_on_and_a_state_keeps_its_turn():
    assert [read_motion(path).turn for path in MOTIONS.glob("humanoid3d_*.txt")] == [0] * 15
    state = round_a_circle(45).get_state()
    assert Clip.from_state(state).turn == pytest.approx(np.pi / 4)


@pytest.mark.parametrize(("turn", "wobble"), [(30, 0), (-45, 1), (10, 0.5), (0, 0)])
def test_a_found_loop_keeps_its_turn_and_its_planted_feet(convert, tmp_path, turn, wobble):
    clip = convert(walker.walk(turn=turn, wobble=wobble).text()).clip
    cycle = editing.trim(clip, *loops.find_loop(clip))
    write_motion(loops.close_loop(cycle), tmp_path / "a.txt")
    closed = read_motion(tmp_path / "a.txt")
    assert np.degrees(closed.turn) / closed.duration == pytest.approx(turn, abs=0.01 + 6 * wobble)
    twice = editing.at_times(closed, np.arange(2 * len(closed) - 1) / 30, repeat=True)
    assert (walker.slip(twice) / 2 - walker.slip(cycle)).sum() < 0.005
    assert review(closed) == []


def test_a_loop_closed_at_any_phase_keeps_its_planted_feet(convert):
    clip = convert(walker.walk(turn=20, wobble=1.5).text()).clip

    @settings(max_examples=12)
    @given(st.integers(0, 55))
    def check(frame):
        cycle = editing.trim(clip, frame / 30, frame / 30 + 1)
        closed = loops.close_loop(cycle)
        assert (walker.slip(closed) - walker.slip(cycle)).sum() < 0.01
        before, after = (closed.sample(np.array([closed.duration + e])) for e in (-1e-6, 1e-6))
        assert quat.angle_between(before.rotations, after.rotations).max() < 1e-4

    check()


def test_a_loop_on_the_spot_leaves_the_feet_alone(convert):
    closed = loops.close_loop(convert(walker.on_the_spot(np.linspace(90, 80, 40)).text()).clip)
    assert walker.slip(closed).max() < 0.005
    np.testing.assert_allclose(closed.root_positions[0], closed.root_positions[-1], atol=0.005)


def test_the_cycle_of_a_repeated_walk_is_found():
    long = editing.at_times(WALK, np.arange(0.3, 4.5, 1 / 60), repeat=True).replace(loop=False)
    start, end = loops.find_loop(long)
    assert end - start == pytest.approx(WALK.duration, abs=0.02)


def test_joined_walks_are_smooth_and_planted_and_each_turns_as_it_did(convert):
    straight = loops.close_loop(convert(walker.walk(1, fps=60).text()).clip)
    curved = convert(walker.walk(2.3, turn=40, wobble=1, fps=60).text()).clip
    joined = join_motions([(straight, 2), (curved, 1), (straight, 1)])
    assert joined.duration == pytest.approx(5.3, abs=0.6) and not joined.loop
    assert (
        walker.slip(joined).sum()
        < 3 * walker.slip(straight).sum() + walker.slip(curved).sum() + 0.01
    )
    assert np.degrees(quat.heading(joined.rotations[-1, 0])) == pytest.approx(92, abs=15)
    assert np.linalg.norm(np.diff(joined.root_positions, axis=0), axis=1).max() * 60 < 1.3
    assert review(joined) == []


def test_a_routine_of_stock_skills_holds_each_stunt(command):
    words = "deepmimic motion join walk:2 kick walk:2 jump --out a.txt --json"
    assert command(*words.split()).json["warnings"] == []
    routine = read_motion("a.txt")
    heights = routine.clearances()
    kick, jump = (load_skill(name).clip.clearances() for name in ("kick", "jump"))
    feet = routine.character.feet
    assert heights[:, feet].max() == pytest.approx(kick[:, feet].max(), abs=0.05)
    assert heights[-90:].min(axis=1).max() == pytest.approx(jump.min(axis=1).max(), abs=0.03)
    assert routine.duration == pytest.approx(4 * WALK.duration + 1.53 + 1.77, abs=0.7)


@pytest.mark.parametrize(
    ("parts", "message"),
    [([], "no clip"), ([(WALK, 0)], "cycles"), ([(WALK, 1000)] * 20, "limit is 1,000,000")],
)
def test_a_join_that_cannot_be_made_is_refused(parts, message):
    with pytest.raises(th.ConfigError, match=message):
        join_motions(parts)


def test_a_held_pose_can_be_joined():
    held = editing.at_times(load_skill("jump").clip, np.zeros(1))
    assert join_motions([(held, 1), (WALK, 1), (held, 2)]).duration == pytest.approx(4.3, abs=1.2)
