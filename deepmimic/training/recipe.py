"""The settings that train a skill. DeepMimic is this configuration of the one PPO."""

from __future__ import annotations

from typing import Any, Mapping

from deepmimic.character.model import Character
from deepmimic.sim.rules import Rules
from deepmimic.skills.catalogue import CATALOGUE, Skill
from deepmimic.training.rehearsal import config as rehearsal
from deepmimic.training.rehearsal.config import RehearsalConfig
from tfharness import PPOConfig, Schedule

STEPS = 2_000_000
EVALUATE_EVERY = 200_000

# Noise in the arms and the trunk costs reward and teaches little about balance.
_NOISE_BY_JOINT = {"chest": 0.4, "neck": 0.3, "shoulder": 0.35, "elbow": 0.35}

#: PPO alone. `_with_rehearsal` has what changes when a rehearsal comes first.
PPO = PPOConfig(
    hidden_sizes=(256, 128),
    activation="elu",
    obs_clip=6.0,
    obs_min_std=0.02,
    rescale_actions=False,
    num_envs=40,
    rollout_steps=50,
    epochs=4,
    minibatch_size=250,
    max_seq_len=10,
    gamma=0.95,
    gae_lambda=0.8,
    clip_ratio=0.5,
    learning_rate=1e-4,
    critic_learning_rate=1e-3,
    target_kl=Schedule([(0, 0.2), (200_000, 0.15), (600_000, 0.04), (2_000_000, 0.02)]),
    max_grad_norm=1.0,
    action_std=Schedule([(0, 0.15), (500_000, 0.08), (2_000_000, 0.06)]),
    normalizer_steps=100_000,
)
#: The fields of `Rules` for PPO alone. Short episodes keep the samples near the motion.
RULES = {
    "max_seconds": 5.0,
    "max_root_angle": 0.6,
    "max_height_error": 0.2,
    "min_reward": 0.6,
    "retry_chance": 0.0,
    "repeat_chance": 0.0,
    "repeat_spread": 0.0,
    "near_fall_cost": 0.0,
}
#: What changes when the actor doesn't start from scratch.
FINE_TUNING = {"warmup_steps": 10_000, "normalizer_steps": 0}
#: The fields of `Rules` that a training may set.
RULE_NAMES = tuple(RULES)


def settings_for(
    skill: Skill, fine_tuning: bool, changes: Mapping[str, Any]
) -> tuple[PPOConfig, dict[str, Any]]:
    """The defaults, then the catalogue's settings for the skill, then the user's `changes`."""
    settings = {
        **RULES,
        "std_factors": _noise_factors(skill.clip.character),
        **_with_rehearsal(rehearsal_for(skill, fine_tuning, changes).rehearsal_steps),
        **(FINE_TUNING if fine_tuning else {}),
        **_chosen(skill, changes),
    }
    for name in rehearsal.NAMES:
        settings.pop(name, None)
    rules = {name: settings.pop(name) for name in RULE_NAMES}
    Rules(**rules)
    return PPO.replace(**settings), rules


def rehearsal_for(skill: Skill, fine_tuning: bool, changes: Mapping[str, Any]) -> RehearsalConfig:
    """The rehearsal's settings. Fine-tuning has none by default: a young model can spoil it."""
    chosen = _chosen(skill, {"rehearsal_steps": 0, **changes} if fine_tuning else changes)
    return RehearsalConfig(**{name: chosen[name] for name in rehearsal.NAMES if name in chosen})


def _noise_factors(character: Character) -> list[float]:
    links, _ = character.driven.nonzero()
    return [_NOISE_BY_JOINT.get(character.names[link].split("_")[-1], 1.0) for link in links]


def _chosen(skill: Skill, changes: Mapping[str, Any]) -> dict[str, Any]:
    own = CATALOGUE[skill.name].get("settings", {}) if skill.stock else {}
    return {**own, **changes}


def _with_rehearsal(steps: int) -> dict[str, Any]:
    """The model must see every joint move, and mistakes too. PPO then takes small steps."""
    if not steps:
        return {}
    return {
        "num_envs": 20,
        "min_reward": 0.3,
        "max_root_angle": 1.2,
        "max_height_error": 0.4,
        "normalizer_steps": 4000,
        "std_factors": None,
        "action_std": Schedule([(0.6 * steps, 0.1), (steps, 0.07), (steps + 500_000, 0.05)]),
        "learning_rate": 1e-5,
        "target_kl": Schedule([(steps, 0.008), (steps + 500_000, 0.002)]),
    }
