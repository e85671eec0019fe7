"""The settings that train a skill. DeepMimic is this configuration of the one PPO."""

from __future__ import annotations

import math
from typing import Any, Mapping, NamedTuple, Sequence

from deepmimic.character.model import Character
from deepmimic.engine.floors import BOX
from deepmimic.sim.rules import Rules
from deepmimic.skills.catalogue import CATALOGUE, Skill
from deepmimic.skills.record import SkillRecord
from deepmimic.training.rehearsal import config as rehearsal
from deepmimic.training.rehearsal.config import RehearsalConfig
from tfharness import PPOConfig, Schedule

#: A run with no limit of its own never takes more steps than this.
STEPS = 2_000_000
_LEAST_GAIN = 0.01
_GOOD_SCORE = 0.88
_POOR_SCORE_PATIENCE = 8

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
    "floor": BOX,
    "sync_char_root_rot": None,
    "random_push": 0.0,
    "steer_chance": 0.0,
}
#: What changes when the actor starts from a policy that brings no world model.
FINE_TUNING = {"warmup_steps": 10_000, "normalizer_steps": 0}
#: The fields of `Rules` that a training may set.
RULE_NAMES = tuple(RULES)


class Pace(NamedTuple):
    """When a run is evaluated, and how long its score may stand still.

    Attributes:
        evaluate_every: Steps between evaluations.
        patience: Steps without a gain after which a good score has stopped rising.
    """

    evaluate_every: int
    patience: float

    def has_stopped_rising(self, scores: Sequence[tuple[int, float]]) -> bool:
        """Whether a run with these (steps, score) evaluations has gained too little of late."""
        best = max((score for _, score in scores), default=0.0)
        # While episodes still fall, the score is noisy and rises in jumps.
        patience = self.patience if best >= _GOOD_SCORE else _POOR_SCORE_PATIENCE * self.patience
        earlier = [score for steps, score in scores if steps <= scores[-1][0] - patience]
        return bool(earlier) and best < max(earlier) + _LEAST_GAIN


def pace_for(record: SkillRecord) -> Pace:
    """A rehearsal learns far more from a step than PPO does, so it is evaluated sooner."""
    if record.rehearsal_version < rehearsal.VERSION:
        return Pace(200_000, math.inf)  # as the run began
    if not record.rehearsal["rehearsal_steps"]:
        return Pace(200_000, 400_000)
    every = 15_000 * math.ceil(math.sqrt(1 + len(record.other_skills)))
    return Pace(every, every)


def settings_for(
    skill: Skill, fine_tuning: bool, changes: Mapping[str, Any]
) -> tuple[PPOConfig, dict[str, Any]]:
    """PPO's settings and the fields of `Rules`: the defaults, with the user's `changes`."""
    character = skill.clip.character
    settings: dict[str, Any] = {
        **RULES,
        "std_factors": _noise_factors(character),
        **_with_rehearsal(rehearsal_for(fine_tuning, changes).rehearsal_steps),
        **(FINE_TUNING if fine_tuning else {}),
    }
    settings["max_height_error"] *= character.size
    if skill.stock:
        settings["steer_chance"] = CATALOGUE[skill.name].get("steer_chance", 0.0)
    settings.update({name: changes[name] for name in changes if name not in rehearsal.NAMES})
    rules = {name: settings.pop(name) for name in RULE_NAMES}
    rules["floor"] = rules["floor"] or skill.floor
    Rules(**rules)  # checks them
    return PPO.replace(**settings), rules


def rehearsal_for(fine_tuning: bool, changes: Mapping[str, Any]) -> RehearsalConfig:
    """The rehearsal's settings. Fine-tuning has none by default: a young model can spoil it."""
    chosen = {"rehearsal_steps": 0, **changes} if fine_tuning else changes
    return RehearsalConfig(**{name: chosen[name] for name in rehearsal.NAMES if name in chosen})


def _noise_factors(character: Character) -> list[float]:
    links, _ = character.driven.nonzero()
    return [_NOISE_BY_JOINT.get(character.names[link].split("_")[-1], 1.0) for link in links]


def _with_rehearsal(steps: int) -> dict[str, Any]:
    """The model must see every joint move, and mistakes too. PPO then takes small steps."""
    if not steps:
        return {}
    return {
        "num_envs": 20,
        "rollout_steps": 25,
        "obs_clip": 10.0,
        "max_seconds": 4.0,
        # A good backflip dips to a reward of 0.33, and lags its clip by 0.9 radians.
        "min_reward": 0.25,
        "max_root_angle": 1.2,
        "max_height_error": 0.4,
        # On any floor, a trained skill's last falls all begin in a narrow band of hard starts.
        "repeat_chance": 0.8,
        "repeat_spread": 0.03,
        "normalizer_steps": 4000,
        "std_factors": None,
        "action_std": Schedule([(0.6 * steps, 0.1), (steps, 0.07), (steps + 500_000, 0.05)]),
        "learning_rate": 1e-5,
        "target_kl": Schedule([(steps, 0.008), (steps + 500_000, 0.002)]),
    }
