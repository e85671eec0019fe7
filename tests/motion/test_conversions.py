"""Each kind of skeleton and motion that converts wrongly if it is taken at its word."""

import numpy as np
import pytest

from deepmimic.character.humanoid import humanoid
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.contact import foot_slip
from deepmimic.motion.review import review
from tests.motion import walker
from tests.motion.walker import SCALE, Bone, about

SIDES = ("Left", "Right")
FRAMES = 16


def squat():
    """It ends with its knees at right angles."""
    return walker.on_the_spot(np.linspace(90, 7 + 43 * np.sqrt(2), FRAMES))


def twist_bones(figure, share=0.5, twist=0.0):
    for side in SIDES:
        for bone in ("UpLeg", "Leg", "Arm", "ForeArm"):
            turning = about("y", np.linspace(0, twist, FRAMES))
            start = figure.root[side + bone]
            start.children[0].rotations = start.children[0].rotations or about("y", [0] * FRAMES)
            start.split(f"{side}{bone}02", share, turning)
    return figure.text()


def helpers_above_and_between(figure):
    for side, sign in zip(SIDES, (1, -1)):
        arm, spine = figure.root[f"{side}Arm"], figure.root["Spine"]
        arm.offset = (7 * sign, 0, 0)
        collar = [Bone(f"b{sign}", (9 * sign, 0, 0), None, [arm])]
        spine.children = [child for child in spine.children if child is not arm]
        spine.children.append(Bone(f"a{sign}", (3 * sign, 25, 0), None, collar))
        figure.root[f"{side}UpLeg"].split(f"cap{sign}", 0.9)
        figure.root[f"{side}Leg"].split(f"none{sign}", 0.0)
    return figure.text()


def ik_targets(figure, name="ik_{part}_{letter}"):
    for part in ("hand", "foot"):
        targets = [
            Bone(name.format(part=part, letter=letter), (x, 30, 0))
            for letter, x in (("l", 20), ("r", -20))
        ]
        middle = Bone(f"{part}_gun", (0, 40, 9), None, targets)
        figure.root.children.insert(0, Bone(f"{part}_base", (0, -90, 0), None, [middle]))
    return figure.text()


def mmd_names(figure):
    parts = {
        "UpLeg": "足",
        "Leg": "ひざ",
        "Foot": "足首",
        "Arm": "腕",
        "ForeArm": "ひじ",
        "Hand": "手首",
    }
    names = {"Hips": "センター", "Spine": "上半身", "Neck": "首", "Head": "頭"}
    for side, sign in zip(SIDES, "左右"):
        names.update({side + part: sign + name for part, name in parts.items()})
        figure.root.children.append(Bone(f"{sign}足首\uff29\uff2b", (0, -80, 0)))
    for bone in figure.root.all():
        bone.name = names.get(bone.name, bone.name)
    return figure.text()


KINDS = {
    "twist bones": twist_bones,
    "twist bones that twist": lambda figure: twist_bones(figure, 0.3, 40),
    "helpers": helpers_above_and_between,
    "ik targets": ik_targets,
    "ik targets named like hands": lambda figure: ik_targets(figure, "{part}_{letter}"),
    "mmd": mmd_names,
    "tiny positions": lambda figure: figure.text("Xposition Yposition Zposition", (1e-6, -1e-3, 0)),
    "scale": lambda figure: figure.text("Xscale Yscale Zscale", (1, 2, 0)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_skeleton_with_extras_converts_as_the_plain_one_does(convert, kind):
    plain = convert(squat().text()).clip
    clip = convert(KINDS[kind](squat())).clip
    angles = clip.character.hinge_angles(clip.rotations[-1])
    np.testing.assert_allclose(angles, np.radians([-90, 15, -90, 45]), atol=5e-3)
    np.testing.assert_allclose(clip.links().positions, plain.links().positions, atol=0.01)
    assert review(clip) == []


def test_a_wrong_choice_of_joints_is_noticed(convert):
    text = twist_bones(squat())
    halves = convert(text, {"left_hip": "LeftLeg", "left_knee": "LeftLeg02"})
    assert halves.error_degrees < 0.1
    assert "right leg is 2.00 times as long as the left leg" in " ".join(review(halves.clip))
    skipped = convert(text, {"left_hip": "LeftUpLeg", "left_knee": "LeftLeg02"})
    assert "another bend between LeftUpLeg and LeftLeg02" in " ".join(review(skipped.clip))


def walk_out_of_a_t_pose(fps, frames):
    figure = walker.walk(2, fps=fps)
    share = np.minimum(np.arange(len(figure.positions)) / frames, 1)[:, None]
    t_pose = {"Hips": (0, 1.7, 0), "LeftArm": (0, 0, np.pi / 2), "RightArm": (0, 0, -np.pi / 2)}
    for bone in figure.root.all():
        if bone.rotations is not None:
            start = np.array(t_pose.get(bone.name, (0, 0, 0)))
            eased = start + share * (bone.rotations.as_rotvec() - start)
            bone.rotations = bone.rotations.from_rotvec(eased)
    return figure


@pytest.mark.parametrize(("fps", "frames"), [(30, 1), (30, 3), (30, 8), (120, 20)])
def test_frames_that_ease_out_of_a_t_pose_are_dropped(convert, fps, frames):
    clip = convert(walk_out_of_a_t_pose(fps, frames).text()).clip
    assert len(clip) == 2 * fps + 1 - frames
    assert ["calibration" in warning for warning in review(clip)] == [True]
    np.testing.assert_allclose(
        clip.root_positions[-1, [0, 2]], (96.7 * clip.duration / 100, 0), atol=0.02
    )


def test_a_glitch_further_on_does_not_hide_those_frames(convert):
    figure = walk_out_of_a_t_pose(120, 5)
    turns = figure.root.rotations.as_rotvec()
    turns[150, 1] += 1.2
    figure.root.rotations = figure.root.rotations.from_rotvec(turns)
    assert len(convert(figure.text()).clip) == 241 - 5


@pytest.mark.parametrize(("frames", "link"), [(slice(40, None), 0), (slice(90, None), 6), ([7], 4)])
def test_a_pop_anywhere_warns(convert, frames, link):
    clip = convert(walker.walk().text()).clip
    assert review(clip) == []
    rotations = clip.rotations.copy()
    rotations[frames, link] = quat.multiply(rotations[frames, link], quat.about(quat.Z, -1.2))
    pops = [text for text in review(clip.replace(rotations=rotations)) if "pops" in text]
    assert len(pops) == 1 and pops[0].startswith(humanoid().names[link])


@pytest.mark.parametrize("turn", [0, 30])
def test_a_walk_on_the_spot_gets_its_travel_back(convert, turn):
    figure = walker.walk(turn=turn)
    travelling = convert(figure.text()).clip
    figure.positions[:, [0, 2]] = 0
    clip = convert(figure.text()).clip
    np.testing.assert_allclose(clip.root_positions, travelling.root_positions, atol=0.03)
    assert review(clip) == [
        "It walks on the spot; rebuilt its travel from the feet (2.9 m in 3.0 s)."
    ]
    kept = convert(figure.text(), in_place=True).clip
    assert foot_slip(kept) == pytest.approx(100 * SCALE, abs=0.1) and foot_slip(clip) < 0.02
    assert ["feet slip" in warning for warning in review(kept)] == [True]


@pytest.mark.parametrize("centimetres", [2, 4, 30])
def test_a_hop_keeps_its_height_on_a_floor_that_drifts(convert, centimetres):
    times = np.arange(-60, 61) / 60
    lift = np.maximum(centimetres - 490 * times**2, 0)
    drift = 0.5 * times
    clip = convert(walker.on_the_spot(88 + lift + drift, lift + drift, fps=60).text()).clip
    np.testing.assert_allclose(clip.clearances().min(axis=1), SCALE * lift, atol=0.003)


def test_a_run_keeps_its_bounce(convert):
    figure = walker.walk(stance=0.35, bounce=3, fps=60)
    clip = convert(figure.text()).clip
    rise = clip.root_positions[:, 1] - SCALE * figure.positions[:, 1]
    assert np.ptp(rise) < 0.005 and review(clip) == []


@pytest.mark.parametrize("frames", [1, 2, 5])
def test_first_frames_that_stand_far_from_the_motion_are_dropped(convert, frames):
    figure = walker.walk(2)
    figure.positions[:frames] += (-200, 0, 100)
    clip = convert(figure.text()).clip
    assert len(clip) == len(figure.positions) - frames
    np.testing.assert_allclose(
        clip.root_positions[-1, [0, 2]], (96.7 * clip.duration / 100, 0), atol=0.02
    )
