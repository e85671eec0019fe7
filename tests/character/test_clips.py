"""A robot's clips: CSV, motion_imitation's and DeepMimic's."""

import contextlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfharness as th
from deepmimic import load_skill, read_motion, write_motion
from deepmimic.assets import pybullet_data
from deepmimic.character.loading import load_character
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.placing import at_origin
from tests.character import robots
from tests.character.robots import JOINTS, csv_text, walker_rows
from tests.character.test_readers import damaged
from tests.support import saved_variants

ROWS = walker_rows()
XYZW = ROWS[:, [0, 1, 2, 4, 5, 6, 3, *range(7, 15)]]
HEADER = ["x", "y", "z", "qw", "qx", "qy", "qz", *JOINTS]
MOTION_IMITATION = json.dumps(dict(LoopMode="Wrap", FrameDuration=0.02, Frames=XYZW.tolist()))


def check(clip, fps=30):
    """The file's +y is our -z, so the walker has turned left and heads that way."""
    walker = clip.character
    np.testing.assert_allclose(clip.times, np.arange(12) / fps, atol=1e-6)
    np.testing.assert_allclose(clip.root_positions[-1], [0, 0.4, -0.2], atol=1e-6)
    assert quat.angle_between(clip.rotations[:, 0], quat.about(quat.Y, np.pi / 2)).max() < 1e-5
    angles = walker.hinge_angles(clip.rotations)[:, walker.clip_motors - 1]
    np.testing.assert_allclose(angles, ROWS[:, 7:], atol=1e-5)


def test_a_bare_csv_says_what_was_assumed_and_options_settle_it(write, walker):
    for order, rows in [("wxyz", ROWS), ("xyzw", XYZW)]:
        path = write("a.csv", csv_text(rows))
        clip = read_motion(path, walker)
        check(clip)
        assert all(word in " ".join(clip.warnings) for word in ("30 frames", order, "z is up"))
        clip = read_motion(path, walker, fps=50, quaternion_order=order)
        check(clip, 50)
        assert len(clip.warnings) == 1


def test_a_csv_as_spreadsheets_save_it(write, walker):
    text = csv_text(ROWS, HEADER)
    backwards = [*range(7), *range(14, 6, -1)]
    variants = {
        **saved_variants(text),
        "semicolons": "sep=;\n" + text.replace(",", ";").replace(".", ","),
        "tabs": text.replace(",", "\t"),
        "spaces": text.replace(",", "  "),
        "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
        "empty cells": text.replace("\n", ",,\n") + ",,,\n",
        "joints by name": csv_text(ROWS[:, backwards], [*"abcdefg", *JOINTS[::-1]]),
        "all by name": csv_text(np.c_[ROWS[:, ::-1], ROWS[:, 0]], [*HEADER[::-1], "battery"]),
        "title and units": "Take 3,,\n" + text.replace("\n", "\n" + "m," * 15 + "\n", 1),
        "pandas": csv_text(np.c_[np.arange(12), ROWS], ["", *range(15)]),
        "frame numbers": csv_text(np.c_[np.arange(12), ROWS], ["", *HEADER]),
        "with _pos": csv_text(
            ROWS[:, backwards], [*HEADER[:7], *(f"{n}_pos" for n in JOINTS[::-1])]
        ),
        "degrees": csv_text(np.c_[ROWS[:, :7], np.degrees(ROWS[:, 7:])]),
    }
    for data in variants.values():
        check(read_motion(write("a.csv", data), walker))
    for header in (["Time (s)", *HEADER], ()):
        check(
            read_motion(write("a.csv", csv_text(np.c_[np.arange(12) / 8, ROWS], header)), walker), 8
        )


@given(st.randoms(use_true_random=False))
def test_one_motion_reads_alike_in_every_convention(tmp_path, write, walker, random):
    length, per_metre = random.choice([("", 1), ("m", 1), ("cm", 100), ("mm", 1000)])
    angle, per_radian = random.choice([("", 1), ("rad", 1), ("deg", 180 / np.pi)])
    clock, per_second = random.choice([("", 1), ("s", 1), ("ms", 1000)])
    rows = np.c_[np.arange(12) / 50, ROWS]
    if random.random() < 0.5:  # y up
        to_y_up = quat.about(quat.X, -np.pi / 2)
        rows[:, 1:4] = quat.rotate(to_y_up, rows[:, 1:4])
        rows[:, [5, 6, 7, 4]] = quat.multiply(to_y_up, rows[:, [5, 6, 7, 4]])
    rows *= [per_second, *[per_metre] * 3, *[1] * 4, *[per_radian] * 8]
    root = random.choice(["", "root_", "base_"])
    joint = random.choice(["{}", "{}_pos", "{}_joint", "dof_{}", "{}_angle"])
    names = ["time", *(root + name for name in HEADER[:7]), *map(joint.format, JOINTS)]
    units = [clock, *[length] * 3, *[""] * 4, *[angle] * 8]
    order = random.sample(range(16), 16) if random.random() < 0.5 else list(range(16))
    form = random.choice(["{}_{}", "{} ({})", "{} [{}]", None])
    lines = [[form.format(n, u) if form and u else n for n, u in zip(names, units)]]
    lines += [] if form or not any(units) else [[unit or "-" for unit in units]]
    separator = random.choice(",;\t")
    text = "".join(separator.join(str(line[i]) for i in order) + "\n" for line in [*lines, *rows])
    text = random.choice(["", "Take 3\n\n"]) + random.choice([str, str.upper])(text)
    check(read_motion(write("a.csv", text), walker), 50)


def test_a_flag_may_repeat_the_headers_order_but_not_contradict_it(write, walker):
    for root in (["x", "y", "z", "qx", "qy", "qz", "qw"], ["a", "b", "c", "ox", "oy", "oz", "ow"]):
        path = write("a.csv", csv_text(XYZW, [*root, *JOINTS]))
        check(read_motion(path, walker, quaternion_order="xyzw"))
        with pytest.raises(th.FileError, match="its header has the quaternion as xyzw"):
            read_motion(path, walker, quaternion_order="wxyz")


def test_the_feet_tell_the_order_where_both_are_upright(write):
    laikago = load_character(write("a.json", '{"file": "laikago", "clip_up": "z"}'))
    laikago = laikago.replace(clip_root_frame=quat.about(quat.X, np.pi / 2))
    walk = at_origin(load_skill("walk", "laikago").clip).replace(character=laikago)
    write_motion(walk, write("a.csv", ""))
    rows = np.loadtxt(write("b.csv", "").with_name("a.csv"), delimiter=",", skiprows=1)
    for columns in ([4, 5, 6, 7], [5, 6, 7, 4]):
        clip = read_motion(
            write("b.csv", csv_text(np.c_[rows[:, :4], rows[:, columns], rows[:, 8:]])), laikago
        )
        assert clip.replace(loop=True).resembles(walk)


def test_times_rounded_to_milliseconds_keep_their_rate(write, walker):
    clip = read_motion(
        write("a.csv", csv_text(np.c_[np.round(np.arange(12) / 120, 3), ROWS])), walker
    )
    np.testing.assert_allclose(np.diff(clip.times), 1 / 120, rtol=0.01)


def test_our_csv_keeps_numbered_joints_a_wide_range_and_whether_it_loops(write):
    text = robots.walker().replace('lower="-1.5" upper="2"', 'lower="-6.28" upper="6.28"')
    for number, name in enumerate(JOINTS, 1):
        text = text.replace(f'"{name}"', f'"{number}"')
    character = load_character(write("numbered.urdf", text))
    rows = ROWS.copy()
    rows[:, 7] = np.linspace(0, 5, 12)
    clip = read_motion(write("a.csv", csv_text(rows)), character)
    for loop in (True, False):
        write_motion(clip.replace(loop=loop), write("b.csv", ""))
        again = read_motion(write("c.csv", "").with_name("b.csv"), character)
        assert again.resembles(clip.replace(loop=loop))
        angles = character.hinge_angles(again.sample_within(again.times).rotations)
        np.testing.assert_allclose(angles[:, character.clip_motors[0] - 1], rows[:, 7], atol=1e-6)


def test_pybullets_position_is_the_roots_centre_of_mass_and_amps_further_columns_are_passed_by(
    write, walker
):
    offset = walker.replace(centres=walker.centres + np.array([0.04, -0.03, 0]))
    frames = np.c_[XYZW, np.ones((12, 6 + 8 + 6 * 4))].tolist()
    clip = read_motion(write("a.txt", json.dumps(dict(FrameDuration=0.02, Frames=frames))), offset)
    np.testing.assert_allclose(clip.links().positions[-1, 0], [0, 0.4, -0.2], atol=1e-6)


def test_bvh_from_two_frames_that_nearly_coincide_has_a_sane_rate(command, write, walker):
    times = np.r_[0, 1e-5, np.arange(2, 12) / 30]
    write("a.csv", csv_text(np.c_[times, ROWS], ["time", *HEADER]))
    words = "motion convert a.csv a.bvh --character walker.urdf --json"
    frames = command("deepmimic", *words.split()).json["frames"]
    assert frames == len(read_motion("a.bvh", walker)) < 1000 * times[-1]


def test_motion_imitations_format(write, walker):
    clip = read_motion(write("a.txt", MOTION_IMITATION), walker)
    check(clip, 50)
    assert (clip.loop, clip.warnings) == (True, ())


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.bvh"])
def test_pybullets_laikago_walk_stays_on_its_feet_and_survives_each_format(tmp_path, name):
    laikago = load_character("laikago")
    clip = read_motion(pybullet_data() / "data" / "motions" / "laikago_walk.txt", laikago)
    assert np.abs(clip.clearances()[:, laikago.feet].min(axis=1)).max() < 0.025
    ahead = quat.rotate(clip.rotations[0, 0], quat.X)
    assert ahead @ (clip.root_positions[-1] - clip.root_positions[0]) > 0.33
    angles = laikago.hinge_angles(clip.rotations[0])
    np.testing.assert_allclose(angles[:3], [-0.08389, 0.8482 - 0.7, -1.547832 + 0.7], atol=1e-9)
    write_motion(clip, tmp_path / name)
    again = read_motion(tmp_path / name, laikago)
    assert again.replace(loop=True).resembles(clip)


def test_motion_commands_take_a_character_and_spare_other_tables(command, write, walker):
    write("a.csv", csv_text(ROWS))
    write("budget.csv", csv_text(ROWS, "abcdefghijklmno"))
    flags = "--character", "walker.urdf", "--clip-fps", 10
    assert command("deepmimic", "motion", "info", "a.csv", *flags, "--json").json["duration"] == (
        pytest.approx(1.1)
    )
    for _ in range(2):
        assert (
            command(
                "deepmimic", "motion", "convert", "a.csv", "b.csv", *flags, "--overwrite"
            ).status
            == 0
        )
    check(read_motion("b.csv", walker), 10)
    command("deepmimic", "motion", "convert", "a.csv", "budget.csv", *flags, "--overwrite").refused(
        "budget.csv"
    )
    command("deepmimic", "motion", "info", "a.csv").refused("15 numbers", "humanoid's", "43")


@pytest.mark.parametrize(
    ("name", "text", "phrase"),
    [
        ("a.csv", csv_text(ROWS[:, :-2]), "13 numbers, but the walker's frames have 15"),
        ("a.txt", MOTION_IMITATION.replace("]", ", 0]", 1), "16 numbers, but .* have 15"),
        ("a.txt", json.dumps({"Frames": [[1] * 44]}), "44 numbers, but .* have 16"),
        ("a.csv", csv_text(ROWS).replace("0.4", "#DIV/0!"), "frame 0, root position"),
        ("a.csv", ",".join(HEADER), "no frames"),
        ("a.csv", csv_text(ROWS[:, :-1], HEADER[:-1]), "no column for .*: back_right_hip"),
        (
            "a.csv",
            csv_text(ROWS, [*HEADER[:-1], "rr_hip"]),
            "back_right_hip. Its other headings: rr_hip",
        ),
        ("a.csv", ",".join(["#N/A"] * 15) + "\n" + csv_text(ROWS), "frame 0, root position"),
        ("a.csv", csv_text(np.c_[33 * np.arange(12), ROWS], ["timestamp", *HEADER]), "time_ms"),
        (
            "a.csv",
            csv_text(np.tile([0, 0, 0.4, 0, 0, 0, 1, *[0] * 8], (3, 1))),
            "--quaternion-order",
        ),
        ("a.csv", csv_text(ROWS * np.where(np.eye(12, 15, 13), 999, 1)), "add _deg"),
        ("a.txt", MOTION_IMITATION.replace("0.02", "0", 1), "FrameDuration"),
    ],
    ids=range(12),
)
def test_a_clip_that_cannot_be_this_characters_is_refused(write, walker, name, text, phrase):
    with pytest.raises(th.FileError, match=phrase):
        read_motion(write(name, text), walker)


@pytest.mark.filterwarnings("error")
def test_a_damaged_clip_is_refused_or_finite(write, walker):
    rng = np.random.RandomState(0)
    timed = csv_text(np.c_[np.arange(3) / 8, ROWS[:3]], ["time", *HEADER])
    for name, text in [("a.csv", timed), ("a.txt", MOTION_IMITATION)]:
        for _ in range(100):
            with contextlib.suppress(th.FileError):
                clip = read_motion(write(name, damaged(text, rng)), walker)
                assert np.isfinite(clip.clearances()).all()
