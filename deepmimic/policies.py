"""Finding and loading a policy, ours or pybullet's or a user's, and the task that it expects."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Sequence

from deepmimic.character.humanoid import humanoid
from deepmimic.character.loading import CharacterSource
from deepmimic.character.model import Character
from deepmimic.legacy import checkpoint as legacy
from deepmimic.migrations import read_checkpoint
from deepmimic.record import Record
from deepmimic.sim.env import DeepMimicEnv
from deepmimic.skills.catalogue import (
    TRACKER,
    Skill,
    SkillSource,
    ambiguous_name,
    find_clip,
    is_run_folder,
    load_skill,
    load_skills,
    policy_path,
    stock_name,
)
from tfharness import Policy, checkpoint
from tfharness.errors import ConfigError, warn
from tfharness.system.files import PathLike

if TYPE_CHECKING:
    from tfharness.toolkit import NeuralPolicy

#: In place of a path, this word means the policy that pybullet ships for a skill.
PYBULLET = "pybullet"


def load_policy(
    skill: SkillSource, policy: PathLike | None = None, *, character: CharacterSource = None
) -> NeuralPolicy:
    """Load the policy that ships for a skill, or another one. Your own clip gets the tracker.

    Args:
        skill: A skill's name, a clip or its path, or a `Skill`. If `policy` is left out, this may
            also be a checkpoint or a run folder.
        policy: A checkpoint of ours, a run folder, a pybullet `.ckpt` prefix, "tracker", or
            "pybullet" for the policy that pybullet ships.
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


def make_env(
    policy: Policy | PathLike,
    skill: SkillSource | Sequence[SkillSource] | None = None,
    **options: Any,
) -> DeepMimicEnv:
    """The environment that a policy was trained in: its character, clip, engine and interface.

    Episodes end as in `evaluate`, and not early as in training.

    Args:
        policy: A policy, or what `load_policy` takes alone.
        skill: Another skill or clip to play in it.
        **options: Arguments of `DeepMimicEnv` to change.

    Raises:
        ConfigError: No skill is given, and the policy names none.
    """
    if isinstance(policy, (str, os.PathLike)):
        with load_policy(policy) as loaded:
            return make_env(loaded, skill, **options)
    skills = skills_for(policy, skill, options.pop("character", None))
    return DeepMimicEnv(skills, **{**rules_for(policy), **options})


def rules_for(policy: Policy) -> dict[str, Any]:
    """The options of `Rules` that a policy was trained with and depends on, such as its engine.

    Args:
        policy: Any policy. One that `train` didn't make depends on none.

    Returns:
        Options for an environment: `DeepMimicVectorEnv(skill, 8, **rules_for(policy))`.
    """
    record = Record.of(policy)
    return {} if record is None else dataclasses.asdict(record.task)


def skills_for(
    policy: Policy,
    source: SkillSource | Sequence[SkillSource] | None,
    character: CharacterSource = None,
) -> list[Skill]:
    """Skills as `load_skills` reads them. By default a policy's own, and for its character."""
    record = Record.of(policy)
    if source is None:
        if record is None or not record.skills:
            raise ConfigError("This policy doesn't say which skill it plays. Name the skill too.")
        source = record.skills
    if character is None and record is not None and _are_names(source):
        character = record.character
    return load_skills(source, character)


def is_policy(path: object) -> bool:
    """Whether `path` names a checkpoint or a run folder, and not a skill or a clip."""
    if not isinstance(path, (str, os.PathLike)):
        return False
    if stock_name(path):
        if is_run_folder(path):
            raise ambiguous_name(os.fspath(path))
        return False
    return (
        os.path.isdir(path) or Path(path).suffix == ".tfh" or legacy.find_prefix(path) is not None
    )


def find_policy(skill: Skill, policy: PathLike | None) -> Path:
    """The file that `load_policy(skill, policy)` opens."""
    if policy is not None and policy != PYBULLET:
        return named_policy(policy)
    if policy is None and skill.stock and policy_path(skill.name).exists():
        return policy_path(skill.name)
    if policy is None and skill.clip.character.has_joints_of(humanoid()):
        return policy_path(TRACKER)
    pybullets = legacy.shipped_prefix(skill.name) if skill.stock else None
    if pybullets is None:
        problem = "No policy ships" if policy is None else "pybullet ships no policy"
        raise ConfigError(
            f"{problem} for {skill.name}. Train one with `deepmimic train "
            f"{skill.name if skill.stock else 'CLIP'} --out DIR`, and then pass --policy DIR."
        )
    return pybullets


def named_policy(policy: PathLike) -> Path:
    """The path itself if it exists, or else the shipped policy that has this name, if any."""
    if os.path.exists(policy):
        return Path(policy)
    name = TRACKER if policy == TRACKER else stock_name(policy)
    return Path(policy) if name is None else policy_path(name)


def open_policy(path: PathLike) -> NeuralPolicy:
    """Load a checkpoint of ours or of pybullet's, and check that this release can play it."""
    from tfharness.toolkit import restore_policy  # which loads TensorFlow

    prefix = legacy.find_prefix(path)
    if prefix is not None:
        return legacy.load_pybullet_policy(prefix)
    path = checkpoint.locate(path, checkpoint.BEST)
    content = read_checkpoint(path)
    Record.read(content.get("policy", {}).get("metadata", {}), path)
    return restore_policy(content, path)


def check_character(character: Character, record: Record) -> None:
    """Refuse a policy for other joints, and warn of one for another body with the same joints."""
    trained = record.character
    if (trained.joint_types, len(trained.ends)) != (character.joint_types, len(character.ends)):
        raise ConfigError(
            f"This policy was trained for the {trained.name}, whose joints or ends aren't the "
            f"{character.name}'s. Leave out --character, or train one."
        )
    if not trained.resembles(character):
        warn(f"The {character.name} differs from the body that this policy was trained for.")


def warn_if_other_clip(skill: Skill, record: Record) -> None:
    """Warn if a policy was trained on clips of which none is the skill's."""
    if record.skills and not any(own.clip.resembles(skill.clip) for own in record.skills):
        warn(
            f"This policy was trained on another clip ({record.skills[0].name}), so it may do "
            f"badly on {skill.name}."
        )


def _are_names(source: object) -> bool:
    parts = source if isinstance(source, (list, tuple)) else [source]
    return all(isinstance(part, (str, os.PathLike)) for part in parts)
