"""The arguments that several commands share: a skill, and a policy for it."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from deepmimic.cli.character import ClipOptions, add_character_flags, clip_options
from tfharness.toolkit import load_tensorflow

if TYPE_CHECKING:
    from deepmimic.skills.catalogue import Skill, SkillSource
    from tfharness.toolkit import NeuralPolicy

DEFAULT_SKILL = "backflip"
_DEFAULT_ROBOT_SKILL = "walk"
POLICY_HELP = "a checkpoint, a run folder, a pybullet .ckpt prefix, or the word pybullet"


def add_skill_and_policy(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that `skill_and_policy` reads."""
    parser.add_argument(
        "skill",
        nargs="?",
        metavar="SKILL",
        help=f"a skill, a clip or a BVH file (default: the policy's own, or {DEFAULT_SKILL})",
    )
    parser.add_argument("--policy", metavar="P", help=POLICY_HELP)
    add_character_flags(parser)


def skill_and_policy(args: argparse.Namespace) -> tuple[Skill, NeuralPolicy]:
    """Load both. A skill or a character that isn't named is the one that the policy carries."""
    from deepmimic import policies
    from deepmimic.character.humanoid import humanoid
    from deepmimic.skills.catalogue import find_clip, load_skill

    options = clip_options(args)
    named = args.skill
    source = args.policy
    if source is None and policies.is_policy(named):
        source = named
        named = None
    if source in (None, policies.PYBULLET):
        default = DEFAULT_SKILL if options.character in (None, humanoid()) else _DEFAULT_ROBOT_SKILL
        named = load_skill(named or default, **options._asdict())
        path = policies.find_policy(named, source)
    else:
        if isinstance(named, str):
            find_clip(named, options.character)  # checked before the slow import
        path = policies.named_policy(source)
    load_tensorflow()
    with contextlib.ExitStack() as on_failure:
        policy = on_failure.enter_context(policies.open_policy(path))
        skill = _skill_for(policy, path, named, options)
        on_failure.pop_all()
    return skill, policy


def _skill_for(
    policy: NeuralPolicy, path: Path, named: SkillSource | None, options: ClipOptions
) -> Skill:
    from deepmimic import policies
    from deepmimic.skills.catalogue import Skill, load_skill
    from deepmimic.skills.record import SkillRecord

    carried = SkillRecord.read(policy.metadata).skill
    character = named.clip.character if isinstance(named, Skill) else options.character
    if character is not None:
        policies.check_character(character, policy)
    elif carried is not None:
        character = carried.clip.character
    if named is not None:
        skill = load_skill(named, **options._replace(character=character)._asdict())
        policies.warn_if_other_clip(skill, policy)
        return skill
    skill = carried or policies.skill_in_name(path) or load_skill(DEFAULT_SKILL)
    if character is None or character == skill.clip.character:
        return skill
    return dataclasses.replace(skill, clip=skill.clip.replace(character=character), stock=False)
