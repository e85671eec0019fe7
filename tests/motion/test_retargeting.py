"""A human's walk on generated robots, measured in MuJoCo from the robot's own file."""

import mujoco
import numpy as np
import pytest

import deepmimic
from deepmimic.geometry import quaternion as quat
from deepmimic.motion import contact, ik, planting
from deepmimic.motion.review import review
from tests.character.bipeds import biped
from tests.motion import walker


@pytest.fixture
def robot(tmp_path):
    def write(seed):
        text, roles = biped(seed)
        (tmp_path / "robot.xml").write_text(text)
        return tmp_path / "robot.xml", roles

    return write


def replayed(robot_file, table):
    """MuJoCo's data for each row of a CSV of ours."""
    model = mujoco.MjModel.from_xml_path(str(robot_file))
    header = table.read_text().splitlines()[0].split(",")
    joints = [model.joint(number).name for number in range(1, model.njnt)]
    root = [f"root_{part}" for part in ("x", "y", "z", "qw", "qx", "qy", "qz")]
    columns = [header.index(name) for name in root + joints]
    for row in np.loadtxt(table, delimiter=",", skiprows=1, usecols=columns):
        data = mujoco.MjData(model)
        data.qpos[:] = row
        mujoco.mj_kinematics(model, data)
        yield model, data


def sole_corners(model, data, body):
    geom = model.body(body).geomadr[0]
    corners = np.array([[1, 1, -1], [1, -1, -1], [-1, 1, -1], [-1, -1, -1]]) * model.geom_size[geom]
    return data.geom_xpos[geom] + corners @ data.geom_xmat[geom].reshape(3, 3).T


@pytest.mark.parametrize("seed", range(6))
def test_a_walk_lands_on_any_biped_with_planted_feet(robot, command, tmp_path, seed):
    path, roles = robot(seed)
    figure = walker.walk(turn=25)
    (tmp_path / "walk.bvh").write_text(figure.text())
    words = "motion", "convert", "walk.bvh", "out.csv", "--character", path, "--json"
    report = command("deepmimic", *words).json
    assert report["foot_slip"] < 0.02 and report["penetration"] < 0.001 and report["limb_error"] < 8
    assert not [warning for warning in report["warnings"] if "pops" in warning]

    frames = list(replayed(path, tmp_path / "out.csv"))
    model = frames[0][0]
    angles = np.array([data.qpos[7:] for _, data in frames])
    assert (np.abs(angles - np.clip(angles, *model.jnt_range[1:].T)) < 1e-5).all()
    for side in ("left", "right"):
        corners = np.array([sole_corners(*frame, roles[f"{side}_foot"]) for frame in frames])
        assert corners[..., 2].min() > -0.001
        is_down = np.maximum(corners[1:, :, 2], corners[:-1, :, 2]) < 0.003
        speeds = 30 * np.linalg.norm(np.diff(corners[..., :2], axis=0), axis=-1)
        assert 0.45 < is_down.any(axis=1).mean() < 0.75 and speeds[is_down].mean() < 0.03
        # The stick figure's shin, from its joints' rotations.
        limb = [figure.root[f"{side.title()}{bone}"].rotations for bone in ("UpLeg", "Leg")]
        wanted = (figure.root.rotations * limb[0] * limb[1]).apply((0, -1, 0))[:, [2, 0, 1]]
        shins = np.array([-data.body(roles[f"{side}_knee"]).xmat[2::3] for _, data in frames])
        assert np.degrees(np.arccos((shins * wanted).sum(axis=1))).mean() < 10


def test_windows_leave_no_seam(robot, tmp_path, monkeypatch):
    (tmp_path / "walk.bvh").write_text(walker.walk(seconds=5).text())
    path, _ = robot(0)
    whole = deepmimic.read_motion(tmp_path / "walk.bvh", path)
    monkeypatch.setattr(ik, "_WINDOW", 48)
    pieces = deepmimic.read_motion(tmp_path / "walk.bvh", path)
    assert quat.angle_between(whole.rotations, pieces.rotations).max() < 0.03
    assert np.abs(whole.root_positions - pieces.root_positions).max() < 0.01


def test_a_stock_loop_still_loops_on_a_robot(robot):
    clip = deepmimic.load_skill("walk", robot(1)[0]).clip
    assert clip.loop and not clip.turn and review(clip) == []
    assert clip.duration == pytest.approx(deepmimic.load_skill("walk").clip.duration)
    assert contact.foot_slip(clip) < 0.03


@pytest.mark.parametrize("flaw", ["floats", "sinks", "slides"])
def test_clean_mends_a_robots_own_clip(robot, command, tmp_path, flaw):
    path, _ = robot(2)
    (tmp_path / "walk.bvh").write_text(walker.walk().text())
    sound = deepmimic.read_motion(tmp_path / "walk.bvh", path)
    shifts = {"floats": 0.1 * quat.Y, "sinks": -0.05 * quat.Y}
    shift = shifts.get(flaw, 0.5 * sound.times[:, None] * quat.X)
    deepmimic.write_motion(sound.replace(root_positions=sound.root_positions + shift), "flawed.csv")
    words = "motion", "convert", "flawed.csv", "out.csv", "--character", path, "--clean", "--json"
    assert command("deepmimic", *words).json["warnings"] == []
    mended = deepmimic.read_motion("out.csv", path)
    assert quat.angle_between(mended.rotations, sound.rotations).mean() < 0.1
    assert abs(np.median(mended.clearances().min(axis=1))) < 0.003
    assert contact.foot_slip(mended) < 0.03


def test_clean_serves_four_legs_too():
    trot = deepmimic.load_skill("walk", "laikago").clip
    mended = planting.clean(trot.replace(root_positions=trot.root_positions + 0.1 * quat.Y))
    assert abs(mended.clearances().min()) < 0.003
    assert contact.foot_slip(mended) < min(0.05, contact.foot_slip(trot))


def test_convert_draws_the_source_beside_the_result(robot, command, tmp_path):
    import imageio_ffmpeg

    (tmp_path / "walk.bvh").write_text(walker.walk(seconds=0.2).text())
    words = "walk.bvh", "out.csv", "--character", robot(0)[0], "--video", "both.mp4"
    assert command("deepmimic", "motion", "convert", *words).status == 0
    frames = imageio_ffmpeg.read_frames("both.mp4")
    width, height = next(frames)["size"]
    picture = np.frombuffer(next(frames), np.uint8).reshape(height, 2, width // 2, 3).astype(int)
    is_orange = picture[..., 0] - picture[..., 2] > 80
    assert is_orange.sum(axis=(0, 2)).min() > 1000


def test_a_quadruped_is_refused_a_humans_motion(command, tmp_path):
    (tmp_path / "walk.bvh").write_text(walker.walk(seconds=0.2).text())
    result = command(
        "deepmimic", "motion", "convert", "walk.bvh", "a.csv", "--character", "laikago"
    )
    assert result.status and "isn't a biped" in result.err and not (tmp_path / "a.csv").exists()
