"""Editing, export and pictures for a robot, whose links have frames and shapes of their own."""

import numpy as np
import pytest

import tfharness as th
from deepmimic import join_motions, load_skill, read_motion, write_motion
from deepmimic.assets import pybullet_data
from deepmimic.character import kinematics
from deepmimic.motion import contact, editing, loops
from deepmimic.viewing.render import Renderer
from tests.motion.rigs import joint_positions, rig_text
from tests.motion.test_export import animated_joints, read_glb
from tests.motion.test_viewing import orange


@pytest.fixture(scope="module")
def trot():
    clip = read_motion(pybullet_data() / "data" / "motions" / "laikago_walk.txt", "laikago")
    return editing.resample(editing.trim(clip, 0, min(clip.duration, 1.5)), 30)


@pytest.mark.parametrize("name", ["a.glb", "a.bvh"])
def test_other_readers_find_the_joints_where_they_are(trot, tmp_path, name):
    write_motion(trot, tmp_path / name)
    if name == "a.glb":
        theirs = animated_joints(*read_glb(tmp_path / name))
    else:
        theirs = {link: places / 100 for link, places in joint_positions(tmp_path / name).items()}
    np.testing.assert_allclose(
        np.stack([theirs[link] for link in trot.character.names], axis=1),
        kinematics.joint_positions(trot.character, trot.links()),
        atol=1e-4,
    )


def test_mirroring_swaps_the_feet(trot):
    feet = trot.character.feet
    ours = trot.links().positions[:, feet] * (1, 1, -1)
    theirs = editing.mirror(trot).links().positions[:, feet]
    misses = np.linalg.norm(ours[:, :, None] - theirs[:, None], axis=-1).max(axis=0)
    assert misses.min(axis=1).max() < 0.01 < misses.diagonal().min()


def test_a_loop_and_a_join_add_no_slip_and_keep_hinges_hinges(trot):
    cycle = editing.trim(trot, *loops.find_loop(trot))
    closed = loops.close_loop(cycle)
    assert (contact.foot_slip(closed) - contact.foot_slip(cycle)) * cycle.duration < 0.01
    joined = join_motions([(closed, 2), (trot, 1)])
    assert joined.character == trot.character
    assert np.abs(joined.rotations[:, trot.character.hinges, :2]).max() < 1e-9


def test_the_picture_shows_a_body_wider_than_it_is_tall(trot):
    rows, columns = np.nonzero(orange(Renderer(trot).draw(trot.sample(np.array(0.0))).astype(int)))
    assert 480 / 5 < np.ptp(columns) < 480 / 2 and np.ptp(rows) < np.ptp(columns)


def test_what_only_the_humanoid_can_do_is_refused(trot, tmp_path):
    (tmp_path / "rig.bvh").write_text(rig_text("cmu"))
    with pytest.raises(th.FileError, match="only the humanoid's motion"):
        write_motion(trot, tmp_path / "a.bvh", skeleton=tmp_path / "rig.bvh")
    with pytest.raises(th.ConfigError, match="two characters"):
        join_motions([(trot, 1), (load_skill("walk").clip, 1)])
