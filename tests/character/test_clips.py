"""A robot's clips: CSV, motion_imitation's and DeepMimic's."""

import contextlib
import json

import numpy as np
import pytest

import tfharness as th
from deepmimic import read_motion, write_motion
from deepmimic.assets import pybullet_data
from deepmimic.character.loading import load_character
from deepmimic.geometry import quaternion as quat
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
        "degrees": csv_text(np.c_[ROWS[:, :7], np.degrees(ROWS[:, 7:])]),
    }
    for data in variants.values():
        check(read_motion(write("a.csv", data), walker))
    for header in (["Time (s)", *HEADER], ()):
        check(
            read_motion(write("a.csv", csv_text(np.c_[np.arange(12) / 8, ROWS], header)), walker), 8
        )


def test_motion_imitations_format(write, walker):
    clip = read_motion(write("a.txt", MOTION_IMITATION), walker)
    check(clip, 50)
    assert (clip.loop, clip.warnings) == (True, ())


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.bvh"])
def test_pybullets_laikago_walk_stays_on_its_feet_and_survives_each_format(tmp_path, name):
    laikago = load_character("laikago")
    clip = read_motion(pybullet_data() / "data" / "motions" / "laikago_walk.txt", laikago)
    assert np.abs(clip.clearances()[:, laikago.feet].min(axis=1)).max() < 0.03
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
        assert command("deepmimic", "motion", "convert", "a.csv", "b.csv", *flags).status == 0
    check(read_motion("b.csv", walker), 10)
    command("deepmimic", "motion", "convert", "a.csv", "budget.csv", *flags).refused("budget.csv")
    command("deepmimic", "motion", "info", "a.csv").refused("15 numbers", "humanoid's", "43")


@pytest.mark.parametrize(
    ("name", "text", "phrase"),
    [
        ("a.csv", csv_text(ROWS[:, :-2]), "13 numbers, but the walker's frames have 15"),
        ("a.txt", MOTION_IMITATION.replace("]", ", 0]", 1), "16 numbers, but .* have 15"),
        ("a.txt", json.dumps({"Frames": [[1] * 44]}), "44 numbers, but .* have 16"),
        ("a.csv", csv_text(ROWS).replace("0.4", "#DIV/0!"), "frame 0, root position"),
        ("a.csv", ",".join(HEADER), "no frames"),
        ("a.csv", csv_text(ROWS, ["time", *HEADER[:-1]]), "14 numbers after its time, .* 15"),
        ("a.txt", MOTION_IMITATION.replace("0.02", "0", 1), "FrameDuration"),
    ],
    ids=range(7),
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
