"""Motion on its way out: glTF, and a user's own skeleton."""

import json
import struct

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from deepmimic import load_skill, write_motion
from deepmimic.character import kinematics
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.bvh import euler_angles
from deepmimic.motion.formats.gltf_writer import bone_names
from tests.motion import walker
from tests.motion.rigs import joint_positions, rig_text
from tests.motion.test_conversions import squat, twist_bones


def read_glb(path):
    """The JSON and each accessor's array, read from the specification alone."""
    data = path.read_bytes()
    magic, version, size, json_size = struct.unpack_from("<4sIII", data)
    assert (magic, version, size) == (b"glTF", 2, len(data))
    file = json.loads(data[20 : 20 + json_size])
    arrays = []
    for accessor in file["accessors"]:
        view = file["bufferViews"][accessor["bufferView"]]
        start = 28 + json_size + view.get("byteOffset", 0)
        dtype = {5126: "<f4", 5123: "<u2", 5125: "<u4"}[accessor["componentType"]]
        values = np.frombuffer(data[start : start + view["byteLength"]], dtype)
        arrays.append(values.reshape(accessor["count"], -1))
    return file, arrays


def animated_joints(file, arrays):
    """`{name: [frames, 3]}`, in the character's axes."""
    (animation,) = file["animations"]
    tracks = {
        (channel["target"]["node"], channel["target"]["path"]): arrays[
            animation["samplers"][channel["sampler"]]["output"]
        ].astype(float)
        for channel in animation["channels"]
    }
    joints = {}

    def pose(index, origin, frame):
        node = file["nodes"][index]
        place = origin + frame.apply(tracks.get((index, "translation"), node["translation"]))
        joints[node["name"]] = place[:, [2, 1, 0]] * (1, 1, -1)
        turned = frame * Rotation.from_quat(tracks.get((index, "rotation"), quat.IDENTITY))
        for child in node.get("children", []):
            pose(child, place, turned)

    pose(0, 0, Rotation.identity())
    return joints


def test_gltf_holds_the_motion_on_a_skin_that_stands_in_a_t_pose(tmp_path):
    clip = load_skill("backflip").clip
    write_motion(clip, tmp_path / "a.glb")
    file, arrays = read_glb(tmp_path / "a.glb")
    joints = animated_joints(file, arrays)
    theirs = np.stack([joints[name] for name in bone_names(clip.character)], axis=1)
    np.testing.assert_allclose(
        theirs, kinematics.joint_positions(clip.character, clip.links()), atol=1e-5
    )
    attributes = file["meshes"][0]["primitives"][0]["attributes"]
    vertices, bones = arrays[attributes["POSITION"]], arrays[attributes["JOINTS_0"]][:, 0]
    middle = {
        node["name"]: vertices[bones == i].mean(axis=0) for i, node in enumerate(file["nodes"][:15])
    }
    assert vertices[:, 1].min() == pytest.approx(0, abs=1e-6)
    assert middle["Head"][1] > middle["Spine"][1] > middle["Hips"][1] > 0.8
    assert middle["LeftHand"][0] > 0.6 and middle["LeftHand"][1] > 1.3 and middle["LeftFoot"][2] > 0


@pytest.mark.parametrize("order", ["XYZ", "XZY", "YXZ", "YZX", "ZXY", "ZYX"])
def test_euler_angles_give_the_rotation_back_even_at_gimbal_lock(order):
    angles = np.random.RandomState(0).uniform(-3, 3, (50, 3))
    angles[:10, 1] = np.pi / 2
    rotations = Rotation.from_euler(order, angles)
    ours = euler_angles(rotations.as_quat(), ["XYZ".index(axis) for axis in order])
    assert (Rotation.from_euler(order, ours).inv() * rotations).magnitude().max() < 1e-7


SKELETONS = {
    "cmu": lambda: rig_text("cmu", unit=17.7),
    "z up": lambda: rig_text("biovision", up="z", orders=("XZY", "YZX", "ZYX", "XYZ")),
    "folded": lambda: rig_text("blender", up="z", folded=True),
    "twist": lambda: twist_bones(squat(), 0.3, 40),
    "curved": lambda: walker.walk(1, turn=40).text(),
}


@pytest.mark.parametrize("kind", SKELETONS)
def test_a_clip_put_back_on_its_skeleton_is_the_source_again(command, tmp_path, kind):
    source, result = tmp_path / "a.bvh", tmp_path / "b.bvh"
    source.write_text(SKELETONS[kind]())
    report = command("deepmimic", "motion", "convert", source, "a.txt", "--json").json
    command("deepmimic", "motion", "convert", "a.txt", result, "--skeleton", source)
    assert result.read_text().partition("MOTION")[0] == source.read_text().partition("MOTION")[0]
    ours, theirs = joint_positions(result), joint_positions(source)
    names = list(report["joints"].values())
    for end in (link for link in range(3, 15) if link % 3):
        a, b = (quat.normalize(p[names[end]] - p[names[end - 1]]) for p in (ours, theirs))
        assert quat.dot(a, b).min() > np.cos(np.radians(3 if kind == "twist" else 0.5))
    assert max(np.abs(ours[n] - theirs[n]).max() for n in names) * report["metres_per_unit"] < 0.02


def test_another_motion_drives_the_skeleton_too(tmp_path):
    (tmp_path / "rig.bvh").write_text(walker.walk(1).text("Xscale Yscale Zscale", (1, 1, 1)))
    clip = load_skill("cartwheel").clip
    write_motion(clip, tmp_path / "a.bvh", skeleton=tmp_path / "rig.bvh")
    theirs = joint_positions(tmp_path / "a.bvh")
    ours = kinematics.joint_positions(clip.character, clip.links())
    chains = {"RightUpLeg RightLeg RightFoot": 3, "LeftArm LeftForeArm LeftHand": 12}
    for names, first in chains.items():
        bones = np.diff([theirs[name][:, [2, 1, 0]] * (1, 1, -1) for name in names.split()], axis=0)
        expected = np.diff(ours[:, first : first + 3], axis=1).swapaxes(0, 1)
        np.testing.assert_allclose(quat.normalize(bones), quat.normalize(expected), atol=0.01)
    travel = (theirs["Hips"] - theirs["Hips"][0])[:, [2, 1, 0]] * (1, 1, -1) * walker.SCALE
    np.testing.assert_allclose(travel, clip.root_positions - clip.root_positions[0], atol=0.002)
