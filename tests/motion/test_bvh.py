import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import tfharness as th
from deepmimic import load_skill, read_motion, write_motion
from deepmimic.character import kinematics
from deepmimic.geometry import quaternion as quat
from deepmimic.motion import limits, placing
from tests.motion.rigs import HUMANOID, TRUTH, joint_positions, rig_text
from tests.support import saved_variants

TEXT = rig_text("cmu")
HEAD, _, ROWS = TEXT.partition("0.0333333\n")
HEAD, ROWS = HEAD + "0.0333333\n", ROWS.splitlines(keepends=True)
LIMB_LINKS = [link for link in range(3, 15) if link % 3]  # those at the far end of a limb's bone


def limb_directions(joints):
    return quat.normalize(joints[:, LIMB_LINKS] - joints[:, HUMANOID.parents[LIMB_LINKS]])


def independent_error(path, result):
    """Degrees between the file's limbs and the clip's, after one best turn of the whole motion."""
    theirs = joint_positions(path)
    theirs = np.stack([theirs[result.findings["joints"][name]] for name in HUMANOID.names], axis=1)
    ours = limb_directions(kinematics.joint_positions(HUMANOID, result.clip.links())).reshape(-1, 3)
    theirs = limb_directions(theirs[-len(result.clip) :]).reshape(-1, 3)
    aligned = Rotation.align_vectors(ours, theirs)[0].apply(theirs)
    return np.degrees(np.arccos(np.clip(quat.dot(ours, aligned), -1, 1))).mean()


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("cmu", {"unit": 17.7, "calibration": True}),
        ("mixamo", {}),
        ("mixamo", {"folded": True}),
        ("biovision", {"up": "z", "orders": ("XZY", "YZX", "ZYX", "XYZ")}),
        ("short", {"unit": 1.0}),
        ("blender", {"up": "z", "folded": True}),
    ],
)
def test_each_family_gives_back_the_walk_that_it_was_made_from(convert, tmp_path, family, options):
    result, expected = convert(rig_text(family, **options)), placing.at_origin(TRUTH)
    clip = result.clip
    assert len(clip) == len(TRUTH)
    assert any("calibration" in warning for warning in clip.warnings) == ("calibration" in options)
    assert (
        np.degrees(quat.angle_between(clip.rotations, expected.rotations)).mean(axis=0).max() < 10
    )
    np.testing.assert_allclose(clip.root_positions, expected.root_positions, atol=0.07)
    assert -1e-9 < clip.clearances().min() < 0.01
    assert max(result.error_degrees, independent_error(tmp_path / "a.bvh", result)) < 0.1


def test_an_odd_skeleton_is_refused_until_it_is_mapped(convert):
    with pytest.raises(
        th.FileError, match=r"a\.bvh: can't find these joints: right_hip, .*left_wrist"
    ):
        convert(rig_text("odd"))
    ends = {"left_ankle": "l3", "right_ankle": "R3", "Left_Wrist": "l6", "right_wrist": "r6"}
    assert convert(rig_text("odd"), ends).clip.resembles(convert(TEXT).clip)


def test_another_reader_opens_what_we_write(tmp_path):
    clip = load_skill("backflip").clip
    write_motion(clip, tmp_path / "a.bvh")
    theirs = joint_positions(tmp_path / "a.bvh")
    expected = kinematics.joint_positions(HUMANOID, clip.links())
    np.testing.assert_allclose(
        np.stack([theirs[name] for name in HUMANOID.names], 1) / 100, expected, atol=1e-4
    )


def test_files_as_people_save_them_read_like_a_clean_one(convert):
    clean = convert(TEXT).clip
    extras = [
        HEAD + "".join(row.replace("\n", ",\n") for row in ROWS),
        TEXT.replace("\n{", " {"),
        TEXT.replace("CHANNELS 3", "ORDER XYZ\nCHANNELS 3"),
    ]
    for variant in (*saved_variants(TEXT).values(), *extras):
        clip = convert(variant).clip
        assert clip.resembles(clean) and not clip.warnings


def test_more_frames_than_declared_are_read_with_a_warning(convert):
    clip = convert(TEXT.replace("Frames: 39", "Frames: 5")).clip
    assert (len(clip), "but holds 39" in clip.warnings[0]) == (39, True)


@pytest.mark.parametrize(("rows", "declared"), [(39, 10**12), (1, 39)])
def test_fewer_frames_than_declared_are_refused(convert, rows, declared):
    with pytest.raises(th.FileError, match="cut off"):
        convert(HEAD.replace("Frames: 39", f"Frames: {declared}") + "".join(ROWS[:rows]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            TEXT[:-60],
            r"cut off: frame 38 has \d+ numbers, but the hierarchy has 66.*stops at Right",
        ),
        (HEAD + "".join(ROWS[:5])[:-3], "cut off at the end of frame 4"),
        (TEXT[: TEXT.index("JOINT LeftFoot")], r"line \d+, joint LeftLeg: .*cut off"),
        (HEAD + ROWS[0] + "1 " + ROWS[1], "frame 1 has 67 numbers.*66 channels"),
        (HEAD + ROWS[0] + "nan " + ROWS[1].partition(" ")[2], "frame 1, Hips Xposition: 'nan'"),
        (TEXT.replace("Time: 0.03", "Time: -0.03"), "Frame Time"),
        (HEAD, "holds no frames"),
        (HEAD + "0\n" * (limits.MAX_FRAMES + 1), "limit is 1,000,000"),
        ("HIERARCHY\nROOT a\n{\n" + "JOINT b\n{\n" * 10**4, "deeper than the limit"),
        ("HIERARCHY\nROOT a\n{\n" + "JOINT b\n{\n}\n" * 10**4, "more joints than the limit"),
        ("Hello", "isn't a BVH file"),
    ],
    ids=range(11),
)
def test_a_fault_is_refused_with_its_place(convert, text, message):
    with pytest.raises(th.FileError, match=rf"a\.bvh.*{message}"):
        convert(text)


SHORT = HEAD + "".join(ROWS[:3])
PIECES = [
    "{",
    "}",
    "\n",
    " ",
    "0",
    "-",
    "1e9",
    "JOINT x",
    "ROOT r",
    "End Site",
    "OFFSET 0 0 0",
    "CHANNELS 0",
    "MOTION",
]


@settings(max_examples=300)
@given(
    start=st.integers(0, len(SHORT)),
    length=st.integers(0, 30),
    insert=st.lists(st.sampled_from(PIECES), max_size=3),
)
def test_fuzz_gives_a_sound_clip_or_our_error(tmp_path, start, length, insert):
    (tmp_path / "a.bvh").write_text(SHORT[:start] + "".join(insert) + SHORT[start + length :])
    with contextlib.suppress(th.FileError):
        clip = read_motion(tmp_path / "a.bvh")
        np.testing.assert_allclose(np.linalg.norm(clip.rotations, axis=-1), 1)
        assert np.isfinite(clip.root_positions).all()
