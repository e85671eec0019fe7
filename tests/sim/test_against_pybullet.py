"""pybullet's own environment and Bullet's kinematics, as oracles."""

import sys
from unittest import mock

import numpy as np
import pytest

import deepmimic
from benchmarks.common import open_pybullet_envs, pybullet_env
from deepmimic.assets import pybullet_data
from deepmimic.character import kinematics
from deepmimic.character.humanoid import humanoid
from deepmimic.engine.bullet.client import per_motor, pybullet
from deepmimic.geometry import quaternion as quat
from deepmimic.sim import reward

HUMANOID = humanoid()
MOTORS = HUMANOID.motors.tolist()
FIRST = np.array([0])


def copy_pose(ours, theirs, phase):
    client, body, pose = theirs._pybullet_client, theirs._humanoid._sim_model, ours.poses()[0]
    client.resetBasePositionAndOrientation(body, pose.root_position, pose.rotations[0])
    client.resetBaseVelocity(body, pose.root_velocity, pose.spins[0])
    client.resetJointStatesMultiDof(
        body,
        MOTORS,
        per_motor(HUMANOID, HUMANOID.motor_positions(pose.rotations)),
        per_motor(HUMANOID, pose.spins[MOTORS]),
    )
    theirs.t = phase * ours.skill.clip.duration
    theirs._humanoid.setSimTime(theirs.t)


@pytest.mark.smoke
@pytest.mark.parametrize(("skill", "phase"), [("walk", 0.1), ("backflip", 0.0)])
def test_observations_and_falls_match_through_contacts(skill, phase):
    ours, theirs = deepmimic.DeepMimicEnv(skill, "pybullet"), pybullet_env(skill)
    obs, _ = ours.reset(options={"phase": phase})
    client = theirs._pybullet_client
    copy_pose(ours, theirs, phase)

    contacts, rng = 0, np.random.RandomState(0)
    for _ in range(8):
        np.testing.assert_allclose(obs, theirs.record_state(0), atol=2e-3)
        action = 0.3 * rng.randn(36)
        obs, _, fell, _, _ = ours.step(action)
        theirs.set_action(0, action.astype(np.float32))
        touched = False
        for _ in range(8):
            theirs.update(1 / 240)
            touched |= theirs._humanoid.terminates()
        contacts += len(client.getContactPoints(theirs._humanoid._sim_model))
        assert fell == touched
    assert contacts >= 4
    ours.close()
    client.disconnect()


def test_our_humanoid_moves_like_pybullets_file_to_the_last_bit(monkeypatch):
    def load_theirs(client, character, flags=0):
        flags |= pybullet.URDF_MAINTAIN_LINK_ORDER | pybullet.URDF_IGNORE_VISUAL_SHAPES
        path = str(pybullet_data() / "humanoid" / "humanoid.urdf")
        return pybullet.loadURDF(path, globalScaling=0.25, flags=flags, physicsClientId=client)

    def play():
        with deepmimic.DeepMimicEnv("roll") as env:
            env.reset(seed=0)
            return [env.step(action)[0] for action in np.random.RandomState(0).randn(30, 28)]

    ours = play()
    monkeypatch.setattr("deepmimic.engine.bullet.world.load_body", load_theirs)
    np.testing.assert_array_equal(ours, play())


def test_the_gym_interface_matches_pybullets_gym_environment(monkeypatch):
    open_pybullet_envs()
    # It imports a module that newer setuptools lack, and a logger that needs MPI.
    for name in ("pkg_resources", "pybullet_utils.logger"):
        monkeypatch.setitem(sys.modules, name, mock.Mock())
    from pybullet_envs.deep_mimic.gym_env import HumanoidDeepMimicWalkBulletEnv

    theirs = HumanoidDeepMimicWalkBulletEnv()
    ours = deepmimic.DeepMimicEnv("walk", "pybullet-gym")
    for bound in ("low", "high"):
        expected = getattr(theirs.action_space, bound)
        np.testing.assert_allclose(getattr(ours.action_space, bound), expected, atol=1e-6)
    assert ours.reset(options={"phase": 0.0})[0][0] == -1
    copy_pose(ours, theirs._internal_env, 0.0)
    for action in [np.zeros(36), *(0.05 * np.random.RandomState(0).randn(5, 36))]:
        np.testing.assert_allclose(ours.step(action)[0], theirs.step(action)[0], atol=2e-3)
    ours.close()
    theirs._p.disconnect()


def test_forward_kinematics_and_clearances_equal_bullets():
    with deepmimic.DeepMimicVectorEnv("cartwheel") as envs:
        world = envs.task.engine.worlds[0]
        for phase in np.linspace(0, 0.9, 7):
            envs.reset(options={"phase": phase})
            links, expected = (
                envs.task.actual(FIRST).links,
                envs.task.reference(FIRST).links,
            )
            np.testing.assert_allclose(
                links.positions - links.positions[:, :1],
                expected.positions - expected.positions[:, :1],
                atol=1e-5,
            )
            np.testing.assert_allclose(
                [links.velocities, links.spins], [expected.velocities, expected.spins], atol=1e-4
            )
            nearest = pybullet.getClosestPoints(
                world.body, world.floor, 5, physicsClientId=world.client
            )
            heights = [
                min(p[8] for p in nearest if p[3] == link) for link in range(HUMANOID.link_count)
            ]
            np.testing.assert_allclose(
                kinematics.clearances(HUMANOID, links)[0], heights, atol=3e-3
            )
            assert min(heights) > 0


def test_each_reward_term_has_its_closed_form():
    pose = deepmimic.load_skill("walk").clip.sample(np.array([0.3]))
    still = pose._replace(spins=0 * pose.spins)

    def terms(**changes):
        total, found = reward.reward(
            HUMANOID,
            kinematics.Body.from_pose(HUMANOID, still._replace(**changes)),
            kinematics.Body.from_pose(HUMANOID, still),
        )
        return {
            "total": total[0],
            **{name: value[0] for name, value in found.items() if value[0] < 1 - 1e-12},
        }

    def turned(link, axis, angle):
        rotations = still.rotations.copy()
        rotations[0, link] = quat.multiply(quat.about(axis, angle), rotations[0, link])
        return terms(rotations=rotations)

    assert terms() == pytest.approx({"total": 1})
    root, ends = np.exp(-5 * (0.09 + 0.01)), np.exp(-10 * 4 * 0.01)
    assert terms(root_position=still.root_position + np.array([0.3, 0.1, 0])) == pytest.approx(
        {"total": 0.65 + 0.2 * root + 0.15 * ends, "root": root, "ends": ends}
    )
    root, com = np.exp(-5 * 0.01 * 4), np.exp(-10 * 0.1 * 4)
    assert terms(root_velocity=still.root_velocity + 2 * quat.Z) == pytest.approx(
        {"total": 0.7 + 0.2 * root + 0.1 * com, "root": root, "com": com}
    )
    neck, heading = np.exp(-2 * 0.3 / 4.8 * 0.25), np.exp(-2 / 4.8 * 0.25)
    assert turned(2, quat.X, 0.5) == pytest.approx({"total": 0.5 + 0.5 * neck, "pose": neck})
    root = np.exp(-5 * 0.1 * 0.25)  # the ends are in each one's own heading frame
    assert turned(0, quat.Y, 0.5) == pytest.approx(
        {"total": 0.3 + 0.5 * heading + 0.2 * root, "pose": heading, "root": root}
    )
    spins = still.spins.copy()
    spins[0, 2, 1] = 4
    assert terms(spins=spins)["velocity"] == pytest.approx(np.exp(-0.1 * 0.3 / 4.8 * 16))


def test_the_joint_error_is_the_mean_distance_from_the_root():
    pose = kinematics.rest_pose(HUMANOID)
    bent = pose._replace(root_position=np.ones(3), rotations=pose.rotations.copy())
    bent.rotations[HUMANOID.index["left_knee"]] = quat.about(quat.Z, -np.pi / 2)
    bodies = (kinematics.Body.from_pose(HUMANOID, one) for one in (bent, pose))
    ankle_moved = 409.87 * 2**0.5
    assert reward.joint_error(HUMANOID, *bodies) == pytest.approx(ankle_moved / 14)
