"""Both engines against closed forms, and against each other's contract."""

import copy
import json
import pickle

import numpy as np
import pytest

import deepmimic
import tfharness as th
from deepmimic.character import kinematics
from deepmimic.character.humanoid import humanoid
from deepmimic.engine import make_engine
from deepmimic.engine.base import ENGINES, PhysicsConfig
from deepmimic.geometry import quaternion as quat
from tests.character import robots
from tfharness.system import nest

ONLY = np.array([0])
GRAVITY = 9.8
each_engine = pytest.mark.parametrize("engine", ENGINES)


class Rig:
    """One character in an engine."""

    def __init__(self, character, engine, substeps=8, **physics):
        self.character = character
        self.engine = make_engine(character, PhysicsConfig(engine, substeps, **physics), 1)

    def reset(self, pose):
        self.engine.reset(ONLY, kinematics.Pose(*(np.array([part]) for part in pose)))
        return self

    def step(self, rotations=None, force=(0, 0, 0), watched=()):
        """Aims at these joint rotations, by default those of rest."""
        character = self.character
        rotations = kinematics.rest_pose(character).rotations if rotations is None else rotations
        is_watched = np.isin(np.arange(character.link_count), watched)
        targets = character.motor_positions(rotations[None])
        return self.engine.step(ONLY, targets, np.array([force], float), is_watched[None])

    def heights(self, actions):
        """That of the lowest point, after each action."""
        bodies = [self.step().body for _ in range(actions)]
        return [kinematics.clearances(self.character, body.links).min() for body in bodies]


def standing(character, height, x=0.0, speed=0.0):
    """At rest, with its lowest point at a height."""
    pose = kinematics.rest_pose(character)
    soles = kinematics.clearances(character, kinematics.forward(character, pose)).min()
    return pose._replace(
        root_position=np.array([x, height - soles, 0]), root_velocity=np.array([speed, 0, 0])
    )


@pytest.fixture
def crane(tmp_path):
    """A heavy base, and a ball of 1 kg on an arm from a joint 1 m above it. z is up in `at`."""

    def make(kind, at, dynamics="", radius=0.01, **motor):
        top = robots.joint("top", "base", "arm", "0 0 1", kind)
        (tmp_path / "crane.urdf").write_text(
            robots.robot(
                robots.link("base", 500, '<box size="3 3 0.2"/>'),
                robots.link("arm", 1, f'<sphere radius="{radius}"/>', at),
                top.replace("</joint>", f"{dynamics}</joint>"),
            )
        )
        overrides = {"file": "crane.urdf", "up": "z", "forward": "x", "joints": {"top": motor}}
        (tmp_path / "crane.json").write_text(json.dumps(overrides))
        return deepmimic.load_character(tmp_path / "crane.json")

    return make


def arm_angles(stepped):
    return quat.to_rotation_vector(stepped.body.pose.rotations[0, 1])


@each_engine
def test_free_fall_and_a_push_follow_newton(engine):
    rig = Rig(humanoid(), engine, 120).reset(standing(humanoid(), 10))
    before = kinematics.mass_average(humanoid(), rig.engine.bodies(ONLY).links.positions)
    links = rig.step(force=(90, 0, 0)).body.links
    acceleration = np.array([90 / 45, -GRAVITY, 0])
    velocity = kinematics.mass_average(humanoid(), links.velocities)[0]
    travel = (kinematics.mass_average(humanoid(), links.positions) - before)[0]
    np.testing.assert_allclose(velocity, acceleration * 0.5, atol=0.02)
    np.testing.assert_allclose(travel, acceleration * 0.5**2 / 2, atol=0.02)


@each_engine
@pytest.mark.parametrize("kind", ["revolute", "spherical"])
def test_a_pendulum_has_its_period(crane, engine, kind):
    pendulum = crane(kind, "0 0 -0.5", kp=1e-6, kd=1e-6)
    pose = standing(pendulum, 0)
    axis = 2 if kind == "revolute" else 0  # a hinge turns about its z, and a ball keeps z up
    pose.rotations[1] = quat.about(np.eye(3)[axis], 0.1)
    rig = Rig(pendulum, engine, 1).reset(pose)
    angles = np.array([arm_angles(rig.step())[axis] for _ in range(720)])
    crossings = np.flatnonzero(np.diff(np.sign(angles))) / 240
    period = 2 * np.diff(crossings).mean()
    assert period == pytest.approx(2 * np.pi * np.sqrt(0.5 / GRAVITY), rel=0.01)
    assert np.abs(angles[-240:]).max() == pytest.approx(0.1, rel=0.05)


@each_engine
def test_a_joints_own_drag_slows_a_pendulum_as_it_should(crane, engine):
    pendulum = crane("revolute", "0 0 -0.5", '<dynamics damping="0.2"/>', kp=1e-6, kd=1e-6)
    pose = standing(pendulum, 0)
    pose.rotations[1] = quat.about(quat.Z, 0.1)
    rig = Rig(pendulum, engine, 1).reset(pose)
    angles = np.array([arm_angles(rig.step())[2] for _ in range(480)])
    peak = 240 + angles[240:].argmax()
    assert angles[peak] == pytest.approx(0.1 * np.exp(-0.2 / (2 * 0.25) * peak / 240), rel=0.05)


@each_engine
@pytest.mark.parametrize(
    ("kind", "at"), [("revolute", "0.5 0 0"), ("spherical", "0.5 0 0"), ("spherical", "0.5 0.1 0")]
)
def test_a_loaded_motor_gives_way_by_its_torque_over_kp(crane, engine, kind, at):
    character = crane(kind, at, radius=0.3, kp=100, torque_limit=100)
    rig = Rig(character, engine, 240).reset(standing(character, 0))
    stepped = [rig.step() for _ in range(2)][-1]
    links = stepped.body.links
    lever = links.positions[0, 1] - kinematics.joint_positions(character, links)[0, 1]
    torque = quat.rotate(quat.conjugate(links.rotations[0, 1]), np.cross(lever, -GRAVITY * quat.Y))
    assert np.linalg.norm(torque) > 4.8
    np.testing.assert_allclose(arm_angles(stepped), torque / 100, atol=1e-3)


@each_engine
@pytest.mark.parametrize("kind", ["revolute", "spherical"])
def test_a_motor_delivers_no_more_than_its_limit(crane, engine, kind):
    """Aimed straight out, the arm sinks until its weight needs just the limit."""
    character = crane(kind, "0.5 0 0", '<dynamics damping="1"/>', kp=100, torque_limit=2)
    rig = Rig(character, engine, 240).reset(standing(character, 0))
    sag = np.linalg.norm([arm_angles(rig.step()) for _ in range(5)][-1])
    assert 0.5 * GRAVITY * np.cos(sag) == pytest.approx(2, rel=0.02)


@each_engine
def test_a_ball_is_driven_the_short_way_across_half_a_turn(crane, engine):
    character = crane("spherical", "0.05 0 0", kp=100, torque_limit=100)
    pose, axis = standing(character, 0), quat.normalize(np.array([1.0, 2, 3]))
    pose.rotations[1] = quat.about(axis, 3.0)
    aim = np.array([quat.IDENTITY, quat.about(axis, -3.0)])
    rig = Rig(character, engine).reset(pose)
    misses = [
        quat.angle_between(rig.step(aim).body.pose.rotations[0, 1], aim[1]) for _ in range(20)
    ]
    assert max(misses) < 0.29 and misses[-1] < 0.01


@each_engine
def test_it_comes_to_rest_on_the_floor_however_far_away(engine, crane):
    block = crane("revolute", "0 0 0.1")
    heights = Rig(block, engine).reset(standing(block, 0.3, x=5000)).heights(30)
    assert min(heights) > -0.025 and abs(heights[-1]) < 0.001
    rig = Rig(block, engine).reset(standing(block, 35, speed=95))  # it lands 250 m away
    assert -0.3 < min(rig.heights(110)) < 0.3
    assert rig.engine.bodies(ONLY).pose.root_position[0, 0] > 200


@each_engine
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copy_goes_on_alike_in_a_world_of_its_own(engine, duplicate):
    original = Rig(humanoid(), engine)
    duplicate(original).engine.close()
    original.reset(standing(humanoid(), 0.05)).heights(6)
    other = duplicate(original)
    assert other.heights(4) == original.heights(4)
    other.engine.close()
    with pytest.raises(th.EnvError, match="closed"):
        duplicate(other)


@each_engine
def test_a_touch_between_two_actions_counts(engine):
    pose = deepmimic.load_skill("run").clip.sample(np.array(0.0))
    missed = 0
    for foot in humanoid().feet.tolist():
        whole, stepwise = (Rig(humanoid(), engine, n).reset(pose) for n in (24, 1))
        for _ in range(10):
            touched = whole.step(pose.rotations, watched=[foot]).touched[0]
            touches = [stepwise.step(pose.rotations, watched=[foot]).touched[0] for _ in range(24)]
            assert touched == any(touches)
            missed += touched and not touches[-1]
    assert missed


@each_engine
@pytest.mark.parametrize(("height", "touches"), [(0.0015, False), (-0.0001, True)])
def test_a_link_that_is_only_near_the_floor_does_not_touch_it(engine, height, touches):
    rig = Rig(humanoid(), engine, 1).reset(standing(humanoid(), height))
    assert rig.step(watched=humanoid().feet).touched[0] == touches


@each_engine
def test_a_reset_gives_back_its_pose_whatever_order_the_file_has(engine, tmp_path):
    (tmp_path / "walker.urdf").write_text(robots.walker())
    rng = np.random.RandomState(0)
    for character in (humanoid(), deepmimic.load_character(tmp_path / "walker.urdf")):
        turns, spins = -0.5 * rng.rand(2, character.link_count, 3) * character.moving
        pose = kinematics.Pose(*rng.rand(2, 3), quat.from_rotation_vector(turns), spins)
        back = Rig(character, engine).reset(pose).engine.bodies(ONLY).pose
        back = back._replace(rotations=quat.positive(back.rotations))
        nest.map_leaves(lambda a, b: np.testing.assert_allclose(a[0], b, atol=1e-6), back, pose)


@each_engine
def test_changing_the_masses_a_little_changes_the_motion_a_little(engine):
    heavier = humanoid().replace(masses=humanoid().masses * (1 + 1e-7))
    observations = []
    for character in (humanoid(), heavier):
        with deepmimic.DeepMimicEnv("walk", character=character, engine=engine) as env:
            env.reset(seed=0)
            observations.append([env.step(np.zeros(28))[0] for _ in range(3)])
    np.testing.assert_allclose(*observations, atol=1e-3)


def test_the_hardest_shove_leaves_the_motion_finite_and_nothing_printed(
    capfd, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    rig = Rig(humanoid(), "mujoco").reset(standing(humanoid(), 0))
    for step in range(60):
        stepped = rig.step(force=np.array([1e5, -1e4, 3e4]) * (step < 6))
    assert stepped.body.pose.root_position[0, 0] > 100
    assert (*capfd.readouterr(), list(tmp_path.iterdir())) == ("", "", [])


def test_what_only_bullet_has_is_refused_in_mujoco():
    for options in ({"floor": "plane"}, {"interface": "pybullet"}):
        with pytest.raises(th.ConfigError, match="need the engine bullet"):
            deepmimic.DeepMimicEnv("walk", engine="mujoco", **options)
