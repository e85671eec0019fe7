"""`deepmimic list`, `run`, `eval` and `motion`."""

import os
import shutil
import subprocess
import sys

import imageio_ffmpeg
import numpy as np
import psutil
import pytest
from PIL import Image, ImageSequence

import deepmimic
from deepmimic.legacy.checkpoint import shipped_prefix
from deepmimic.sim.task import Task
from deepmimic.skills.catalogue import CATALOGUE, clip_path, policy_path
from tests.motion.rigs import joint_positions, rig_text
from tests.support import CHILD_ENV, has_ended, python, start_python, wait_until
from tfharness import checkpoint
from tfharness.graph.compat import v1


@pytest.mark.smoke
def test_pybullets_own_command_plays_the_backflip_with_no_noise():
    result = python(
        "-m", "deepmimic", "--arg_file", "run_humanoid3d_backflip_args.txt", "--seconds", 4
    )
    assert result.out.startswith("backflip: score 0.") and result.out.endswith(
        "survived 1 of 1, flips 2.0\n"
    )
    assert result.err == "There is no display, so playing 4 s unseen. To watch, add --video FILE.\n"


@pytest.mark.parametrize("name", ["backflip", "jump", "spinkick", "walk", "walk_COMenabled"])
def test_pybullets_checkpoints_compute_what_their_weights_say(name, tmp_path):
    reader, obs = (
        v1.train.NewCheckpointReader(str(shipped_prefix(name))),
        np.random.RandomState(0).randn(3, 197),
    )

    def saved(key):
        return reader.get_tensor(f"agent/{key}").astype(float)

    hidden, obs = obs, obs * saved("resource/s_norm/std") + saved("resource/s_norm/mean")
    for layer in ("0/dense", "1/dense", "dense"):
        output = hidden @ saved(f"main/actor/{layer}/kernel") + saved(f"main/actor/{layer}/bias")
        hidden = np.maximum(output, 0)
    for file in shipped_prefix(name).parent.glob(f"{shipped_prefix(name).name}.*"):
        shutil.copy(file, tmp_path / file.name.replace(name, "[1]"))
    with deepmimic.load_policy(tmp_path / "humanoid3d_[1].ckpt") as policy:
        expected = output * saved("resource/a_norm/std") + saved("resource/a_norm/mean")
        np.testing.assert_allclose(policy.act(obs).action, expected, atol=2e-3)


@pytest.mark.long
def test_eval_gives_the_same_with_any_workers(command):
    words = "deepmimic", "eval", "walk", "--policy", "pybullet", "--episodes", 2, "--json"
    result = command(*words, "--workers", 0).json
    assert result == command(*words, "--workers", 2).json
    assert (result["episodes"], result["flips"], result["mean_reward"] > 0.83) == (2, 0, True)
    assert command(*words, "--workers", 0, "--push", 3000).json["survived"] == 0


@pytest.mark.parametrize("skill", CATALOGUE)
def test_each_shipped_policy_plays_as_well_as_its_record_says(skill):
    # A record is of 20 s, and the backflip earns less until it has settled from its start.
    seconds = 12 if skill == "backflip" else 4
    with deepmimic.load_policy(skill) as policy:
        record = policy.metadata["evaluation"]
        score = deepmimic.evaluate(skill, policy, 4, phase_offset=0.37, max_seconds=seconds)
    assert score.survived >= (4 if record["survived"] == record["episodes"] else 3)
    margin = 0.025 if score.survived == 4 else 0.07  # the steps before a fall earn little
    assert score.mean_reward > record["mean_reward"] - margin
    assert policy_path(skill).stat().st_size < 1_200_000


def test_the_list_has_a_policy_and_its_recorded_score_for_every_skill(command):
    listed = command("deepmimic", "list", "--json").json["skills"]
    records = [checkpoint.read(policy_path(skill))["policy"]["metadata"] for skill in CATALOGUE]
    assert [entry["score"] for entry in listed] == [row["evaluation"]["score"] for row in records]
    assert all("ours" in entry["policies"] for entry in listed)


def test_a_clip_with_no_policy_says_how_to_train_one(command):
    deepmimic.write_motion(deepmimic.load_skill("walk", "laikago").clip, "mine.txt")
    command("deepmimic", "run", "mine.txt", "--character", "laikago").refused(
        "deepmimic train CLIP"
    )


def test_steer_turns_about_within_four_seconds():
    with deepmimic.load_policy("steer") as policy, deepmimic.DeepMimicEnv("steer") as env:
        obs, _ = env.reset(options={"phase": 0.3})
        env.steer(170)
        places = []
        for _ in range(158):  # four seconds, and then one cycle
            obs, _, fell, _, info = env.step(policy.act(obs).action)
            assert not fell
            places.append(info["root_x"] - 1j * info["root_z"])
    assert np.angle(places[-1] - places[-39], deg=True) % 360 == pytest.approx(170, abs=15)


@pytest.mark.parametrize(
    ("name", "flags", "size"),
    [
        ("-a b.mp4", "", (960, 540)),
        ("a.GIF", "--size 201x150 --camera front --no-reference", (201, 150)),
    ],
)
def test_a_video_shows_an_upright_character(command, name, flags, size):
    result = command(
        "deepmimic", "run", "walk", f"--video={name}", "--seconds", 0.1, *flags.split()
    )
    assert (result.status, result.err) == (0, "")  # no progress bar in a log
    reader = imageio_ffmpeg.read_frames(os.path.abspath(name))
    width, height = next(reader)["size"]
    frames = [
        np.frombuffer(frame, np.uint8).reshape(height, width, 3).astype(int) for frame in reader
    ]
    assert (width, height) == size and len(frames) >= 3
    rows, columns = np.nonzero(frames[-1][..., 0] > frames[-1][..., 2] + 80)  # orange
    assert np.ptp(rows) > max(height / 3, 1.5 * np.ptp(columns))


def test_a_push_is_felt_and_drawn(command):
    words = "run kick --size 96x54 --seconds 1 --push 3000 --video a.gif --json"
    result = command("deepmimic", *words.split()).json
    with Image.open("a.gif") as gif:
        frames = [np.asarray(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(gif)]
    red = [(frame[..., 0] > frame[..., 1] + 125).any() for frame in frames]
    assert red.index(True) == 23 and result["mean_reward"] < 0.85  # halfway through the clip


def test_each_heading_gets_its_share_of_the_time(command, monkeypatch):
    asked = []
    monkeypatch.setattr(Task, "steer", lambda task, indices, to: asked.append(np.degrees(to)))
    command("deepmimic", "run", "walk", "--headings", "-45,0,90", "--seconds", 0.3, "--headless")
    assert asked == [-45] * 3 + [0] * 3 + [90] * 3


def test_the_shortest_video_has_one_frame(command):
    command("deepmimic", "run", "walk", "--video", "a.mp4", "--seconds", 1e-9, "--size", "64x64")
    assert imageio_ffmpeg.count_frames_and_secs("a.mp4")[0] == 1


def test_sigterm_leaves_no_part_of_a_video(tmp_path):
    words = "-m", "deepmimic", "motion", "preview", "walk", "--seconds", 3000, "--out", "a.mp4"
    with start_python(*words, "--size", "64x64", cwd=tmp_path) as child:
        wait_until(lambda: any(path.stat().st_size for path in tmp_path.iterdir()))
        (ffmpeg,) = psutil.Process(child.pid).children()
        child.terminate()
        assert child.wait() == 143
    wait_until(lambda: has_ended(ffmpeg.pid))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "words",
    [
        "run mine.txt --policy walk --save-motion mine.txt",
        "run mine.txt --policy walk --save-motion link.txt",
        "run walk --save-motion rig.bvh --skeleton rig.bvh",
        "run walk --save-motion notes.txt",
        "run --policy policy.mp4 --video policy.mp4",
        "motion convert mine.txt ./mine.txt",
        "motion convert walk rig.bvh --skeleton rig.bvh",
        "motion convert rig.bvh map.json --map map.json",
        "motion convert walk map.json",
        "motion join walk mine.txt:2 --out mine.txt",
        "motion preview clip.png",
        "motion convert walk notes.txt --overwrite",
    ],
)
def test_no_input_and_no_file_of_another_kind_is_overwritten(command, tmp_path, words):
    for name in ("mine.txt", "clip.png"):
        shutil.copy(clip_path("walk"), name)
    os.symlink("mine.txt", "link.txt")
    shutil.copy(policy_path("walk"), "policy.mp4")
    for name, text in (("rig.bvh", rig_text("cmu")), ("notes.txt", "Notes"), ("map.json", "{}")):
        (tmp_path / name).write_text(text)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    command("deepmimic", *words.split()).refused("Won't write over")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "words",
    ["run walk --seconds 0.1 --save-motion", "motion convert kick", "motion join walk kick --out"],
)
def test_a_users_capture_is_replaced_only_when_asked(command, tmp_path, words):
    (tmp_path / "mine.bvh").write_text(rig_text("cmu"))
    command("deepmimic", *words.split(), "mine.bvh").refused("--overwrite")
    assert (tmp_path / "mine.bvh").read_text() == rig_text("cmu")
    assert command("deepmimic", *words.split(), "mine.bvh", "--overwrite").status == 0
    assert (tmp_path / "mine.bvh").read_text() != rig_text("cmu")


def test_a_preview_replaces_only_its_own_picture_unless_that_is_named(command):
    words = "deepmimic", "motion", "preview", "walk", "--size", "16x16"
    assert [command(*words).status for _ in range(2)] == [0, 0]
    Image.new("RGB", (3, 3)).save("walk.png")
    command(*words).refused("walk.png")
    assert command(*words, "--out", "walk.png").status == 0


def test_a_name_that_is_a_skill_and_a_path_is_refused_naming_both(command, tmp_path):
    for folder, source, name in (("run", clip_path, "a.txt"), ("kick", policy_path, "best.tfh")):
        (tmp_path / folder).mkdir()
        shutil.copy(source("walk"), tmp_path / folder / name)
    command("deepmimic", "train", "run", "--out", "a").refused("./run", "stock:run")
    command("deepmimic", "eval", "kick").refused("./kick", "stock:kick")
    briefly = "--seconds", 0.1, "--json"
    played = [command("deepmimic", "run", name, *briefly).json for name in ("./kick", "stock:kick")]
    assert [result["skill"] for result in played] == ["walk", "kick"]


def test_a_pybullet_checkpoint_that_does_not_name_its_skill_asks_for_it(command):
    for file in shipped_prefix("walk").parent.glob("humanoid3d_walk.ckpt.*"):
        shutil.copy(file, file.name.replace("humanoid3d_walk", "agent0_model"))
    command("deepmimic", "eval", "agent0_model.ckpt").refused("Name the skill")


def test_the_simulated_motion_is_saved_in_either_format(command, tmp_path):
    for name in ("a.txt", "a.bvh"):
        command("deepmimic", "run", "walk", "--seconds", 1, "--save-motion", name)
    clip = deepmimic.read_motion("a.txt")
    assert (len(clip), clip.duration) == (31, pytest.approx(1))
    with deepmimic.load_policy("walk") as policy:
        with deepmimic.make_env(policy) as env:
            obs, _ = env.reset(options={"phase": 0.0})
            for frame in range(1, 31):
                obs = env.step(policy.act(obs).action)[0]
                position = env.poses()[0].root_position
                np.testing.assert_allclose(clip.root_positions[frame], position, atol=1e-5)
    assert clip.root_positions[-1, 0] == pytest.approx(1.0, abs=0.1)
    np.testing.assert_allclose(
        joint_positions(tmp_path / "a.bvh")["root"] / 100, clip.root_positions, atol=1e-4
    )


def test_convert_info_and_preview(command, tmp_path):
    (tmp_path / "a.bvh").write_text(rig_text("cmu", calibration=True))
    done = command(
        "deepmimic",
        "motion",
        "convert",
        "a.bvh",
        "b.txt",
        "--start",
        0.2,
        "--end",
        1.2,
        "--fps",
        20,
        "--mirror",
        "--loop",
        "whole",
        "--json",
    ).json
    assert done["error_degrees"] < 0.1 and "calibration" in done["warnings"][0]
    info = command("deepmimic", "motion", "info", "b.txt", "--json").json
    assert (info["frames"], info["loop"], info["warnings"]) == (21, True, [])
    assert info["duration"] == pytest.approx(1)
    command("deepmimic", "motion", "preview", "a.bvh")
    with Image.open("a.png") as sheet:
        assert sheet.size == (1200, 480)


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ("run wlak", "Did you mean walk"),
        ("run run --policy pybullet", "pybullet ships no policy"),
        ("run walk --video a.avi", ".mp4 or .gif"),
        ("run walk --seconds inf", "--seconds"),
        ("run walk --gui", "needs a display"),
        ("eval walk --episodes 0", "--episodes"),
        ("eval walk --policy nope", "nope"),
        ("train walk --out a --set min_reward=2", "min_reward"),
        ("motion convert walk a.txt --start 9", "Nothing lies between"),
        ("motion convert walk a.txt --fps 0", "fps"),
        ("motion convert walk a.fbx", ".bvh"),
        ("run walk --video a.mp4 --size 641x480", "must be even"),
        ("run walk --video a.gif --size 99999x99", "the width"),
        ("run walk --size big", "1280x720"),
        ("run walk --headings 0,left", "list of degrees"),
        ("run walk --push nan", "push"),
        ("run walk --skeleton a.bvh", "--save-motion"),
        ("run walk --save-motion a.glb --skeleton a.bvh", "must be named .bvh"),
        ("motion join walk:0 kick --out a.txt", "whole number"),
        ("motion join walk kcik --out a.txt", "Did you mean kick"),
        ("motion info .", "Can't read"),
        ("motion info nowhere/walk --character laikago", "is no file"),
        ("run walk --policy pybullet --engine mujoco", "need the engine bullet"),
        ("motion", "COMMAND"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(command, tmp_path, words, phrase):
    command("deepmimic", *words.split()).refused(phrase)
    assert not list(tmp_path.iterdir())


KEYS = """
import os, subprocess, sys, threading, time
import numpy as np
import deepmimic, tfharness as th
from deepmimic.cli import main, run
from deepmimic.sim.pushes import Pushes
from deepmimic.sim.task import Task
from deepmimic.viewing.window import Window

class Limp(th.Policy):
    def act(self, obs, state=None, *, rng=None):
        return th.Step(np.zeros((1, 28)))

def spy(window, poses, push, seconds, show=Window.show):
    still_open = show(window, poses, push, seconds)
    windows[:] = [window]
    distances.append(window._camera.distance)
    return still_open

def do(*words, until):
    subprocess.run(["xdotool", "mousemove", "100", "300", *words], check=True)
    while not until():
        time.sleep(0.05)
    time.sleep(0.5)

windows, distances, shoves, headings = [], [], [], []
Window.show, run.skill_and_policy = spy, lambda args: (deepmimic.load_skill("walk"), Limp())
Pushes.shove = lambda pushes, index, force: shoves.append(force)
Task.steer = lambda task, indices, radians: headings.append(radians)
words = ["run", "--gui", "--engine", "mujoco", "--push", "50"]
threading.Thread(target=main, args=(words,), daemon=True).start()
do("key", "x", until=lambda: len(distances) > 1)
do("key", "space", until=lambda: windows[0].paused)
before = len(distances)
do("key", "i", until=lambda: len(distances) > before)
steps = len(distances) - before
do("key", "space", until=lambda: len(distances) > before + 3)
do("click", "1", until=lambda: shoves)  # behind the walker
do("keydown", "Left", until=lambda: headings)
print(steps, min(distances) > 1, 40 < shoves[0][0] <= 50, headings[-1] > 0, file=sys.stderr)
os._exit(0)
"""


@pytest.mark.skipif(
    not (shutil.which("xvfb-run") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)
def test_in_the_window_keys_pause_step_and_steer_and_a_click_shoves():
    words = [
        "xvfb-run",
        "-a",
        "-s",
        "-screen 0 1024x768x24 -nolisten tcp",
        "timeout",
        "200",
        sys.executable,
        "-c",
        KEYS,
    ]
    result = subprocess.run(words, env=CHILD_ENV, capture_output=True, text=True)
    assert (result.returncode, result.stderr.splitlines()[-1:]) == (0, ["1 True True True"]), (
        result.stderr
    )
