import contextlib
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfharness as th
from deepmimic import load_skill, read_motion, write_motion
from deepmimic.character import kinematics
from deepmimic.geometry import quaternion as quat
from deepmimic.motion import editing
from deepmimic.motion.formats import clip_file
from deepmimic.motion.review import review
from deepmimic.skills.catalogue import CATALOGUE, clip_path
from tests.support import saved_variants

FRAMES = json.loads(clip_path("walk").read_text())["Frames"][:4]
TEXT = json.dumps({"Loop": "wrap", "Frames": FRAMES}, indent=1)
WALK = load_skill("walk").clip


@pytest.fixture
def read(tmp_path):
    def read(content):
        text = (
            content
            if isinstance(content, (str, bytes))
            else json.dumps({"Loop": "wrap", "Frames": content})
        )
        (tmp_path / "clip.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_motion(tmp_path / "clip.txt")

    return read


def with_values(frame, column, *values):
    frames = [list(row) for row in FRAMES]
    frames[frame][column : column + len(values)] = values
    return frames


def test_files_as_people_save_them_read_like_a_clean_one(read):
    rescaled = np.array(FRAMES)
    rescaled[1, 4:8] *= -0.6
    variants = [
        *saved_variants(TEXT).values(),
        TEXT.replace("\n ]", ",\n ],").replace(
            '"wrap",', '"wrap", // again\n/* and */ "Extra": {"a": [1]},'
        ),
        rescaled.tolist(),
    ]
    clean, times = read(TEXT), np.linspace(0, 0.3, 20)
    for variant in variants:
        clip = read(variant)
        assert (clip.loop, clip.warnings) == (True, ())
        for ours, theirs in zip(clip.sample(times), clean.sample(times)):
            np.testing.assert_allclose(ours, theirs, atol=1e-9)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_values(2, 8, 0, 0, 0, 0), "frame 2, chest: the quaternion is zero"),
        (with_values(1, 20, float("nan")), "frame 1, right_knee: not a finite"),
        (with_values(1, 2, "up"), "frame 1, root position: not a finite"),
        (with_values(3, 0, -0.1), "frame 3, duration: it is negative"),
        ([FRAMES[0], FRAMES[1][:20]], "frame 1 has 20 numbers.*have 44"),
        (TEXT[:-150], "cut off.*frame 3, at left_"),
        (None, "Frames holds no frames"),
        ("[" * 10**5, "nests deeper than the limit"),
        ("", "is empty"),
        (TEXT.replace("wrap", "maybe"), "Loop is 'maybe'"),
    ],
    ids=range(10),
)
def test_a_fault_is_refused_with_its_place(read, content, message):
    with pytest.raises(th.FileError, match=rf"clip\.txt.*{message}"):
        read(content)


def test_input_past_a_limit_is_refused_unread(read, tmp_path, monkeypatch):
    with open(tmp_path / "huge.txt", "wb") as file:
        file.truncate(clip_file.MAX_BYTES + 1)
    with pytest.raises(th.FileError, match="larger than the limit"):
        read_motion(tmp_path / "huge.txt")
    monkeypatch.setattr(clip_file, "MAX_FRAMES", 3)
    with pytest.raises(th.FileError, match="limit is 3"):
        read(TEXT)


@settings(max_examples=200)
@given(
    start=st.integers(0, len(TEXT)),
    length=st.integers(0, 40),
    insert=st.text('[]{},:"-.0e9 \nN', max_size=4),
)
def test_fuzz_gives_a_sound_clip_or_our_error(read, start, length, insert):
    with contextlib.suppress(th.FileError):
        clip = read(TEXT[:start] + insert + TEXT[start + length :])
        assert all(np.isfinite(part).all() for part in clip.sample(np.linspace(0, 1, 5)))


def test_a_single_frame_is_a_held_pose_and_each_frame_has_its_own_duration(read):
    pose = read(FRAMES[:1]).sample(np.array([0.0, 7.7]))
    assert (pose.root_position == FRAMES[0][1:4]).all()
    assert not pose.spins.any() and not pose.root_velocity.any()
    clip = read(with_values(1, 0, 0.5))
    np.testing.assert_allclose(
        clip.sample(np.array([FRAMES[0][0] + 0.5])).root_position[0], FRAMES[2][1:4]
    )


@given(st.floats(0, 10))
def test_velocities_are_the_derivatives_of_positions(time):
    links = kinematics.forward(WALK.character, WALK.sample(time + np.array([0, 1e-7])))
    if np.allclose(*links.spins, atol=1e-3):  # not across a key frame
        np.testing.assert_allclose(
            np.diff(links.positions, axis=0)[0] / 1e-7, links.velocities[0], atol=1e-3
        )


@pytest.mark.parametrize("skill", CATALOGUE)
@pytest.mark.parametrize(("name", "tolerance"), [("a.txt", 1e-4), ("a.bvh", 0.03)])
def test_a_clip_survives_being_written_and_read(skill, name, tolerance, tmp_path):
    clip = load_skill(skill).clip
    write_motion(clip, tmp_path / name)
    again = read_motion(tmp_path / name).sample_within(clip.times)
    assert quat.angle_between(again.rotations, clip.rotations).max() < tolerance
    np.testing.assert_allclose(again.root_position, clip.root_positions, atol=0.01)


def test_mirroring_mirrors_the_body():
    ours, theirs = WALK.links().positions, editing.mirror(WALK).links().positions
    np.testing.assert_allclose(theirs[:, np.r_[:3, 9:15, 3:9]], ours * [1, 1, -1], atol=1e-9)


def test_review_names_each_flaw():
    rotations = WALK.rotations.copy()
    rotations[-1, 4] = quat.about(quat.Z, 0.7)
    sunk = WALK.root_positions - np.linspace(0, 0.2, len(WALK))[:, None] * quat.Y
    warnings = " ".join(review(WALK.replace(rotations=rotations, root_positions=sunk)))
    for phrase in (
        "foot is",
        "right_knee jumps",
        "height gap of 20 cm",
        "right_knee is 0.70 rad past",
    ):
        assert phrase in warnings
