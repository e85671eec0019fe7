"""URDF, the original's character files, and overrides."""

import contextlib
import json
import re
import struct

import numpy as np
import pytest

import tfharness as th
from deepmimic import read_motion
from deepmimic.character import kinematics
from deepmimic.character.humanoid import humanoid
from deepmimic.character.loading import load_character
from deepmimic.character.mesh_files import read_hulls
from deepmimic.engine.bullet.client import connect, pybullet
from deepmimic.geometry import quaternion as quat
from deepmimic.skills.catalogue import clip_path
from tests.character import robots
from tests.character.robots import FACES, TETRAHEDRON, joint, link, robot, walker
from tests.engine.test_engines import ONLY, Rig
from tests.support import saved_variants

BALL = '<sphere radius="0.05"/>'


def at_rest(character):
    return kinematics.forward(character, kinematics.rest_pose(character))


def names(character, links):
    return [character.names[index] for index in links]


@pytest.mark.parametrize("seed", range(4))
def test_any_axes_give_the_links_that_bullet_finds_in_the_file_itself(write, seed):
    rng = np.random.RandomState(seed)

    def words():
        return " ".join(map(str, rng.choice([0, np.pi / 2, *rng.randn(2)], 3)))

    kinds = ["revolute", "continuous", "spherical", "fixed", "revolute", "revolute"]
    parts = [link("0", 1, BALL)]
    for index, kind in enumerate(kinds, 1):
        parts.append(link(index, 1, '<box size="0.1 0.2 0.3"/>', words()))
        axis = " ".join(map(str, quat.normalize(rng.randn(3)) if seed else -quat.Z))
        parts.append(joint(f"j{index}", rng.randint(index), index, words(), kind, axis, words()))
    text = re.sub("<visual>.*</visual>", "", robot(*parts))  # Bullet is stricter than we are
    text = text.replace("</inertial>", '<inertia ixx="1" iyy="1" izz="1"/></inertial>')
    path = write("tree.urdf", text)
    character = load_character(path)
    turns = rng.uniform(-1, 1, (7, 3)) * character.driven
    pose = kinematics.rest_pose(character)._replace(rotations=quat.from_rotation_vector(turns))
    pose.rotations[0] = character.clip_root_frame

    client = connect()
    body = pybullet.loadURDF(
        str(path), flags=pybullet.URDF_MAINTAIN_LINK_ORDER, physicsClientId=client
    )
    for index in character.motors:
        value = pose.rotations[index] if index in character.balls else turns[index, 2:]
        pybullet.resetJointStateMultiDof(body, index - 1, value.tolist(), physicsClientId=client)
    theirs = [state[0] for state in pybullet.getLinkStates(body, range(6), 0, 1, client)]
    pybullet.disconnect(client)
    ours = kinematics.forward(character, pose)
    np.testing.assert_allclose(ours.positions[1:], theirs, atol=1e-6)

    rig = Rig(character, "bullet").reset(pose._replace(root_position=20 * quat.Y, spins=turns))
    links, world = rig.engine.bodies(ONLY).links, rig.engine.worlds[0]
    back = kinematics.inverse(character, links)
    assert quat.angle_between(back.rotations, pose.rotations).max() < 1e-7
    np.testing.assert_allclose(back.spins[0], turns, atol=1e-7)
    near = pybullet.getClosestPoints(world.body, world.floor, 50, physicsClientId=world.client)
    heights = [point[8] for point in sorted(near, key=lambda point: point[3])]
    np.testing.assert_allclose(kinematics.clearances(character, links)[0], heights, atol=2e-3)


def test_what_training_needs_is_worked_out(walker):
    assert walker.masses.sum() == robots.MASS
    shins = [f"{leg}_shin" for leg in robots.LEGS]
    assert names(walker, walker.feet) == names(walker, walker.may_touch_floor) == shins
    assert names(walker, walker.ends) == shins
    assert [walker.joint_names[index] for index in walker.clip_motors] == robots.JOINTS
    assert set(walker.torque_limits[walker.motors]) == {20}
    assert walker.hinge_limits.tolist() == [[-1.5, 2]] * 8
    height = 0.4 - 4 * (0.5 * 0.1 + 0.25 * 0.37) / robots.MASS
    assert walker.size == pytest.approx(height / 0.892, abs=1e-3)
    assert walker.stiffness[1:] == pytest.approx(2.5 * robots.MASS / 2 * 9.8 * height, rel=0.01)
    front_left = at_rest(walker).positions[walker.index["front_left_shin"]]
    np.testing.assert_allclose(front_left, [0.2, -0.37, -0.13], atol=1e-8)
    box = 4 / 12 * np.array([0.1**2 + 0.2**2, 0.5**2 + 0.2**2, 0.5**2 + 0.1**2])
    np.testing.assert_allclose(walker.inertias[0], box, rtol=1e-6)


def test_laikago_is_found_to_be_y_up_and_to_face_z():
    laikago = load_character("Laikago")
    assert laikago.masses.sum() == pytest.approx(13.715 + 4 * (1.095 + 1.527 + 0.241 + 0.1))
    assert sorted(names(laikago, laikago.feet)) == ["toeFL", "toeFR", "toeRL", "toeRR"]
    assert np.sign(at_rest(laikago).positions[laikago.index["toeFR"]]).tolist() == [1, -1, 1]


def check_is_the_humanoid(character):
    np.testing.assert_array_equal(character.masses, humanoid().masses)
    ours, theirs = at_rest(character), at_rest(humanoid())
    np.testing.assert_allclose(ours.positions, theirs.positions, atol=1e-6)
    np.testing.assert_allclose(
        kinematics.clearances(character, ours), kinematics.clearances(humanoid(), theirs), atol=1e-6
    )
    for field in ("stiffness", "lags", "torque_limits", "limits", "ends", "feet", "size"):
        np.testing.assert_allclose(getattr(character, field), getattr(humanoid(), field))


def test_the_originals_format_and_its_controller_however_they_were_saved(write):
    text, controller = robots.original_humanoid()
    write("controllers/man_ctrl.txt", controller)
    for data in saved_variants(text).values():
        check_is_the_humanoid(load_character(write("characters/man.txt", data)))
    with pytest.raises(th.FileError, match=r"15 joints, but the controller .* has 1,"):
        load_character(write("man.txt", text), write("c.txt", '{"PDControllers": [{}]}'))


def test_the_originals_defaults_and_the_turn_of_its_root(write):
    content = json.loads(robots.original_humanoid()[0])
    del content["BodyDefs"][8]["EnableFallContact"]
    content["Skeleton"]["Joints"][0]["AttachThetaY"] = 0.5
    character = load_character(write("man.txt", json.dumps(content)))
    assert character.may_touch_floor.tolist() == [5, 8, 11]
    plain, turned = (read_motion(clip_path("walk"), one).links() for one in (None, character))
    expected = quat.rotate(quat.about(quat.Y, 0.5), plain.positions)
    np.testing.assert_allclose(turned.positions, expected, atol=1e-6)


def test_a_guard_on_a_shin_is_no_foot(write):
    parts = [
        link(f"{leg}_{name}", 0.02, '<sphere radius="0.01"/>')
        + joint(f"to_{leg}_{name}", f"{leg}_shin", f"{leg}_{name}", at, "fixed")
        for leg in robots.LEGS
        for name, at in (("guard", "0.2 0 -0.19"), ("foot", "0 0 -0.21"))
    ]
    character = load_character(write("a.urdf", walker(*parts)))
    assert names(character, character.feet) == [f"{leg}_foot" for leg in robots.LEGS]


def test_a_urdf_reads_alike_however_it_was_saved(write, walker):
    variants = saved_variants(robots.walker())
    for name in set(variants) - {"upper", "comment"}:
        assert load_character(write("other.urdf", variants[name])) == walker, name
    latin = (
        robots.walker().replace('"1.0"', '"1.0" encoding="ISO-8859-1"').replace("back", "b\xe4ck")
    )
    assert "b\xe4ck_left_shin" in load_character(write("latin.urdf", latin.encode("latin-1"))).names
    world = '<link name="world"/>', joint("free", "world", "body", "0 0 0", "floating")
    assert load_character(write("other.urdf", robots.walker(*world))) == walker


def collada(*placings):
    """The tetrahedron in units of half a metre, once for each of these transforms."""
    nodes = "".join(f'<node>{step}<instance_geometry url="#g"/></node>' for step in placings)
    return f"""<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
    <asset><unit name="half" meter="0.5"/></asset><library_geometries><geometry id="g"><mesh>
    <source id="s"><float_array id="f">{" ".join(map(str, TETRAHEDRON.ravel()))}</float_array>
    <technique_common><accessor source="#f" count="4" stride="3"><param name="X" type="float"/>
    <param name="Y" type="float"/><param name="Z" type="float"/></accessor></technique_common>
    </source><vertices id="v"><input semantic="POSITION" source="#s"/></vertices>
    <triangles count="4"><input semantic="VERTEX" source="#v" offset="0"/>
    <p>{" ".join(map(str, FACES.ravel()))}</p></triangles></mesh></geometry></library_geometries>
    <library_visual_scenes><visual_scene id="all">{nodes}</visual_scene></library_visual_scenes>
    <scene><instance_visual_scene url="#all"/></scene></COLLADA>"""


def test_a_geometry_that_is_placed_twice_counts_twice(write):
    (hull,) = read_hulls(write("a.dae", collada("", "<translate>4 0 0</translate>")))
    assert np.ptp(hull, axis=0).tolist() == [2.5, 0.5, 0.5]


def test_a_mesh_that_git_lfs_has_not_fetched_says_so(write):
    with pytest.raises(th.FileError, match="git lfs pull"):
        read_hulls(write("a.stl", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n"))


def mesh_files():
    corners = TETRAHEDRON[FACES]
    points = [" ".join(map(str, point)) for point in TETRAHEDRON]
    ascii_stl = "".join(
        f"facet normal 0 0 0\nouter loop\n{''.join(f'vertex {points[i]}{chr(10)}' for i in face)}"
        "endloop\nendfacet\n"
        for face in FACES
    )
    triangles = b"".join(struct.pack("<12fH", 0, 0, 0, *face.ravel(), 0) for face in corners)
    return {
        "a.obj": "".join(f"v {point}\nvn 9 9 9\n" for point in points),
        "b.stl": f"solid b\n{ascii_stl}endsolid\n",
        "c.STL": b"solid".ljust(80) + struct.pack("<I", 4) + triangles,
        "d.dae": collada("<scale>2 2 2</scale>"),
    }


@pytest.mark.parametrize("name", mesh_files())
def test_a_collision_mesh_is_found_in_its_package_and_scaled(write, name):
    write(f"renamed/meshes/{name}", mesh_files()[name])
    mesh = f'<mesh filename="package://robot/meshes/{name}" scale="0.1 0.2 0.3"/>'
    head = link("head", 1, mesh), joint("neck", "body", "head", "0.3 0 0", "fixed")
    character = load_character(write("renamed/urdf/robot.urdf", walker(*head)))
    expected = TETRAHEDRON * [0.1, 0.2, 0.3]
    assert sorted(character.shapes[-1].points.tolist()) == sorted(expected.tolist())


LAUGHS = '<!DOCTYPE r [<!ENTITY a "ha"><!ENTITY b "&a;&a;&a;">]><robot name="&b;"/>'
PAIR = link("a", 1, BALL), link("b", 1, BALL)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (walker(joint("brace", "body", "front_left_shin", "0 0 0")), "makes a loop"),
        (walker(*PAIR, joint("x", "a", "b", "0 0 0"), joint("y", "b", "a", "0 0 0")), "loop"),
        (walker(PAIR[0]), "isn't one body: body, a"),
        (walker(link("a", 1, '<mesh filename="package://p/a.stl"/>')), "p/a.stl is missing"),
        (robot(*PAIR, joint("slide", "a", "b", "0 0 0", "prismatic")), "slide is prismatic"),
        (robot(*PAIR, joint("x", "a", "b", "0 0 0", "fixed")), "no joint that moves"),
        (robot(*PAIR, joint("x", "a", "c", "0 0 0")), "names c, which is no link"),
        (robot(*PAIR, joint("x", "a", "b", "0 nan 0")), "xyz in <origin> of x"),
        (robot(*PAIR, joint("x", "a", "b", "0 0 0", axis="0 0 0")), "axis of no length"),
        (
            robot(
                *(link(n, 0, '<box size="1 1 0"/>') for n in "ab"), joint("x", "a", "b", "0 0 0")
            ),
            "flat",
        ),
        (robot(link("a", -1, BALL)), "value in <mass> of a"),
        (robot('<xacro:include filename="leg.xacro"/>'), "it is xacro"),
        (robot(link("a", "${mass}", BALL)), "it is xacro"),
        (robot(*(f'<link name="{index}"/>' for index in range(101))), "limit is 100"),
        (LAUGHS, "XML entity"),
        (" " * 2**24 + "<robot/>", "limit of 16 MB"),
        ("<sdf/>", "not a URDF's <robot>"),
        ("<mujoco/>", "no joint that moves"),
        (walker()[:300], "isn't valid XML at line"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_what_cannot_be_simulated_gets_one_refusal(command, write, text, phrase):
    command("deepmimic", "character", "info", write("bad.urdf", text)).refused("bad.urdf", phrase)


def test_info_warns_of_no_mass_overlaps_and_weak_motors(command, write):
    good = command("deepmimic", "character", "info", write("a.urdf", walker()), "--json").json
    assert (good["mass"], good["warnings"]) == (robots.MASS, [])
    assert [one["name"] for one in good["joints"]] == robots.JOINTS
    arms = [link(name, 0, BALL) + joint(f"to_{name}", "body", name, "0.3 0 0") for name in "ab"]
    text = command("deepmimic", "character", "info", write("b.urdf", walker(*arms, effort=0.1))).out
    assert "have no mass, and are simulated with almost none: a, b." in text
    assert "a and b overlap by 10.0 cm" in text
    assert "too weak to stand: front_left_knee gives 0.1 of 0.344 N m" in text


def test_overrides_win(write, walker):
    overrides = {
        "File": "walker.urdf",
        "scale": 2,
        "forward": "-x",
        "feet": ["back_*_shin"],
        "may_touch_floor": ["*_shin", "body"],
        "masses": {"body": 8},
        "joints": {"*": {"kp": 50}, "front_*_knee": {"kp": 80, "kd": 2, "limits": [-1, 0]}},
    }
    changed = load_character(write("mine.json", json.dumps(overrides)))
    np.testing.assert_allclose(
        at_rest(changed).positions, at_rest(walker).positions * [-2, 2, -2], atol=1e-8
    )
    knee, hip = changed.index["front_left_shin"], changed.index["front_left_thigh"]
    assert changed.stiffness[[knee, hip]].tolist() == [80, 50]
    assert changed.lags[[knee, hip]].tolist() == [0.025, 0.1]
    assert changed.limits[knee].tolist() == [-1, 0]
    assert names(changed, changed.feet) == ["back_left_shin", "back_right_shin"]
    assert (changed.masses[0], len(changed.may_touch_floor)) == (8, 5)


@pytest.mark.parametrize(
    ("overrides", "phrase"),
    [
        ({"foot": []}, "no key 'foot'"),
        ({"feet": ["paw"]}, "'paw', which matches none of: body"),
        ({"joints": {"*": {"kp": -1}}}, "kp of body must be a number"),
        ({"up": "z", "forward": "-z"}, "different axes"),
        ({"file": "mine.json"}, "no character"),
        ({"file": "gone.urdf"}, "gone.urdf, which is no file"),
    ],
)
def test_bad_overrides_are_refused(write, walker, overrides, phrase):
    with pytest.raises(th.FileError, match=phrase):
        load_character(write("mine.json", json.dumps({"file": "walker.urdf", **overrides})))


def damaged(text, rng):
    """The text with a few of its words or marks replaced."""
    tokens = re.findall(r"[\w.\-]+|\W", text)
    places = [index for index, token in enumerate(tokens) if token.strip()]
    junk = ["", "0", "-1", "1e999", "nan", "1e-300", "999999", "null", "[]", "{}", '"', "true"]
    for place in rng.choice(places, rng.randint(1, 3)):
        tokens[place] = rng.choice(junk) if rng.rand() < 0.6 else tokens[rng.choice(places)]
    return "".join(tokens)


@pytest.mark.filterwarnings("error")
def test_a_damaged_file_is_refused_or_gives_a_sound_character(write, walker):
    rng = np.random.RandomState(0)
    overrides = {"file": "walker.urdf", "scale": 1, "joints": {"*": {"kp": 1, "limits": [0, 1]}}}
    for text in (robots.walker(), robots.original_humanoid()[0], json.dumps(overrides)):
        for _ in range(60):
            with contextlib.suppress(th.FileError):
                character = load_character(write("damaged", damaged(text, rng)))
                positive = character.masses, character.inertias.ravel(), character.lags
                assert np.isfinite(at_rest(character).positions).all()
                assert np.concatenate(positive).min() > 0
