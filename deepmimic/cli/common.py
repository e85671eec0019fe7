"""The arguments that several commands share: a skill, and a policy for it."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from tfharness.toolkit import load_tensorflow

if TYPE_CHECKING:
    from deepmimic.skills.catalogue import Skill
    from tfharness.toolkit import NeuralPolicy

DEFAULT_SKILL = "backflip"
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


def skill_and_policy(args: argparse.Namespace) -> tuple[Skill, NeuralPolicy]:
    """Load both. With no skill named, it is the one that the policy carries."""
    from deepmimic import policies
    from deepmimic.skills.catalogue import load_skill
    from deepmimic.skills.record import SkillRecord

    named = args.skill
    source = args.policy
    if source is None and policies.is_policy(named):
        source = named
        named = None
    skill = load_skill(named or DEFAULT_SKILL)
    path = policies.find_policy(skill, source)
    load_tensorflow()
    policy = policies.open_policy(path)
    if named is None:
        carried = SkillRecord.read(policy.metadata).skill
        return carried or policies.skill_in_name(path) or skill, policy
    policies.warn_if_other_clip(skill, policy)
    return skill, policy
