"""The arguments that several commands share: a skill, and a policy for it."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import shlex
from typing import TYPE_CHECKING, Any

from deepmimic.cli.character import ClipOptions, add_character_flags, clip_options, given_clip_flags
from deepmimic.cli.clips import is_routine, joined
from tfharness.toolkit import load_tensorflow

if TYPE_CHECKING:
    from deepmimic.episodes import Score
    from deepmimic.skills.catalogue import Skill, SkillSource
    from tfharness.toolkit import NeuralPolicy

DEFAULT_SKILL = "backflip"
_OWN_BODYS_SKILL = "walk"
#: Each as a force of one newton, forward and to the right.
PUSH_DIRECTIONS = {"forward": (1, 0), "sideways": (0, 1), "backward": (-1, 0), "left": (0, -1)}
POLICY_HELP = "a checkpoint, a run folder, a pybullet .ckpt prefix, or the word tracker or pybullet"


def add_skill_and_policy(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that `skill_and_policy` and `played_rules` read."""
    parser.add_argument(
        "skill",
        nargs="?",
        metavar="SKILL",
        help=f"a skill, a clip or a BVH file (default: the policy's own, or {DEFAULT_SKILL})",
    )
    parser.add_argument(
        "more", nargs="*", metavar="SKILL[:N]", help="more parts of a routine, as in walk:2 kick"
    )
    parser.add_argument("--policy", metavar="P", help=POLICY_HELP)
    add_character_flags(parser)
    add_engine_flag(parser, "the policy's own")
    parser.add_argument(
        "--push",
        type=float,
        default=0.0,
        metavar="NEWTONS",
        help="shove the pelvis for 0.2 s in mid-cycle, and as hard at each click in a window",
    )
    parser.add_argument(
        "--push-direction",
        choices=list(PUSH_DIRECTIONS),
        default="forward",
        help="default: forward",
    )


def add_engine_flag(parser: argparse.ArgumentParser, default: str) -> None:
    """Add --engine. `default` says in words which is used without it."""
    parser.add_argument(
        "--engine", type=str.lower, choices=["bullet", "mujoco"], help=f"default: {default}"
    )


def skill_and_policy(args: argparse.Namespace) -> tuple[Skill, NeuralPolicy]:
    """Load both. A skill or a character that isn't named is the one that the policy carries."""
    from deepmimic import policies
    from deepmimic.engine.base import BULLET
    from deepmimic.skills.catalogue import CATALOGUE, STOCK_PREFIX, TRACKER, find_clip, load_skill

    options = clip_options(args)
    named = args.skill
    source = args.policy
    if routine_parts(args):
        routine = load_skill(joined(routine_parts(args), options))
        named = dataclasses.replace(routine, name="routine")
    if source is None and policies.is_policy(named):
        source = named
        named = None
    if source in (None, policies.PYBULLET):
        default = STOCK_PREFIX + (DEFAULT_SKILL if options.character is None else _OWN_BODYS_SKILL)
        named = load_skill(named or default, **options._asdict())
        # A steered skill's own policy is for Bullet, and falls more often than the tracker.
        is_steered = named.stock and "steer_chance" in CATALOGUE.get(named.name, {})
        if source is None and is_steered and args.engine != BULLET:
            source = TRACKER
        path = policies.find_policy(named, source)
    else:
        if isinstance(named, str):
            find_clip(named, options.character)  # checked before the slow import
        path = policies.named_policy(source)
    load_tensorflow()
    with contextlib.ExitStack() as on_failure:
        policy = on_failure.enter_context(policies.open_policy(path))
        skill = _skill_for(policy, named, options)
        on_failure.pop_all()
    return skill, policy


def routine_parts(args: argparse.Namespace) -> list[str]:
    """The parts to join, or none if the command names a single skill."""
    parts = [args.skill, *args.more] if isinstance(args.skill, str) else []
    return parts if is_routine(parts) else []


def training_advice(args: argparse.Namespace, skill: Skill, score: Score) -> list[str]:
    """If the tracker dropped a user's clip, lines that say how to train for it."""
    from deepmimic.policies import is_policy

    if score.fall_time is None or skill.stock or not isinstance(args.skill, str):
        return []
    if args.policy or is_policy(args.skill):
        return []
    parts = routine_parts(args)
    clip = "routine.txt" if parts else args.skill
    commands = [["motion", "join", *parts, "--out", clip]] if parts else []
    commands.append(["train", clip, "--out", f"runs/{skill.name}"])
    flags = given_clip_flags(args)
    lines = (" ".join(map(shlex.quote, ["deepmimic", *words, *flags])) for words in commands)
    return ["To teach it this clip: " + " && ".join(lines)]


def played_rules(args: argparse.Namespace) -> dict[str, Any]:
    """The options of `Rules` that the flags change, checked before any slow import."""
    from deepmimic.sim.rules import Rules

    forward, right = PUSH_DIRECTIONS[args.push_direction]
    push = Rules(push=(args.push * forward, args.push * right)).push
    return {"push": push, **({"engine": args.engine} if args.engine else {})}


def _skill_for(policy: NeuralPolicy, named: SkillSource | None, options: ClipOptions) -> Skill:
    from deepmimic import policies
    from deepmimic.record import Record
    from deepmimic.skills.catalogue import Skill, load_skill

    record = Record.read(policy.metadata)
    character = named.clip.character if isinstance(named, Skill) else options.character
    character = character or record.character
    policies.check_character(character, record)
    if named is None:
        skill = policies.skills_for(policy, None)[0]
        return dataclasses.replace(skill, clip=skill.clip.replace(character=character))
    skill = load_skill(named, **options._replace(character=character)._asdict())
    policies.warn_if_other_clip(skill, record)
    return skill
