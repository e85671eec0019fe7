"""Finding and loading the policy for a skill: ours, pybullet's or a user's."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, Mapping

import tfharness as th
from deepmimic.character.humanoid import humanoid
from deepmimic.character.loading import CharacterSource
from deepmimic.character.model import Character
from deepmimic.legacy import checkpoint as legacy
from deepmimic.sim.interfaces import INTERFACES
from deepmimic.skills.catalogue import (
    CATALOGUE,
    Skill,
    SkillSource,
    find_clip,
    load_skill,
    policy_path,
)
from deepmimic.skills.record import SkillRecord
from tfharness.errors import CheckpointError, ConfigError, warn
from tfharness.system.files import PathLike

if TYPE_CHECKING:
    from tfharness.toolkit import NeuralPolicy

#: In place of a path, this word means the policy that pybullet ships for a skill.
PYBULLET = "pybullet"


def load_policy(
    skill: SkillSource, policy: PathLike | None = None, *, character: CharacterSource = None
) -> NeuralPolicy:
    """Load the policy that ships for a skill, or another one.

    Args:
        skill: A skill's name, a clip or its path, or a `Skill`. If `policy` is left out, this may
            also be a checkpoint or a run folder.
        policy: A checkpoint of ours, a run folder, a pybullet `.ckpt` prefix, or "pybullet" for
            the policy that pybullet ships.
        character: Whose clip it is, as for `load_character`. By default the humanoid's.

    Returns:
        The policy. Close it when you are done, or use it in a `with` block.

    Raises:
        ConfigError: The skill is unknown, or no policy ships for it.
        CheckpointError: The file is damaged, or wasn't trained on this task.
    """
    if policy is None and isinstance(skill, (str, os.PathLike)) and is_policy(skill):
        return open_policy(skill)
    if policy is not None and policy != PYBULLET and isinstance(skill, (str, os.PathLike)):
        find_clip(skill)  # it must exist, but only the policy may know whose clip it is
        return open_policy(named_policy(policy))
    return open_policy(find_policy(load_skill(skill, character), policy))


def is_policy(path: object) -> bool:
    """Whether `path` names a checkpoint or a run folder, and not a skill or a clip."""
    if not isinstance(path, (str, os.PathLike)) or _is_stock_name(path):
        return False
    return (
        os.path.isdir(path) or Path(path).suffix == ".tfh" or legacy.find_prefix(path) is not None
    )


def find_policy(skill: Skill, policy: PathLike | None) -> Path:
    """The file that `load_policy(skill, policy)` opens."""
    if policy is not None and policy != PYBULLET:
        return named_policy(policy)
    # A robot's shipped policy is named after pybullet's clip, as in laikago_walk.
    may_ship = skill.stock or skill.name.startswith(f"{skill.clip.character.name}_")
    if policy is None and may_ship and policy_path(skill.name).exists():
        return policy_path(skill.name)
    pybullets = legacy.shipped_prefix(skill.name) if skill.stock else None
    if pybullets is None:
        problem = "No policy ships" if policy is None else "pybullet ships no policy"
        raise ConfigError(
            f"{problem} for {skill.name}. Train one with `deepmimic train "
            f"{skill.name if skill.stock else 'CLIP'} --out DIR`, and then pass --policy DIR."
        )
    return pybullets


def named_policy(policy: PathLike) -> Path:
    """The path itself, or the shipped policy's if it is a stock skill's name."""
    if _is_stock_name(policy) and not os.path.exists(policy):
        return policy_path(str(policy).lower())
    return Path(policy)


def open_policy(path: PathLike) -> NeuralPolicy:
    """Load a checkpoint of ours or of pybullet's, and check that this release can play it."""
    prefix = legacy.find_prefix(path)
    if prefix is not None:
        return legacy.load_pybullet_policy(prefix)
    policy = th.load_policy(path)
    try:
        playable_record(policy.metadata, path)
    except CheckpointError:
        policy.close()
        raise
    return policy


def playable_record(metadata: Mapping[str, Any], path: PathLike) -> SkillRecord:
    """The record in a checkpoint's metadata, unless it needs an interface that we lack."""
    record = SkillRecord.read(metadata, path)
    if record.interface not in INTERFACES or record.version != INTERFACES[record.interface].version:
        raise CheckpointError(
            f"{path} uses version {record.version} of the {record.interface!r} interface, which "
            "this release lacks. Upgrade."
        )
    return record


def skill_in_name(path: PathLike) -> Skill | None:
    """The stock skill in a checkpoint's name, if that is of the form pybullet gives its own."""
    match = re.match(rf"humanoid3d_({'|'.join(CATALOGUE)})[._]", Path(path).name)
    return load_skill(match.group(1)) if match else None


def check_character(character: Character, policy: NeuralPolicy) -> None:
    """Refuse a policy for other joints, and warn of one for another body with the same joints."""
    skill = SkillRecord.read(policy.metadata).skill
    trained = humanoid() if skill is None else skill.clip.character
    if (trained.joint_types, len(trained.ends)) != (character.joint_types, len(character.ends)):
        raise ConfigError(
            f"This policy was trained for the {trained.name}, whose joints or ends aren't the "
            f"{character.name}'s. Leave out --character, or train one."
        )
    if trained != character:
        warn(f"The {character.name} differs from the body that this policy was trained for.")


def warn_if_other_clip(skill: Skill, policy: NeuralPolicy) -> None:
    """Warn if the policy was trained on a clip that isn't the skill's."""
    record = SkillRecord.read(policy.metadata)
    if record.skill is None:
        return
    if not any(trained.clip.resembles(skill.clip) for trained in record.trained_skills()):
        warn(
            f"This policy was trained on another clip ({record.skill.name}), so it may do badly "
            f"on {skill.name}."
        )


def _is_stock_name(text: object) -> bool:
    return str(text).lower() in CATALOGUE
