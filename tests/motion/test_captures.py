"""One walk, written here as FBX, glTF, SMPL and GMR's pickle, against the same walk as BVH."""

import base64
import json
import pickle
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import deepmimic
from deepmimic.character import kinematics
from deepmimic.geometry import quaternion as quat
from tests.character.bipeds import biped
from tests.motion import walker
from tfharness.errors import ConfigError, FileError

needs_ufbx = pytest.mark.skipif(sys.version_info < (3, 9), reason="ufbx has no wheel")
WALK = walker.walk(seconds=1, turn=30)
FRAMES = len(WALK.positions)
TIMES = np.arange(FRAMES) / 30
BONES = WALK.root.all()
PARENTS = [
    next((n for n, one in enumerate(BONES) if any(c is bone for c in one.children)), -1)
    for bone in BONES
]
#: As in real rigs, each bone has a frame of its own at rest.
REST = Rotation.random(len(BONES), random_state=0)


def turns(bone):
    return Rotation.identity(FRAMES) if bone.rotations is None else bone.rotations


def rigged():
    """Each bone's name, parent, offset, rest rotation, and its turns in its own frame."""
    for number, (bone, parent) in enumerate(zip(BONES, PARENTS)):
        above = REST[parent].inv() if parent >= 0 else Rotation.identity()
        own = REST[number].inv() * turns(bone) * REST[number]
        yield bone.name, parent, above.apply(bone.offset), above * REST[number], own


def block(title, *lines):
    return "\n".join([f"{title} {{", *lines, "}"])


def listed(values):
    return ",".join(map(str, values))


def fbx_curves(node, kind, values):
    """The objects and the connections that animate one property of a node."""
    group = node + (10 if kind == "Rotation" else 20)
    objects = [block(f'AnimationCurveNode: {group}, "AnimCurveNode::{kind[0]}", ""')]
    links = [f'C: "OO",{group},11', f'C: "OP",{group},{node}, "Lcl {kind}"']
    for curve, (axis, column) in enumerate(zip("XYZ", values.T), group + 1):
        arrays = {
            "KeyTime": np.arange(FRAMES) * 1539538600,
            "KeyValueFloat": column,
            "KeyAttrFlags": [4],
            "KeyAttrDataFloat": [0] * 4,
            "KeyAttrRefCount": [FRAMES],
        }
        keys = [block(f"{key}: *{len(a)}", f"a: {listed(a)}") for key, a in arrays.items()]
        objects.append(block(f'AnimationCurve: {curve}, "AnimCurve::", ""', *keys))
        links.append(f'C: "OP",{curve},{group}, "d|{axis}"')
    return objects, links


def fbx(takes=("walk",), figures=("",)):
    """As MotionBuilder's: its stored pose is a frame of the motion. The takes give no times."""
    objects, links = [block('AnimationLayer: 11, "AnimLayer::base", ""')], []
    for take, name in enumerate(takes, 1):
        objects.append(block(f'AnimationStack: {take}, "AnimStack::{name}", ""'))
        links.append(f'C: "OO",11,{take}')
    for figure, prefix in enumerate(figures, 1):
        for number, (name, parent, offset, rest, own) in enumerate(rigged()):
            node, angles = 100_000 * figure + 1000 * number, own.as_euler("xyz", degrees=True)
            fixed = rest.as_euler("xyz", degrees=True)
            vectors = {"Lcl Translation": offset, "PreRotation": fixed, "Lcl Rotation": angles[3]}
            lines = [f'P: "{key}", "Vector3D", "", "A",{listed(v)}' for key, v in vectors.items()]
            properties = block("Properties70:", 'P: "RotationActive", "bool", "", "",1', *lines)
            objects.append(block(f'Model: {node}, "Model::{prefix}{name}", "LimbNode"', properties))
            objects.append(block(f'NodeAttribute: {node + 1}, "NodeAttribute::", "LimbNode"'))
            above = node + 1000 * (parent - number) if parent >= 0 else 0
            links += [f'C: "OO",{node},{above}', f'C: "OO",{node + 1},{node}']
            tracks = {"Rotation": angles, **({"Translation": WALK.positions} if parent < 0 else {})}
            for kind, values in tracks.items():
                curves, connections = fbx_curves(node, kind, values)
                objects, links = objects + curves, links + connections
    sections = [
        "; FBX 7.4.0 project file",
        block("FBXHeaderExtension:", "FBXVersion: 7400"),
        block("GlobalSettings:", block("Properties70:", 'P: "TimeMode", "enum", "", "",6')),
        block("Objects:", *objects),
        block("Connections:", *links),
    ]
    return "\n".join(sections).encode()


def gltf(takes=("walk",), interpolation="LINEAR", uri=None):
    data, accessors, views = bytearray(), [], []

    def add(values):
        values = np.asarray(values, "<f4").reshape(len(values), -1)
        kind = {1: "SCALAR", 3: "VEC3", 4: "VEC4"}[values.shape[1]]
        accessors.append(
            dict(bufferView=len(views), componentType=5126, count=len(values), type=kind)
        )
        views.append(dict(buffer=0, byteOffset=len(data), byteLength=values.nbytes))
        data.extend(values.tobytes())
        return len(accessors) - 1

    nodes, channels, samplers = [], [], []
    for number, (name, parent, offset, rest, own) in enumerate(rigged()):
        children = [child for child, above in enumerate(PARENTS) if above == number]
        nodes.append(
            dict(
                name=name,
                translation=offset.tolist(),
                rotation=rest.as_quat().tolist(),
                children=children,
            )
        )
        tracks = {
            "rotation": (rest * own).as_quat(),
            **({"translation": WALK.positions} if parent < 0 else {}),
        }
        for path, values in tracks.items():
            if interpolation == "CUBICSPLINE":
                values = np.stack([0 * values, values, 0 * values], 1).reshape(3 * FRAMES, -1)
            channels.append(dict(sampler=len(samplers), target=dict(node=number, path=path)))
            samplers.append(dict(input=add(TIMES), output=add(values), interpolation=interpolation))
    nodes.append(dict(name="Armature", scale=[0.01] * 3, children=[0]))
    uri = uri or "data:application/octet-stream;base64," + base64.b64encode(data).decode()
    return json.dumps(
        dict(
            asset=dict(version="2.0"),
            nodes=nodes,
            accessors=accessors,
            bufferViews=views,
            buffers=[dict(byteLength=len(data), uri=uri)],
            skins=[dict(joints=list(range(len(BONES))))],
            animations=[dict(name=name, channels=channels, samplers=samplers) for name in takes],
        )
    ).encode()


def smpl(path, z_up=False, **changes):
    """The walk's rotations of the trunk and the legs. The arms stay out, in SMPL's T."""
    names = [
        "Hips",
        "LeftUpLeg",
        "RightUpLeg",
        "Spine",
        "LeftLeg",
        "RightLeg",
        "-",
        "LeftFoot",
        "RightFoot",
    ]
    poses = np.zeros((FRAMES, 52, 3))
    world = Rotation.from_euler("x", 90 if z_up else 0, degrees=True)
    for joint, name in enumerate(names):
        if name != "-":
            own = turns(WALK.root[name])
            poses[:, joint] = (own if joint else world * own).as_rotvec()
    arrays = dict(poses=poses.reshape(FRAMES, -1), trans=world.apply(WALK.positions / 100))
    arrays["mocap_framerate" if z_up else "fps"] = 30.0
    np.savez(path, gender=np.array([{}], object), **{**arrays, **changes})
    return path


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


@pytest.fixture
def from_bvh(save):
    return deepmimic.read_motion(save("walk.bvh", WALK.text().encode()))


def assert_same(clip, other, degrees=0.1, links=slice(None)):
    np.testing.assert_allclose(clip.times, other.times, atol=1e-4)
    assert np.degrees(quat.angle_between(clip.rotations, other.rotations)[:, links]).max() < degrees
    np.testing.assert_allclose(clip.root_positions, other.root_positions, atol=degrees / 100)


@needs_ufbx
def test_fbx_gives_the_clip_that_bvh_gives(save, from_bvh):
    assert_same(deepmimic.read_motion(save("WALK.FBX", fbx().replace(b"\n", b"\r\n"))), from_bvh)


@needs_ufbx
def test_fbx_lists_its_takes_and_figures(save, from_bvh):
    path = save("two.fbx", fbx(("walk", "wait"), ("Ann:", "Bo:")))
    with pytest.raises(FileError, match="1 walk/Ann:Hips, 2 walk/Bo:Hips, 3 wait/Ann:Hips"):
        deepmimic.read_motion(path)
    assert_same(deepmimic.read_motion(f"{path}#2"), from_bvh)


@pytest.mark.skipif(sys.version_info >= (3, 9), reason="ufbx is installed")
def test_fbx_names_the_python_that_it_needs(save):
    with pytest.raises(FileError, match=r"Python 3\.9"):
        deepmimic.read_motion(save("walk.fbx", fbx()))


@pytest.mark.parametrize("interpolation", ["LINEAR", "STEP", "CUBICSPLINE"])
def test_gltf_gives_the_clip_that_bvh_gives(save, from_bvh, interpolation):
    content = b"\xef\xbb\xbf" + gltf(interpolation=interpolation)
    assert_same(deepmimic.read_motion(save("walk.gltf", content)), from_bvh)


def test_every_command_takes_one_of_several_takes_and_keeps_its_file(save, command):
    save("two.gltf", gltf(("Walk", "Wait")))
    assert "1 Walk, 2 Wait" in command("deepmimic", "motion", "info", "two.gltf").err
    assert (
        command("deepmimic", "motion", "info", "two.gltf#wait", "--json").json["frames"] == FRAMES
    )
    assert (
        command("deepmimic", "motion", "join", "two.gltf#1", "walk", "--out", "a.glb").status == 0
    )
    assert command("deepmimic", "motion", "convert", "a.glb#1", "a.glb", "--overwrite").status != 0
    assert deepmimic.load_skill("two.gltf#Walk").name == "two"


@pytest.mark.parametrize("uri", ["../secret.bin", "/etc/hostname", "https://example.invalid/a.bin"])
def test_gltf_reads_nothing_outside_its_folder(save, uri):
    with pytest.raises(FileError, match="no file in its folder"):
        deepmimic.read_motion(save("walk.gltf", gltf(uri=uri)))


def test_a_robots_own_glb_reads_back(save, tmp_path):
    robot = deepmimic.load_character(save("robot.xml", biped(3)[0].encode()))
    clip = deepmimic.read_motion(save("walk.bvh", WALK.text().encode()), robot)
    deepmimic.write_motion(clip, tmp_path / "robot.glb")
    assert_same(deepmimic.read_motion(tmp_path / "robot.glb", robot), clip)


@pytest.mark.parametrize("z_up", [False, True])
def test_smpl_needs_no_body_model(tmp_path, from_bvh, z_up):
    clip = deepmimic.read_motion(smpl(tmp_path / "walk.npz", z_up))
    names = clip.character.names
    # SMPL's own legs aren't quite straight at rest.
    assert_same(clip, from_bvh, 12, [0, names.index("left_knee"), names.index("right_knee")])
    wrists = clip.links().positions[:, [names.index("left_wrist"), names.index("right_wrist")]]
    assert wrists[0, 0, 2] < -0.6 and wrists[0, 1, 2] > 0.6


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"poses": np.zeros((FRAMES, 24, 3, 3))}, "216 numbers in a pose"),
        ({"trans": np.zeros((2, FRAMES, 3))}, "one figure"),
        ({"trans": np.full((FRAMES, 3), np.nan)}, "isn't finite"),
        ({"poses": np.array([{}], object)}, "isn't an .npz file of numbers"),
        ({"fps": 0}, "frame rate"),
    ],
)
def test_what_is_no_smpl_is_refused(tmp_path, changes, cause):
    with pytest.raises(FileError, match=cause):
        deepmimic.read_motion(smpl(tmp_path / "walk.npz", **changes))


class Bomb:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


def gmr(clip, **changes):
    character, to_z_up = clip.character, quat.about(quat.X, np.pi / 2)
    root = quat.multiply(to_z_up, quat.multiply(clip.rotations[:, 0], quat.conjugate(to_z_up)))
    joints = kinematics.joint_positions(character, clip.links()) - clip.root_positions[:, None]
    content = {
        "fps": 30,
        "root_pos": quat.rotate(to_z_up, clip.root_positions),
        "root_rot": root,
        "dof_pos": character.hinge_angles(clip.rotations),
        "local_body_pos": quat.rotate(quat.conjugate(root)[:, None], quat.rotate(to_z_up, joints)),
        "link_body_list": list(character.names),
    }
    return pickle.dumps({**content, **changes})


def test_gmrs_pickle_is_read_and_never_run(save, tmp_path):
    robot = deepmimic.load_character(save("robot.xml", biped(0)[0].encode()))
    clip = deepmimic.read_motion(save("walk.bvh", WALK.text().encode()), robot)
    assert_same(
        deepmimic.read_motion(save("a.pkl", gmr(clip, x=Bomb(tmp_path / "ran"))), robot), clip
    )
    assert not (tmp_path / "ran").exists()
    in_another_order = robot.hinge_angles(clip.rotations)[:, ::-1].copy()
    with pytest.raises(FileError, match="made for another robot"):
        deepmimic.read_motion(save("b.pkl", gmr(clip, dof_pos=in_another_order)), robot)


@pytest.mark.parametrize(
    "suffix", ["gltf", "glb", "npz", "pkl", pytest.param("fbx", marks=needs_ufbx)]
)
def test_a_damaged_file_is_read_or_refused_in_one_line(save, tmp_path, from_bvh, suffix):
    robot = (
        deepmimic.load_character(save("robot.xml", biped(0)[0].encode()))
        if suffix == "pkl"
        else None
    )
    deepmimic.write_motion(from_bvh, tmp_path / "a.glb")
    sound = {
        "gltf": gltf,
        "glb": (tmp_path / "a.glb").read_bytes,
        "npz": lambda: smpl(tmp_path / "a.npz").read_bytes(),
        "pkl": lambda: gmr(deepmimic.read_motion(tmp_path / "walk.bvh", robot)),
        "fbx": fbx,
    }[suffix]()
    rng, refusals = np.random.RandomState(0), []
    for attempt in range(4 if suffix == "fbx" else 30):
        data = bytearray(sound[: rng.randint(len(sound))] if attempt % 4 == 0 else sound)
        for place in rng.randint(min(len(data), 6000 if attempt % 2 else 10**9), size=2):
            data[place] = rng.choice(list(b"019-e\0\xff"))
        try:
            clip = deepmimic.read_motion(save(f"damaged.{suffix}", data), robot)
            assert np.isfinite(clip.rotations).all() and np.isfinite(clip.root_positions).all()
        except (FileError, ConfigError) as error:
            refusals.append(str(error))
    assert refusals and not [text for text in refusals if "\n" in text or "damaged." not in text]
