"""pybullet's arg files and agent files."""

import json

import pytest

import tfharness as th
from deepmimic.assets import pybullet_data
from deepmimic.character.humanoid import humanoid
from deepmimic.cli import build_parser
from deepmimic.cli.arg_files import translate
from deepmimic.legacy.agent_file import read_agent_file
from deepmimic.legacy.arg_file import ArgFile
from deepmimic.skills.catalogue import CATALOGUE, load_skill, policy_path
from deepmimic.training.config import resolve
from tests.character import robots
from tests.support import BRIEF_EVALUATION, saved_variants

pytestmark = pytest.mark.filterwarnings("ignore::tfharness.errors.HarnessWarning")
BACKFLIP = "run_humanoid3d_backflip_args.txt"
AGENT = """{"AgentType": "PPO", "ActorNet": "fc_2layers_1024units",
"Discount": "0.9", "BatchSize": 4e3,}
"""


def translated(*words):
    return translate(["--arg_file", *map(str, words)], build_parser())


@pytest.mark.parametrize(
    "name", [BACKFLIP, f"args/{BACKFLIP}", pybullet_data() / "args" / BACKFLIP]
)
def test_found_by_bare_name_prefix_or_path(name):
    args = translated(name, "--seconds", 2)
    assert (args.handler.__name__, args.skill.name, args.seconds) == ("run", "backflip", 2)
    assert args.policy.endswith("humanoid3d_backflip.ckpt")


def test_flags_override_the_file():
    assert translated(BACKFLIP, "--sync_char_root_rot", "true").skill.sync_char_root_rot
    args = translated(
        BACKFLIP,
        "--motion_file",
        "data/motions/humanoid3d_walk.txt",
        "--fall_contact_bodies",
        0,
        2,
        "--policy",
        "p",
    )
    assert (args.skill.name, args.skill.fall_contact_bodies, args.policy) == ("walk", (0, 2), "p")


@pytest.mark.parametrize("skill", [skill for skill in CATALOGUE if skill != "steer"])
def test_every_stock_file_trains_and_runs(skill):
    args = translated(f"train_humanoid3d_{skill}_args.txt")
    assert (args.handler.__name__, args.out, args.settings["hidden_sizes"]) == (
        "train",
        "output",
        (1024, 512),
    )
    assert args.skill.fall_contact_bodies == load_skill(skill).fall_contact_bodies
    config = resolve([args.skill], args.settings).ppo
    assert config.num_envs * config.rollout_steps == pytest.approx(4096, abs=20)
    name = f"run_humanoid3d_{skill}_args.txt"
    if skill in ("backflip", "jump", "spinkick", "walk"):
        assert translated(name).policy.endswith(f"{skill}.ckpt")
    else:
        with pytest.warns(th.HarnessWarning, match=f"using our {skill} policy"):
            assert translated(name).policy == str(policy_path(skill))


def test_training_honours_what_applies_and_says_once_what_does_not(command):
    flags = "--steps", 8, "--workers", 0, "--set", "num_envs=2", "--set", "rollout_steps=4"
    flags += tuple(BRIEF_EVALUATION.split())
    result = command(
        "deepmimic", "--arg_file", "train_humanoid3d_kick_args.txt", "--output_path", "a", *flags
    )
    assert [
        result.err.lower().count(word) for word in ("actorstepsize", "anneal_samples", "discount")
    ] == [1, 1, 0]
    config = command("tfharness", "inspect", "a", "--json").json["config"]
    assert (config["gae_lambda"], config["minibatch_size"], config["rollout_steps"]) == (
        0.95,
        256,
        4,
    )


def test_a_character_and_its_controller_are_read_and_the_stock_ones_are_the_humanoid(tmp_path):
    character, controller = robots.original_humanoid()
    (tmp_path / "humanoid3d_ctrl.txt").write_text(controller)
    (tmp_path / "soft.txt").write_text(controller.replace("1000.0", "700"))
    path = tmp_path / "args.txt"
    path.write_text((pybullet_data() / "args" / "train_humanoid3d_walk_args.txt").read_text())
    own = "--character_files", "humanoid3d.txt", "--char_ctrl_files"

    (tmp_path / "humanoid3d.txt").write_text(character)
    assert translated(path, *own, "humanoid3d_ctrl.txt").skill.clip.character == humanoid()
    assert translated(path, *own, "soft.txt").skill.clip.character.stiffness[1] == 700

    (tmp_path / "humanoid3d.txt").write_text(character.replace('"Mass": 14.0', '"Mass": 20'))
    with pytest.warns(th.HarnessWarning, match="our own settings"):
        args = translated(path, *own, "humanoid3d_ctrl.txt")
    assert args.skill.clip.character.masses.sum() == 51
    assert args.skill.fall_contact_bodies == load_skill("walk").fall_contact_bodies
    assert "hidden_sizes" not in args.settings

    (tmp_path / "humanoid3d_ctrl.txt").unlink()  # as in pybullet's data, which has no such file
    edited = translated(path, *own, "humanoid3d_ctrl.txt").skill.clip.character
    assert (edited.masses.sum(), edited.stiffness[1]) == (51, 1000)


def test_a_checkpoint_that_the_user_names_must_exist():
    with pytest.raises(th.FileError, match="doesn't exist"):
        translated(BACKFLIP, "--model_files", "mine/humanoid3d_backflip.ckpt")


def test_files_as_people_save_them_read_like_clean_ones(tmp_path):
    path = tmp_path / "file.txt"
    for data in saved_variants(
        "--scene imitate # why\n#--scene x\n--timeout -1\n--fall_contact_bodies 0, 1,\n"
    ).values():
        path.write_bytes(data)
        loaded = ArgFile.load(str(path))
        assert (
            loaded.fall_contact_bodies(humanoid()),
            loaded.number("timeout"),
            len(loaded.values),
        ) == (
            (0, 1),
            -1,
            3,
        )
    for data in saved_variants(AGENT).values():
        path.write_bytes(data)
        assert read_agent_file(path, 40) == {
            "hidden_sizes": (1024, 512),
            "activation": "relu",
            "gamma": 0.9,
            "rollout_steps": 100,
        }


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ("--scene strike", ["'strike' isn't supported"]),
        ("--fall_contact_bodies 0 15 27", ["lacks: 15 27"]),
        ("--character_files data/characters/dog3d.txt", ["dog3d.txt", "doesn't exist"]),
        ("--char_ctrl_files dog3d_ctrl.txt", ["dog3d_ctrl.txt", "humanoid3d_ctrl.txt"]),
        ("--motion_file nope.txt", ["nope.txt", "doesn't exist"]),
        ("--motion_file data/motions/laikago_walk.txt", ["frame 0 has 20 numbers", "44"]),
        (
            "--motion_file data/motions/humanoid3d_walk.txt --agent_files agent.txt",
            ["fc_3layers", "Known: fc_2layers"],
        ),
        (
            "--motion_file data/motions/humanoid3d_walk.txt --model_files a.ckpt",
            ["a.ckpt", "doesn't exist"],
        ),
        ("just words", ["isn't an arg file"]),
    ],
)
def test_what_cannot_be_honoured_is_refused(command, tmp_path, text, phrases):
    (tmp_path / "agent.txt").write_text(json.dumps({"ActorNet": "fc_3layers"}))
    (tmp_path / "args.txt").write_text(text)
    command("deepmimic", "--arg_file", "args.txt").refused(*phrases)
