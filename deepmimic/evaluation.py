"""The score of a policy: noiseless episodes from evenly spaced phases, ended only by a fall."""

from __future__ import annotations

import dataclasses
import functools
import math
import os
from typing import Any, Callable, Sequence

import numpy as np

from deepmimic.character.loading import CharacterSource
from deepmimic.character.model import Character
from deepmimic.engine.motors import PHYSICS_HZ
from deepmimic.motion.clip import Clip
from deepmimic.sim.env import DeepMimicVectorEnv
from deepmimic.sim.rules import Rules
from deepmimic.skills.catalogue import SkillSource, load_skills
from deepmimic.skills.record import SkillRecord
from tfharness import Batched, Policy
from tfharness.errors import check_integer, check_number
from tfharness.system import nest
from tfharness.toolkit import make_vector_env

EPISODES = 32
MAX_EPISODES = 100_000
_AT_ONCE = 32
#: The root counts as upside down, or upright, within 60 degrees of it.
_VERTICAL = 0.5


@dataclasses.dataclass(frozen=True)
class Score:
    """How well a policy played.

    Attributes:
        score: The summed reward, over the steps that there would have been without a fall. From
            0 to 1.
        mean_reward: The reward for each step lived.
        survived: How many episodes had no fall.
        episodes: How many were played.
        flips: How often, in an episode, the root went upside down and came upright again.
        distance: How many metres from its start an episode ended, on average.
        clip_distance: How far the clip goes in the same time. A character that stands still or
            shuffles may have a fair score, but it falls short of this.
    """

    score: float
    mean_reward: float
    survived: int
    episodes: int
    flips: float
    distance: float = 0.0
    clip_distance: float = 0.0

    def __str__(self) -> str:
        return (
            f"score {self.score:.3f}, mean reward {self.mean_reward:.3f}, "
            f"went {self.distance:.1f} m (the clip {self.clip_distance:.1f} m), "
            f"survived {self.survived} of {self.episodes}, flips {self.flips:.1f}"
        )


class Tally:
    """Adds up episodes as they are played, one step of some of them at a time."""

    def __init__(self, episodes: int) -> None:
        self.horizons = np.zeros(episodes)
        self.rewards = np.zeros(episodes)
        self.steps = np.zeros(episodes)
        self.flips = np.zeros(episodes)
        self.distances = np.zeros(episodes)
        self.clip_distances = np.zeros(episodes)
        self.fell = np.zeros(episodes, bool)
        self._inverted = np.zeros(episodes, bool)

    @classmethod
    def concatenate(cls, tallies: Sequence[Tally]) -> Tally:
        """One tally with the episodes of them all."""
        whole = cls(0)
        vars(whole).update(nest.concatenate([vars(tally) for tally in (whole, *tallies)]))
        return whole

    def add(
        self,
        episodes: int | np.ndarray,
        reward: float | np.ndarray,
        fell: bool | np.ndarray,
        upright: float | np.ndarray,
    ) -> None:
        """Count one step of the episodes with these numbers."""
        self.rewards[episodes] += reward
        self.steps[episodes] += 1
        self.fell[episodes] = fell
        was_inverted = self._inverted[episodes]
        self.flips[episodes] += was_inverted & (upright > _VERTICAL)
        self._inverted[episodes] = (upright < -_VERTICAL) | (was_inverted & (upright <= _VERTICAL))

    def locate(
        self, episode: int, clip: Clip, phase: float, step_seconds: float, x: float, z: float
    ) -> None:
        """Note where the root is now, in an episode that began at this phase of the clip."""
        times = phase * clip.duration + np.array([0, self.steps[episode] * step_seconds])
        start, goal = clip.sample(times).root_position[:, [0, 2]]
        self.distances[episode] = np.linalg.norm(np.array([x, z]) - start)
        self.clip_distances[episode] = np.linalg.norm(goal - start)

    def result(self) -> Score:
        """The score of the steps so far."""
        total = float(self.rewards.sum())
        # An episode that was stopped without a fall isn't charged for the steps it never had.
        possible = np.where(self.fell, self.horizons, self.steps)
        return Score(
            score=total / max(float(possible.sum()), 1),
            mean_reward=total / max(float(self.steps.sum()), 1),
            survived=int(np.sum(~self.fell)),
            episodes=len(self.fell),
            flips=float(self.flips.mean()),
            distance=float(self.distances.mean()),
            clip_distance=float(self.clip_distances.mean()),
        )


def evaluate(
    skill: SkillSource | Sequence[SkillSource],
    policy: Policy,
    episodes: int = EPISODES,
    *,
    phase_offset: float = 0.0,
    workers: int = 0,
    progress: Callable[[int], object] = lambda episodes: None,
    character: CharacterSource = None,
    **options: Any,
) -> Score:
    """Score a policy on noiseless episodes from evenly spaced phases.

    Args:
        skill: A skill's name, a clip or its path, or a `Skill`. Several take turns.
        policy: It must take batches, as every neural policy does.
        episodes: How many to play.
        phase_offset: Episode k starts at phase `(k + phase_offset) / episodes`.
        workers: How many processes simulate; with 0, this one does. The score is the same.
        progress: Called after each step, with the number of episodes that ended in it.
        character: Whose clip it is, as for `load_character`. By default, the one that the policy
            was trained for.
        **options: The fields of `Rules`. They override those that the policy was trained with.

    Raises:
        ConfigError: An argument or an option is wrong.
        SpaceError: The policy was made for another character or interface.
    """
    width = min(check_integer("episodes", episodes, 1, MAX_EPISODES), _AT_ONCE)
    check_number("phase_offset", phase_offset, 0, 1)
    if character is None and isinstance(skill, (str, os.PathLike)):
        character = character_of(policy)
    skills = load_skills(skill, character)
    per_skill = math.ceil(episodes / len(skills))
    options = {**rules_for(policy), **options}
    step_seconds = Rules.of(**options).substeps / PHYSICS_HZ
    make = functools.partial(DeepMimicVectorEnv, skills, autoreset=False, **options)
    tally = Tally(episodes)
    with make_vector_env(Batched(make), width, workers) as envs:
        for first in range(0, episodes, width):
            numbers = np.arange(first, first + width)
            playing = numbers < episodes
            turns, clips = np.divmod(numbers % episodes, len(skills))
            phases = (turns + phase_offset) / per_skill
            obs, info = envs.reset(options={"phase": phases, "clip": clips})
            tally.horizons[numbers[playing]] = info["horizon"][playing]
            actor = policy.actor()
            reward = None
            while playing.any():
                obs, reward, terminated, truncated, info = envs.step(actor(obs, reward))
                tally.add(
                    numbers[playing], reward[playing], terminated[playing], info["upright"][playing]
                )
                ended = playing & (terminated | truncated)
                for row in np.flatnonzero(ended):
                    place = info["root_x"][row], info["root_z"][row]
                    clip = skills[clips[row]].clip
                    tally.locate(numbers[row], clip, phases[row], step_seconds, *place)
                progress(int(ended.sum()))
                playing &= ~ended
    return tally.result()


def character_of(policy: Policy) -> Character | None:
    """The character that a policy was trained for, if it says."""
    metadata = getattr(policy, "metadata", {})
    skill = SkillRecord.read(metadata).skill if SkillRecord.is_in(metadata) else None
    return None if skill is None else skill.clip.character


def rules_for(policy: Policy) -> dict[str, Any]:
    """The options of `Rules` that a policy was trained with and depends on, such as its floor.

    Args:
        policy: Any policy. One that `train` didn't make depends on none.

    Returns:
        Options for an environment: `DeepMimicEnv(skill, **rules_for(policy))`.
    """
    metadata = getattr(policy, "metadata", {})
    return SkillRecord.read(metadata).playing_rules if SkillRecord.is_in(metadata) else {}
