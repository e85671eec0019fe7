import copy
import pickle

import numpy as np
import pytest

import deepmimic
import tfharness as th
from deepmimic.character import kinematics
from deepmimic.character.humanoid import humanoid
from deepmimic.character.loading import load_character
from deepmimic.engine.floors import FLOORS
from deepmimic.engine.simulator import Simulator, read_links
from deepmimic.geometry import quaternion as quat
from tests.character import robots


def standing(height, x=0.0, speed=0.0):
    """The humanoid upright, with its soles at a height."""
    pose = kinematics.rest_pose(humanoid())
    soles = kinematics.clearances(humanoid(), kinematics.forward(humanoid(), pose)).min()
    return pose._replace(
        root_position=np.array([x, height - soles, 0]), root_velocity=np.array([speed, 0, 0])
    )


def hold(simulator, actions):
    """Keep the joints at rest, and return the height of the lowest point after each action."""
    heights = []
    for _ in range(actions):
        simulator.step(humanoid().motor_positions(standing(0).rotations))
        heights.append(kinematics.clearances(humanoid(), read_links(humanoid(), [simulator])).min())
    return heights


@pytest.mark.parametrize("floor", FLOORS)
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copy_goes_on_alike_in_a_world_of_its_own(floor, duplicate):
    original = Simulator(humanoid(), 8, True, floor)
    duplicate(original).close()
    original.reset(standing(0.05))
    hold(original, 6)
    other = duplicate(original)
    assert hold(other, 4) == hold(original, 4)
    other.close()
    with pytest.raises(th.EnvError, match="closed"):
        duplicate(other)


def test_a_touch_between_two_actions_counts():
    pose = deepmimic.load_skill("run").clip.sample(np.array([0.0]))
    pose = kinematics.Pose(*(part[0] for part in pose))
    targets = humanoid().motor_positions(pose.rotations)
    missed = 0
    for foot in humanoid().feet.tolist():
        whole, stepwise = (Simulator(humanoid(), n, True, "box", [foot]) for n in (24, 1))
        whole.reset(pose)
        stepwise.reset(pose)
        for _ in range(10):
            whole.step(targets)
            touches = [stepwise.step(targets) or stepwise.touched for _ in range(24)]
            assert whole.touched == any(touches)
            missed += whole.touched and not touches[-1]
    assert missed


def test_a_link_that_is_only_near_the_floor_does_not_touch_it():
    simulator = Simulator(humanoid(), 1, True, "plane", humanoid().feet)
    for height, touches in [(0.0015, False), (0.0, True)]:
        simulator.reset(standing(height))
        hold(simulator, 1)
        assert simulator.links_on_floor()
        assert simulator.touched == touches


def test_the_box_is_firm_and_has_no_edge():
    simulator = Simulator(humanoid(), 8, True, "box")
    simulator.reset(standing(0.3, x=5000))
    assert -0.025 < min(hold(simulator, 15)) < 0.001
    simulator.reset(standing(35, speed=95))  # it lands 250 m away
    assert -0.3 < min(hold(simulator, 110)) < 0.001
    assert read_links(humanoid(), [simulator]).positions[0, 0, 0] > 200


@pytest.mark.parametrize("kind", ["revolute", "spherical"])
@pytest.mark.parametrize(("limit", "holds"), [(100, True), (2, False)])
def test_a_loaded_motor_gives_way_by_its_torque_over_kp(write, kind, limit, holds):
    write(
        "crane.urdf",
        robots.robot(
            robots.link("base", 100, '<box size="2 2 0.2"/>'),
            robots.link("arm", 1, '<sphere radius="0.05"/>', "0.5 0 0"),
            robots.joint("top", "base", "arm", "0 0 1", kind, effort=limit),
        ),
    )
    overrides = '{"file": "crane.urdf", "up": "z", "joints": {"top": {"kp": 50}}}'
    crane = load_character(write("crane.json", overrides))
    pose = kinematics.rest_pose(crane)._replace(root_position=np.array([0, 0.1, 0]))
    simulator = Simulator(crane, 240, True, "box")
    simulator.reset(pose)
    simulator.step(crane.motor_positions(pose.rotations))
    turned = kinematics.inverse(crane, read_links(crane, [simulator])).rotations[0, 1]
    sag = quat.angle_between(turned, quat.IDENTITY)
    assert sag == pytest.approx(9.8 * 0.5 / 50, rel=0.02) if holds else sag > 1
