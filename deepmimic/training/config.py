"""All the settings of a training run, its presets, and how they combine. Free of TensorFlow."""

from __future__ import annotations

import dataclasses
import difflib
import math
from typing import Any, Mapping, NamedTuple, Sequence

from deepmimic.character.model import Character
from deepmimic.geometry import quaternion as quat
from deepmimic.sim.interfaces import LookaheadInterface, NativeInterface
from deepmimic.sim.rules import EPISODE_SECONDS, Curriculum, TaskConfig
from deepmimic.skills.catalogue import CATALOGUE, Skill
from tfharness import PPOConfig, Schedule
from tfharness.errors import ConfigError, check_integer, check_number, check_positive
from tfharness.toolkit import MAX_LAYER_SIZE

MAX_HORIZON = 100
MAX_BATCH = 4096
#: A score that has gained less than this has stopped rising.
_LEAST_GAIN = 0.01
#: Below this score episodes still fall, so it is noisy, and a run has this many times the patience.
_GOOD_SCORE, _POOR_SCORE_PATIENCE = 0.88, 8
#: A clip is upright if its root leans more than 80 degrees in under this share of its frames.
_LEANING, _RARELY = math.cos(math.radians(80)), 0.01
#: Noise in the arms and the trunk costs reward, and teaches PPO little about balance.
_NOISE_BY_JOINT = {"chest": 0.4, "neck": 0.3, "shoulder": 0.35, "elbow": 0.35}


@dataclasses.dataclass(frozen=True)
class RehearsalConfig:
    """The settings of a rehearsal.

    Attributes:
        rehearsal_steps: PPO takes over the actor after this many steps. With 0 there is no
            rehearsal.
        rehearsal_horizon: The steps of an imagined rollout. A loss of balance takes about a second
            to show, and an actor that sees less than that lets it happen.
        rehearsal_batch: The imagined rollouts of one update of the actor.
        rehearsal_updates: The actor's updates for each real step. The world model's follow them.
        rehearsal_rate: The actor's learning rate at first. It falls as the run goes on.
        rehearsal_model_rate: The world model's.
        rehearsal_focus: The share of imagined rollouts that begin shortly before a real failure,
            of those that don't begin where an episode did. A good actor has little to learn
            elsewhere.
        rehearsal_units: The width of the world model's two layers.
        rehearsal_action_cost: The cost of the actions' squares. Without it the actor finds violent
            actions that work only in the model.
        rehearsal_jerk_cost: The cost of the squares of their changes from step to step.
        rehearsal_fall_cost: The cost of the risk of ending the episode: a knee may touch the floor
            with little error elsewhere.
        rehearsal_end_weight: The loss weight of the last step of a clip that doesn't loop. Nothing
            follows it, so at 1 the character may end off balance. Try 30 for a clip that must end
            at rest.
        rehearsal_residual_scale: How much of the model's error on the real steps is added to the
            imagined ones. With 0 every imagined landing is a gentle one.
        rehearsal_obs_noise: The noise on the actor's imagined observations, in standard deviations
            of each feature. It keeps the actor from relying on the model's fine detail.
    """

    rehearsal_steps: int = 300_000
    rehearsal_horizon: int = 32
    rehearsal_batch: int = 24
    rehearsal_updates: float = 0.05
    rehearsal_rate: float = 2e-3
    rehearsal_model_rate: float = 2e-3
    rehearsal_focus: float = 0.0
    rehearsal_units: int = 256
    rehearsal_action_cost: float = 0.01
    rehearsal_jerk_cost: float = 0.04
    rehearsal_fall_cost: float = 0.5
    rehearsal_end_weight: float = 1.0
    rehearsal_residual_scale: float = 1.0
    rehearsal_obs_noise: float = 0.1

    def __post_init__(self) -> None:
        check_integer("rehearsal_steps", self.rehearsal_steps)
        check_integer("rehearsal_horizon", self.rehearsal_horizon, 2, MAX_HORIZON)
        check_integer("rehearsal_batch", self.rehearsal_batch, 1, MAX_BATCH)
        check_positive("rehearsal_updates", self.rehearsal_updates, 10)
        check_integer("rehearsal_units", self.rehearsal_units, 1, MAX_LAYER_SIZE)
        for name in ("focus", "residual_scale"):
            check_number(f"rehearsal_{name}", getattr(self, f"rehearsal_{name}"), 0, 1)
        for name in ("rate", "model_rate", "end_weight"):
            check_positive(f"rehearsal_{name}", getattr(self, f"rehearsal_{name}"))
        for name in ("action_cost", "jerk_cost", "fall_cost", "obs_noise"):
            check_number(f"rehearsal_{name}", getattr(self, f"rehearsal_{name}"), 0)


@dataclasses.dataclass(frozen=True)
class EvaluationConfig:
    """When a run is scored, and when it stops.

    Attributes:
        eval_every: The steps between evaluations.
        eval_episodes: The episodes of each.
        eval_seconds: How long an episode may last, and for how long a loop must be played.
        eval_patience: A run with no limit stops once it plays its whole clip, and its best score
            has gained less than 0.01 in this many steps: 8 times as many while that is under 0.88.
    """

    eval_every: int = 15_000
    eval_episodes: int = 32
    eval_seconds: float = EPISODE_SECONDS
    eval_patience: int = 15_000

    def __post_init__(self) -> None:
        for name in ("eval_every", "eval_episodes", "eval_patience"):
            check_integer(name, getattr(self, name), 1)
        check_positive("eval_seconds", self.eval_seconds)

    def has_stopped_rising(self, scores: Sequence[tuple[int, float]]) -> bool:
        """Whether a run with these (steps, score) evaluations has gained too little of late."""
        best = max((score for _, score in scores), default=0.0)
        patience = self.eval_patience * (1 if best >= _GOOD_SCORE else _POOR_SCORE_PATIENCE)
        earlier = [score for steps, score in scores if steps <= scores[-1][0] - patience]
        return bool(earlier) and best < max(earlier) + _LEAST_GAIN


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    """A whole run. No two sections share a name, so `--set` needs no prefix."""

    task: TaskConfig
    curriculum: Curriculum
    ppo: PPOConfig
    rehearsal: RehearsalConfig
    evaluation: EvaluationConfig

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, by name."""
        return {name: value for part in vars(self).values() for name, value in vars(part).items()}

    @property
    def rules(self) -> dict[str, Any]:
        """The options of the environments that train."""
        return {**vars(self.task), **vars(self.curriculum)}

    def replace(self, **changes: Any) -> TrainConfig:
        """A copy with some settings changed, in whichever sections they are.

        Raises:
            ConfigError: A name is unknown, or a value can't be used.
        """
        for name in changes.keys() - self.settings.keys():
            close = difflib.get_close_matches(name, self.settings) or self.settings
            raise ConfigError(f"There is no setting {name!r}. Did you mean: {', '.join(close)}?")
        sections = {
            title: dataclasses.replace(part, **{n: changes[n] for n in vars(part) if n in changes})
            for title, part in vars(self).items()
        }
        return TrainConfig(**sections)

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """The sections as plain values, which a checkpoint can hold."""
        return dataclasses.asdict(self)

    @classmethod
    def from_dict(cls, sections: Mapping[str, Mapping[str, Any]]) -> TrainConfig:
        """The config whose `to_dict` gave this."""
        return PPO_ALONE.replace(**{k: v for part in sections.values() for k, v in part.items()})


#: The preset for `rehearsal_steps=0`. Short episodes keep the samples near the motion.
PPO_ALONE = TrainConfig(
    TaskConfig(),
    Curriculum(max_seconds=5.0, max_root_angle=0.6, max_height_error=0.2, min_reward=0.6),
    PPOConfig(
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
    ),
    RehearsalConfig(rehearsal_steps=0),
    EvaluationConfig(eval_every=200_000, eval_patience=400_000),
)


def with_rehearsal(steps: int) -> TrainConfig:
    """The usual preset. The model must see every joint move, and mistakes too."""
    return PPO_ALONE.replace(
        **vars(RehearsalConfig(rehearsal_steps=steps)),
        **vars(EvaluationConfig()),
        num_envs=20,
        rollout_steps=25,
        obs_clip=10.0,
        normalizer_steps=4000,
        max_seconds=4.0,
        # A good backflip dips to a reward of 0.33, and lags its clip by 0.9 radians.
        min_reward=0.25,
        max_root_angle=1.2,
        max_height_error=0.4,
        first_frame_chance=0.15,
        # A trained skill's last falls all begin in a narrow band of hard starts.
        repeat_chance=0.8,
        repeat_spread=0.03,
        action_std=Schedule([(0.6 * steps, 0.1), (steps, 0.07), (steps + 500_000, 0.05)]),
        # PPO takes small steps once the rehearsal is over.
        learning_rate=1e-5,
        target_kl=Schedule([(steps, 0.008), (steps + 500_000, 0.002)]),
    )


#: What a rehearsal changes if it starts from the tracker, which nearly plays most upright clips.
#: It never saw a flip or a roll, and learns those sooner with the usual preset.
_FROM_THE_TRACKER = {
    # Faster rates would undo what it knows.
    "rehearsal_rate": 5e-4,
    "rehearsal_model_rate": 7e-4,
    # It lacks real steps more than updates, and in MuJoCo they are cheap.
    "rehearsal_steps": 1_200_000,
    "rehearsal_updates": 0.0125,
    "num_envs": 40,
    # Only the moments before a fall have much to teach, so a stumble is played out.
    "rehearsal_focus": 0.5,
    "rewind_chance": 0.7,
    "min_reward": 0.05,
    "max_root_angle": 2.5,
    # It is soon done, so it is scored often and briefly.
    "eval_every": 5000,
    "eval_episodes": 8,
    "eval_patience": 5000,
}


class WarmStart(NamedTuple):
    """What the policy that a run starts from brings to its config.

    Attributes:
        settings: Those that the run takes over, such as the network's sizes.
        has_world_model: Whether a rehearsal can go on from it.
        is_tracker: Whether it is the shipped tracker.
    """

    settings: Mapping[str, Any]
    has_world_model: bool
    is_tracker: bool = False


def resolve(
    skills: Sequence[Skill], settings: Mapping[str, Any], start: WarmStart | None = None
) -> TrainConfig:
    """A run's config: a preset, fitted to the skills and then to the start, and then `settings`.

    Raises:
        ConfigError: A setting is unknown or wrong.
    """
    # A young world model can spoil a good actor, so one that brings none gets PPO alone.
    is_fine_tuning = start is not None and not start.has_world_model
    is_near = start is not None and start.is_tracker and all(map(_is_upright, skills))
    changes = _FROM_THE_TRACKER if is_near else {}
    usual_steps = changes.get("rehearsal_steps", RehearsalConfig.rehearsal_steps)
    steps = settings.get("rehearsal_steps", 0 if is_fine_tuning else usual_steps)
    rehearses = check_integer("rehearsal_steps", steps)
    config = with_rehearsal(steps).replace(**changes) if rehearses else PPO_ALONE
    config = config.replace(**_for_skills(skills, config))
    if start is not None:
        config = config.replace(**start.settings, normalizer_steps=0)
    if is_fine_tuning:
        config = config.replace(warmup_steps=10_000)  # for the critic to catch up
    config = config.replace(**settings)

    trainable = [LookaheadInterface.name]
    if len(skills) == 1:
        trainable.append(NativeInterface.name)
    if config.task.interface not in trainable:
        raise ConfigError(
            f"To train on {len(skills)} clip(s), interface must be {' or '.join(trainable)}, not "
            f"{config.task.interface!r}."
        )
    physics = config.task.physics(skills)
    return config.replace(engine=physics.engine, floor=physics.floor)


def _is_upright(skill: Skill) -> bool:
    uprightness = quat.heights_of_axes(skill.clip.rotations[:, 0])[:, 1]
    return bool((uprightness < _LEANING).mean() < _RARELY)


def _for_skills(skills: Sequence[Skill], preset: TrainConfig) -> dict[str, Any]:
    first = skills[0]
    changes: dict[str, Any] = {
        "max_height_error": preset.curriculum.max_height_error * first.clip.character.size,
        "eval_episodes": max(preset.evaluation.eval_episodes, len(skills)),
    }
    if len(skills) > 1:
        changes["interface"] = LookaheadInterface.name
    if first.stock:
        changes["steer_chance"] = CATALOGUE.get(first.name, {}).get("steer_chance", 0.0)
    if preset.rehearsal.rehearsal_steps:
        for name in ("eval_every", "eval_patience"):
            changes[name] = preset.settings[name] * math.ceil(math.sqrt(len(skills)))
    else:
        changes["std_factors"] = _noise_factors(first.clip.character)
    return changes


def _noise_factors(character: Character) -> list[float]:
    links, _ = character.driven.nonzero()
    return [_NOISE_BY_JOINT.get(character.names[link].split("_")[-1], 1.0) for link in links]
