"""`deepmimic --arg_file`: pybullet's command line, turned into one of ours."""

from __future__ import annotations

import argparse
import dataclasses
from typing import Any, Sequence

from deepmimic.assets import installed_data
from deepmimic.character.model import STABLE_PD
from deepmimic.legacy.agent_file import read_agent_file
from deepmimic.legacy.arg_file import KNOWN_KEYS, ArgFile, parse_words
from deepmimic.legacy.checkpoint import skill_in_name
from deepmimic.skills.catalogue import Skill, load_skills, policy_path
from deepmimic.training.config import PPO_ALONE
from tfharness.errors import ConfigError, FileError, warn


def translate(words: Sequence[str], parser: argparse.ArgumentParser) -> argparse.Namespace:
    """The arguments of our command that does what pybullet's command line asks.

    Flags that are keys of an arg file override the file. The others are those of `run` or `train`.
    """
    given, command = parse_words(words)
    if command not in ([], ["run"], ["train"], ["eval"]):
        raise ConfigError(f"--arg_file names the skill itself. Leave out {' '.join(command)!r}.")
    arg_file = ArgFile.load(
        " ".join(given.pop("arg_file")), {k: v for k, v in given.items() if k in KNOWN_KEYS}
    )
    flags = [
        word
        for key, values in _in_order(words)
        if key not in (*KNOWN_KEYS, "arg_file")
        for word in (f"--{key}", *values)
    ]
    character = arg_file.character()
    falls = arg_file.fall_contact_bodies(character)
    motion = arg_file.require("motion_file")
    if (arg_file.text("scene") or "").lower() == "kin_char":
        args = parser.parse_args(["motion", "preview", str(motion), *flags])
        args.character = character
        return args

    changes: dict[str, Any] = {"sync_char_root_rot": arg_file.flag("sync_char_root_rot", False)}
    if falls is not None:
        changes["fall_contact_bodies"] = falls
    skills = [dataclasses.replace(skill, **changes) for skill in load_skills(motion, character)]
    skill = skills[0]
    command = command or ["train" if arg_file.flag("train_agents", True) else "run"]
    if command == ["train"]:
        args = parser.parse_args(
            ["train", f"--out={arg_file.text('output_path') or 'output'}", *flags]
        )
        args.init_from = args.init_from or _model(arg_file, skill, "model_files" in given)
        # The original's agent files are tuned for runs of days. pybullet's motors keep them.
        use_agent = character.motor_kind == STABLE_PD or "agent_files" in given
        args.settings = _training_settings(arg_file, use_agent)
    else:
        args = parser.parse_args([*command, *flags])
        args.policy = args.policy or _model(arg_file, skill, "model_files" in given)
        args.inputs = [arg_file.path, motion, args.policy]  # which no output may replace
    arg_file.report_ignored()
    args.skill = skills if command == ["train"] and len(skills) > 1 else skill
    return args


def _in_order(words: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Every key with its values, repeats included."""
    starts = [index for index, word in enumerate(words) if word.startswith("--")]
    groups = (
        parse_words(words[start:stop])[0] for start, stop in zip(starts, [*starts[1:], len(words)])
    )
    return [item for group in groups for item in group.items()]


def _model(arg_file: ArgFile, skill: Skill, is_users: bool) -> str | None:
    """The checkpoint that the file names, or ours where pybullet's own file names a lost one."""
    named = arg_file.text("model_files")
    if named is None or named.lower() == "none":
        return None
    found = arg_file.find("model_files", ("", ".index"))
    if found is not None:
        return str(found)
    is_pybullets = any(folder in arg_file.path.absolute().parents for folder in installed_data())
    if is_users or not is_pybullets or skill_in_name(named) != skill.name:
        raise FileError(f"{arg_file.path}: --model_files names {named}, which doesn't exist.")
    warn(f"pybullet doesn't ship {named}; using our {skill.name} policy instead.")
    return str(policy_path(skill.name))


def _training_settings(arg_file: ArgFile, use_agent: bool) -> dict[str, Any]:
    settings = {}
    if arg_file.text("agent_files") and not use_agent:
        warn(
            f"{arg_file.path.name}: training with our own settings, which learn far sooner than "
            f"its agent file. To use that, add --agent_files {arg_file.text('agent_files')}."
        )
    elif arg_file.text("agent_files"):
        settings = read_agent_file(arg_file.require("agent_files"), PPO_ALONE.ppo.num_envs)
        settings["rehearsal_steps"] = 0  # the file asks for PPO, on a network too large to rehearse
    limit = arg_file.number("time_end_lim_max")
    return settings if limit is None else {**settings, "max_seconds": limit}
