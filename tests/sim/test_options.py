"""Copies, floors, headings, shoves and several clips."""

import copy
import json
import pickle

import numpy as np
import pytest

import deepmimic
import tfharness as th
from deepmimic.character import kinematics
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.key_frames import Moments
from deepmimic.motion.library import Motion, MotionLibrary
from deepmimic.sim import gyms
from deepmimic.sim.env import make_for_gym
from deepmimic.sim.starts import Starts
from deepmimic.skills.catalogue import clip_path, load_skills
from tests.sim.test_env import ACTIONS, STILL, opened, play
from tfharness.system import nest

WALK = deepmimic.load_skill("walk").clip
HIGH_UP = WALK.replace(root_positions=WALK.root_positions + 500 * quat.Y)


def heading(pose):
    return quat.heading(pose.rotations[0])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("make", [deepmimic.DeepMimicEnv, make_for_gym])
def test_a_copy_is_independent_and_goes_on_alike(duplicate, make):
    original = make("walk", random_push=100.0)
    original.reset(seed=0)
    play(original, ACTIONS[:5, 0])
    twin = duplicate(original)
    expected = play(twin, ACTIONS[5:15, 0]), twin.reset()
    twin.close()
    assert nest.equal((play(original, ACTIONS[5:15, 0]), original.reset()), expected)
    original.close()


def test_the_frame_rate_follows_the_length_of_an_action():
    with opened("walk", substeps=12) as slow, opened("walk") as usual:
        assert (slow.metadata["render_fps"], usual.metadata["render_fps"]) == (20, 30)


def test_feet_stay_within_two_and_a_half_centimetres_of_the_box():
    deepest = {}
    with deepmimic.load_policy("jump") as policy:
        for floor in ("plane", "box"):
            with deepmimic.DeepMimicVectorEnv("jump", 2, floor=floor) as envs:
                obs, _ = envs.reset(options={"phase": [0.0, 0.4]})
                heights = []
                for _ in range(60):
                    obs = envs.step(policy.act(obs).action)[0]
                    links = envs.task.actual(np.arange(2)).links
                    heights.append(kinematics.clearances(WALK.character, links).min())
            deepest[floor] = -min(heights)
    assert deepest["box"] < 0.025 < deepest["plane"]


@pytest.mark.parametrize(
    ("skill", "options", "expected"),
    [
        ("walk", {}, ("bullet", "box")),
        ("walk", {"character": "laikago"}, ("bullet", "box")),
        ("walk", {"engine": "mujoco"}, ("mujoco", "box")),
        (WALK, {}, ("mujoco", "box")),
        (WALK, {"floor": "plane"}, ("bullet", "plane")),
        (WALK, {"interface": "pybullet"}, ("bullet", "plane")),
    ],
)
def test_the_engine_and_the_floor_follow_the_clip_unless_they_are_named(skill, options, expected):
    with opened(skill, **options) as env:
        assert (env.task.engine.config.engine, env.task.engine.config.floor) == expected


def test_each_steps_extras_say_where_in_which_clip_it_began():
    with deepmimic.DeepMimicVectorEnv(["run", "kick"], 2, max_seconds=0.06) as envs:
        envs.reset(options={"phase": [0.5, 0.0], "clip": [1, 0]})
        extras = play(envs, ACTIONS[:2, :2])[4]["extras"]
    start = deepmimic.load_skill("kick").clip.duration / 2
    assert extras["clip"].tolist() == [[1, 0]] * 2
    np.testing.assert_allclose(extras["time"], [[start, 0], [start + 1 / 30, 1 / 30]])


def test_a_library_samples_any_mix_of_clips_as_each_does_alone():
    turning = deepmimic.load_skill(clip_path("walk").parent / "walker" / "turn_left1.txt").clip
    held = WALK.replace(
        times=np.zeros(1), root_positions=WALK.root_positions[:1], rotations=WALK.rotations[:1]
    )
    clips = [WALK, held, turning, deepmimic.load_skill("kick").clip]
    library = MotionLibrary([Motion(clip, weight=w) for clip, w in zip(clips, (1, 0.5, 2, 0.5))])
    rng = np.random.RandomState(0)
    at = Moments(rng.randint(4, size=50), rng.uniform(-1, 5, (3, 50)))
    together = library.sample(at)
    for column, index in enumerate(at.clips):
        alone = clips[index].sample(at.times[:, column])
        for part, expected in zip(together, alone):
            np.testing.assert_allclose(part[:, column], expected, atol=1e-12)
    assert np.bincount([library.draw(u) for u in np.arange(80) / 80]).tolist() == [20, 10, 40, 10]


@pytest.mark.parametrize("sync", [False, True])
def test_a_new_cycle_turns_the_reference_only_when_asked(sync):
    with opened("walk", sync_char_root_rot=sync, fall_contact_bodies=()) as env:
        env.reset(options={"phase": 0.6})
        twist = np.zeros(28)
        twist[[1, 7, 18]] = 0.5  # the chest and the hips, about y
        while env.step(twist)[4]["phase"] > 0.5:
            pass
        actual, reference = env.poses()
    difference = quat.multiply(actual.rotations[0], quat.conjugate(reference.rotations[0]))
    assert abs(difference[1]) < 1e-9 if sync else abs(difference[1]) > 0.02
    assert np.abs(actual.root_position - reference.root_position)[[0, 2]].max() < 1e-9


def test_the_reference_of_a_turning_loop_carries_on():
    turning = deepmimic.load_skill(clip_path("walk").parent / "walker" / "turn_left1.txt").clip
    with opened(turning, fall_contact_bodies=()) as env:
        env.reset(options={"phase": 0.9})
        headings = [heading(env.poses()[1])]
        for _ in range(8):
            phase = env.step(STILL)[4]["phase"]
            headings.append(heading(env.poses()[1]))
    assert phase < 0.5
    assert np.abs(np.diff(headings)).max() < 0.15 < abs(turning.turn) / 4


def test_a_steered_reference_turns_on_the_spot_and_stops_at_its_heading():
    with opened(HIGH_UP) as env:
        env.reset(options={"phase": 0.0})
        env.steer(-40)
        references = []
        for _ in range(30):
            env.step(STILL)
            references.append(env.poses()[1])
    plain = HIGH_UP.sample(np.arange(1, 31) / 30)
    turned = np.array([heading(pose) for pose in references]) - quat.heading(plain.rotations[:, 0])
    expected = -np.minimum(1.1 * np.arange(1, 31) / 30, np.radians(40))
    np.testing.assert_allclose(turned, expected, atol=1e-9)
    strides = np.diff([pose.root_position for pose in references], axis=0)
    np.testing.assert_allclose(
        np.linalg.norm(strides, axis=1),
        np.linalg.norm(np.diff(plain.root_position, axis=0), axis=1),
    )


def test_a_shove_lasts_a_fifth_of_a_second_and_survives_a_restore():
    with opened(HIGH_UP) as env, opened(HIGH_UP) as restored:
        env.reset(seed=0)
        env.shove([0, 0, 90])
        env.step(STILL)
        restored.set_state(env.get_state())
        pushes = []
        for _ in range(8):
            assert nest.equal(env.step(STILL), restored.step(STILL))
            pushes.append(restored.current_push()[2])
        with pytest.raises(th.ConfigError, match="force"):
            env.shove([1, np.nan, 0])
    assert pushes == [90] * 5 + [0] * 3


def test_random_pushes_come_once_in_two_seconds_and_within_their_limit():
    with opened(HIGH_UP, random_push=200.0) as env:
        env.reset(seed=0)
        sizes = []
        for _ in range(180):
            env.step(STILL)
            sizes.append(np.linalg.norm(env.current_push()))
    assert np.count_nonzero(np.reshape(sizes, (3, 60)), axis=1).tolist() == [6, 6, 6]
    assert (len(set(sizes)), max(sizes) <= 200) == (4, True)


@pytest.mark.parametrize("interface", ["native", "lookahead"])
def test_each_of_several_clips_is_played_as_it_is_alone(interface):
    names = ["run", "kick", "crawl"]
    with deepmimic.DeepMimicVectorEnv(names, 3, interface=interface, autoreset=False) as envs:
        envs.reset(options={"phase": 0.3, "clip": [0, 1, 2]})
        obs, reward, terminated, *_ = play(envs, ACTIONS[:5])
    for index, name in enumerate(names):
        with opened(name, interface) as env:
            env.reset(options={"phase": 0.3})
            alone = play(env, ACTIONS[:5, index])
        np.testing.assert_allclose(obs[:, index], alone[0], atol=1e-6)
        assert nest.equal((reward[:, index], terminated[:, index]), alone[1:3])


@pytest.mark.parametrize(("loop", "share"), [(False, 0.3), (True, 0.0)])
def test_some_episodes_start_at_the_first_frame_of_a_clip_that_ends(loop, share):
    motions = deepmimic.Rules().motions(load_skills(WALK.replace(loop=loop)))
    everyone = np.arange(1000)
    starts = Starts(motions, deepmimic.Rules(first_frame_chance=0.3), len(everyone))
    drawn = starts.draw(everyone, Moments(0 * everyone, 0.0 * everyone))
    assert np.mean(drawn.times == 0) == pytest.approx(share, abs=0.04)


@pytest.mark.filterwarnings("ignore::tfharness.errors.HarnessWarning")  # the run's feet sink
def test_a_folder_or_a_list_names_several_clips(tmp_path):
    (tmp_path / "data" / "motions").mkdir(parents=True)
    (tmp_path / "data" / "datasets").mkdir()
    for name in ("b.TXT", "a.txt"):
        (tmp_path / "data" / "motions" / name).write_bytes(clip_path("run").read_bytes())
    (tmp_path / "data" / "motions" / "notes.md").write_text("no clip")
    listing = tmp_path / "data" / "datasets" / "list.txt"
    entries = [{"Weight": 3, "File": "data\\motions\\b.TXT"}, {"file": "../motions/a.txt"}]
    listing.write_text(
        "# a long comment\n" * 50 + json.dumps({"Motions": entries}), encoding="utf-8-sig"
    )
    assert [skill.name for skill in load_skills(tmp_path / "data" / "motions")] == ["a", "b"]
    listed = [(skill.name, skill.weight) for skill in load_skills([listing, "walk"])]
    assert listed == [("b", 3), ("a", 1), ("walk", 1)]
    for motions, message in [([{"File": "c.txt"}], "c.txt"), ([3], "entry 1"), ([], "0 clips")]:
        listing.write_text(json.dumps({"Motions": motions}))
        with pytest.raises(th.FileError, match=message):
            load_skills(listing)


@pytest.mark.skipif(not gyms.vector_metadata(True), reason="needs gymnasium 1.1")
@pytest.mark.parametrize("autoreset", [True, "next_step"])
def test_gymnasiums_vector_wrappers_count_the_same_episodes(autoreset):
    wrappers = gyms.library().wrappers.vector
    envs = deepmimic.DeepMimicVectorEnv("walk", 2, autoreset=autoreset, max_seconds=0.1)
    if autoreset == "next_step":
        envs = wrappers.NormalizeObservation(envs)
    recorded = wrappers.RecordEpisodeStatistics(wrappers.ClipAction(envs))
    envs = wrappers.DictInfoToList(wrappers.NormalizeReward(recorded))
    envs.reset(seed=0)
    for _ in range(8):
        envs.step(np.zeros((2, 28), np.float32))
    envs.close()
    assert list(recorded.length_queue) == [3] * 4
    assert all(2.4 < total < 3 for total in recorded.return_queue)
