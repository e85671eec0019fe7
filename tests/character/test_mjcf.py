"""MJCF characters, against MuJoCo's own reading of the same file."""

import json
import re

import mujoco
import numpy as np
import pytest
import trimesh

import deepmimic
from deepmimic.character import kinematics
from deepmimic.character.landmarks import find_landmarks
from deepmimic.character.surface import body_mesh
from deepmimic.geometry import quaternion as quat
from tests.character import robots
from tests.character.bipeds import biped
from tfharness.errors import ConfigError, FileError

ARM = """<mujoco><compiler eulerseq="zyx"/>
<default><default class="wide"><joint range="-90 45"/></default></default>
<worldbody><geom name="floor" type="plane" size="1 1 1"/>
<body name="ball" pos="1 1 1"><freejoint/><geom size="0.1"/></body>
<body name="base" pos="0 0 1"><freejoint/><geom type="box" size="0.1 0.2 0.05" mass="3"/>
 <body name="upper" pos="0.1 0 -0.1" euler="10 20 30" childclass="wide">
  <joint name="a" pos="0 0.05 0" axis="1 0 0" ref="15"/>
  <joint name="b" pos="0.02 0 0" axis="0 1 1"/>
  <geom type="capsule" fromto="0 0 0 0 0 -0.3" size="0.03"/>
  <body name="lower" pos="0 0 -0.3"><joint name="c" pos="0 0 0.04" axis="0 1 0" stiffness="900"
   damping="30"/><geom type="ellipsoid" size="0.03 0.04 0.1" pos="0 0 -0.1"/></body>
 </body>
</body></worldbody>
<actuator><motor joint="a" gear="20" ctrlrange="-2 2"/><motor joint="c" gear="50" ctrlrange="-1 1"/>
 <position joint="b" kp="70" forcerange="-9 9"/></actuator></mujoco>""".replace(
    "<compiler ", '<compiler autolimits="true" '
)


def test_links_are_where_mujoco_puts_them(write):
    path = write("arm.xml", ARM)
    character, model = deepmimic.load_character(path), mujoco.MjModel.from_xml_path(str(path))
    data, rng = mujoco.MjData(model), np.random.RandomState(0)
    pose = np.r_[rng.randn(3), quat.normalize(rng.randn(4)), rng.uniform(-1, 0.7, 3)]
    data.qpos[7:] = pose
    mujoco.mj_kinematics(model, data)
    table = write("pose.csv", ",".join(map(str, pose)))
    links = deepmimic.read_motion(table, character, quaternion_order="wxyz").links()
    for name in ("base", "upper", "lower"):
        x, y, z = links.positions[0, character.index[name]]
        np.testing.assert_allclose((x, -z, y), data.body(name).xipos, atol=1e-6)
    assert character.masses.sum() == pytest.approx(model.body("base").subtreemass[0])


def test_motors_and_limits_are_the_files(write):
    character = deepmimic.load_character(write("arm.xml", ARM))
    a, b, c = (character.joint_names.index(name) for name in "abc")
    np.testing.assert_allclose(character.limits[a], np.radians([-90, 45]))
    assert character.torque_limits[[a, b, c]].tolist() == [40, 9, 50]
    assert character.stiffness[[b, c]].tolist() == [70, 900]
    assert (character.lags[c], character.joint_damping[c]) == (pytest.approx(30 / 900), 0)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('name="c" ', 'name="c" type="slide" ', "c slides"),
        ('size="0.03"', 'size="big"', "can't compile"),
        ("<actuator>", '<include file="arm.xml"/><actuator>', "includes more files"),
        ("<actuator>", '<include file="gone.xml"/><actuator>', "gone.xml"),
        ("</worldbody>", '<replicate count="99999999"/></worldbody>', "<replicate>"),
        (
            "<actuator>",
            '<equality><connect body1="lower" body2="base" anchor="0 0 0"/></equality><actuator>',
            "closes a loop",
        ),
    ],
)
def test_what_cant_be_simulated_is_refused_in_one_line(write, old, new, cause):
    with pytest.raises(FileError, match=cause) as refusal:
        deepmimic.load_character(write("arm.xml", ARM.replace(old, new)))
    assert "\n" not in str(refusal.value)


def test_damaged_mjcf_is_read_or_refused(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, refused = np.random.RandomState(0), 0
    for _ in range(150):
        pieces = re.split(r'(?<=[" ])(-?[\d.]+)(?=[" ])', ARM)
        number = 1 + 2 * rng.randint(len(pieces) // 2)
        pieces[number] = rng.choice(["0", "-1", "nan", "inf", "1e30", "", "1e-30", "x"])
        try:
            character = deepmimic.load_character(write("arm.xml", "".join(pieces)))
            assert np.isfinite(np.r_[character.masses, character.stiffness, character.size]).all()
        except FileError:
            refused += 1
    assert 20 < refused < 150
    assert [path.name for path in tmp_path.iterdir()] == ["arm.xml"]


@pytest.mark.parametrize("seed", range(12))
def test_landmarks_come_from_the_tree_and_not_from_names(write, seed):
    text, roles = biped(seed)
    character = deepmimic.load_character(write("robot.xml", text))
    found = {
        role: character.names[link] for role, link in find_landmarks(character).links().items()
    }
    hands = {f"{side}_hand": roles[f"{side}_elbow"] for side in ("left", "right")}
    assert found == {**roles, **hands}


def test_a_file_corrects_a_landmark_and_info_shows_it(write, command):
    text, roles = biped(0)
    write("robot.xml", text)
    write("robot.json", json.dumps({"file": "robot.xml", "landmarks": {"Head": roles["chest"]}}))
    shown = command("deepmimic", "character", "info", "robot.json", "--json").json
    assert (shown["landmarks"]["head"], shown["landmarks"]["left_knee"]) == (
        roles["chest"],
        roles["left_knee"],
    )


def test_what_is_no_biped_is_refused_with_the_reason(walker):
    with pytest.raises(ConfigError, match="isn't a biped: at rest it stands on 4"):
        find_landmarks(walker)


@pytest.mark.parametrize("kind", ["urdf", "mjcf"])
def test_a_visual_mesh_is_drawn_thinned_and_carried_by_the_state(
    write, tmp_path, monkeypatch, kind
):
    monkeypatch.setattr("deepmimic.character.looks._TRIANGLES", 3000)
    trimesh.creation.icosphere(5, 0.5).export(tmp_path / "globe.stl")
    if kind == "urdf":
        text = robots.walker().replace('package://gone/body.dae"', 'globe.stl" scale="1 1 2"')
    else:
        visual = '<geom type="mesh" mesh="globe" contype="0" conaffinity="0" mass="0"/>'
        asset = '<asset><mesh name="globe" file="globe.stl" scale="1 1 2"/></asset>'
        text = ARM.replace('<body name="upper"', visual + '<body name="upper"')
        text = text.replace("<worldbody>", asset + "<worldbody>")
    character = deepmimic.load_character(write("robot.xml", text))
    restored = deepmimic.Character.from_state(character.get_state())
    (tmp_path / "globe.stl").unlink()
    mesh = body_mesh(restored)
    np.testing.assert_allclose(np.ptp(mesh.vertices[mesh.links == 0], axis=0), (1, 2, 1), atol=0.02)
    assert (mesh.links[mesh.triangles[:, 0]] == 0).sum() < 5000  # of 20,480
    rest = kinematics.forward(character, kinematics.rest_pose(character))
    assert kinematics.clearances(character, rest).min() > -0.9  # it collides as before
