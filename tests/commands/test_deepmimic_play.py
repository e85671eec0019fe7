"""`deepmimic list`, `run`, `eval` and `motion`."""

import os
import shutil
import subprocess
import sys

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image

import deepmimic
from deepmimic.legacy.checkpoint import shipped_prefix
from deepmimic.skills.catalogue import CATALOGUE, policy_path
from tests.motion.rigs import joint_positions, rig_text
from tests.support import CHILD_ENV, python
from tfharness.graph.compat import v1

SHIPPED = [skill for skill in CATALOGUE if policy_path(skill).exists()]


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


def test_eval_gives_the_same_with_any_workers(command):
    words = "deepmimic", "eval", "walk", "--policy", "pybullet", "--episodes", 2, "--json"
    result = command(*words, "--workers", 0).json
    assert result == command(*words, "--workers", 2).json
    assert (result["episodes"], result["flips"], result["mean_reward"] > 0.83) == (2, 0, True)
    assert command(*words, "--workers", 0, "--push", 3000).json["survived"] == 0


@pytest.mark.parametrize("skill", SHIPPED)
def test_each_shipped_policy_plays_as_well_as_its_record_says(command, skill):
    with deepmimic.load_policy(skill) as policy:
        record = policy.metadata["evaluation"]
        score = deepmimic.evaluate(skill, policy, 6, phase_offset=0.37, max_seconds=6)
    assert score.survived >= (6 if record["survived"] == record["episodes"] else 5)
    assert score.mean_reward > record["mean_reward"] - 0.015
    assert policy_path(skill).stat().st_size < 1_200_000
    listed = {
        entry["name"]: entry for entry in command("deepmimic", "list", "--json").json["skills"]
    }
    assert (listed[skill]["score"], listed["roll"]["policies"]) == (record["score"], [])


@pytest.mark.parametrize("name", ["-a b.mp4", "a.GIF"])
def test_a_video_shows_an_upright_character(command, name):
    assert command("deepmimic", "run", "walk", f"--video={name}", "--seconds", 0.2).status == 0
    reader = imageio_ffmpeg.read_frames(os.path.abspath(name))
    width, height = next(reader)["size"]
    frames = [
        np.frombuffer(frame, np.uint8).reshape(height, width, 3).astype(int) for frame in reader
    ]
    assert len(frames) >= 6
    rows, columns = np.nonzero(frames[-1][..., 0] > frames[-1][..., 2] + 80)  # orange
    assert np.ptp(rows) > max(height / 3, 1.5 * np.ptp(columns))


def test_the_simulated_motion_is_saved_in_either_format(command, tmp_path):
    for name in ("a.txt", "a.bvh"):
        command("deepmimic", "run", "walk", "--seconds", 1, "--save-motion", name)
    clip = deepmimic.read_motion("a.txt")
    assert (len(clip), clip.duration) == (31, pytest.approx(1))
    reference = deepmimic.load_skill("walk").clip.sample(clip.times)
    assert (np.abs(clip.root_positions - reference.root_position) < (0.1, 0.04, 0.2)).all()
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
        ("run roll", "deepmimic train roll"),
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
        ("motion info .", "Can't read"),
        ("motion", "COMMAND"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(command, tmp_path, words, phrase):
    command("deepmimic", *words.split()).refused(phrase)
    assert not list(tmp_path.iterdir())


KEYS = """
import subprocess, sys, threading, time
import numpy as np
import deepmimic
from deepmimic.character.kinematics import Pose
from deepmimic.viewing.window import Window
from deepmimic.viewing.window import has_display
assert has_display()
clip = deepmimic.load_skill("walk").clip
window, shown = Window(clip, 1 / 30), [0]
pose = Pose(*(part[0] for part in clip.sample(np.zeros(1))))
def show():
    while window.show(pose, pose):
        shown[0] += 1
def press(key, until):
    subprocess.run(["xdotool", "mousemove", "300", "300", "key", key], check=True)
    while not until():
        time.sleep(0.05)
    time.sleep(0.5)
threading.Thread(target=show, daemon=True).start()
press("x", lambda: shown[0] > 1)
press("space", lambda: window.paused)
before = shown[0]
press("i", lambda: shown[0] > before)
print(shown[0] - before, file=sys.stderr)
press("space", lambda: shown[0] > before + 3)
import os; os._exit(0)
"""


@pytest.mark.skipif(
    not (shutil.which("xvfb-run") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)
def test_in_the_window_space_pauses_and_i_takes_one_step():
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
    assert (result.returncode, result.stderr.split()[-1:]) == (0, ["1"]), result.stderr
