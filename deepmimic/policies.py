"""Finding and loading the policy for a skill: ours, pybullet's or a user's."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deepmimic.legacy import checkpoint as legacy
from deepmimic.sim.interfaces import INTERFACES
from deepmimic.skills.catalogue import CATALOGUE, Skill, SkillSource, load_skill, policy_path
from tfharness import checkpoint
from tfharness.errors import CheckpointError, ConfigError, warn
from tfharness.system.files import PathLike

if TYPE_CHECKING:
    from tfharness.toolkit import NeuralPolicy

PYBULLET = "pybullet"


def load_policy(skill: SkillSource, policy: PathLike | None = None) -> NeuralPolicy:
    """The policy that ships for a skill, or the one that `policy` names.

    That is a checkpoint of ours, a run folder, a pybullet `.ckpt` prefix, or "pybullet" for the
    one that pybullet ships. A checkpoint or run folder may also be given in place of `skill`.
    """
    if policy is None and is_policy(skill):
        return open_policy(skill)  # type: ignore[arg-type]
    return open_policy(find_policy(load_skill(skill), policy))


def is_policy(path: Any) -> bool:
    if not isinstance(path, (str, os.PathLike)) or is_stock_name(path):
        return False
    return (
        os.path.isdir(path) or Path(path).suffix == ".tfh" or legacy.find_prefix(path) is not None
    )


def is_stock_name(text: Any) -> bool:
    return str(text).lower() in CATALOGUE


def find_policy(skill: Skill, policy: PathLike | None) -> Path:
    theirs = legacy.shipped_prefix(skill.name) if skill.stock else None
    name = skill.name if skill.stock else "CLIP"
    how = f"`deepmimic train {name} --out DIR`, and then pass --policy DIR"
    if policy == PYBULLET:
        if theirs is None:
            raise ConfigError(f"pybullet ships no policy for {skill.name}. Train one with {how}.")
        return theirs
    if policy is not None:
        return (
            policy_path(str(policy).lower())
            if is_stock_name(policy) and not os.path.exists(policy)
            else Path(policy)
        )
    if skill.stock and policy_path(skill.name).exists():
        return policy_path(skill.name)
    if theirs is None:
        raise ConfigError(f"No policy ships for {skill.name}. Train one with {how}.")
    return theirs


def open_policy(path: PathLike) -> NeuralPolicy:
    from tfharness import load_policy as load_ours

    prefix = legacy.find_prefix(path)
    if prefix is not None:
        return legacy.load_pybullet_policy(prefix)
    policy = load_ours(path)
    try:
        check_interface(policy.metadata, path)
    except CheckpointError:
        policy.close()
        raise
    return policy


def check_interface(metadata: Any, path: PathLike) -> None:
    if "deepmimic" not in metadata:
        raise CheckpointError(f"{path} wasn't trained by `deepmimic train`. Try `tfharness eval`.")
    with checkpoint.parsing(path):
        name, version = metadata["deepmimic"]["interface"], metadata["deepmimic"]["version"]
    if name not in INTERFACES or version != INTERFACES[name].version:
        raise CheckpointError(
            f"{path} uses version {version} of the {name!r} interface, which this release lacks. "
            "Upgrade."
        )


def trained_skill(metadata: Any) -> Skill | None:
    """The skill, clip and all, that a checkpoint of ours carries."""
    state = metadata["deepmimic"].get("skill")
    return None if state is None else Skill.from_state(state)


def skill_in_name(path: PathLike) -> Skill | None:
    """The stock skill in a checkpoint's name, if that is of the form pybullet gives its own."""
    match = re.match(rf"humanoid3d_({'|'.join(CATALOGUE)})[._]", Path(path).name)
    return load_skill(match.group(1)) if match else None


def warn_if_other_clip(skill: Skill, policy: NeuralPolicy) -> None:
    trained = trained_skill(policy.metadata)
    if trained is not None and not trained.clip.resembles(skill.clip):
        warn(
            f"This policy was trained on another clip ({trained.name}), so it may do badly on "
            f"{skill.name}."
        )
