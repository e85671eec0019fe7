"""Scoring a policy: noiseless episodes from evenly spaced phases, ended only by a fall."""

from __future__ import annotations

import functools
import math
from typing import Any, Callable, Iterator, Sequence

import numpy as np

from deepmimic.character.loading import CharacterSource
from deepmimic.episodes import Score, Tally, play
from deepmimic.policies import rules_for, skills_for
from deepmimic.sim.env import DeepMimicVectorEnv
from deepmimic.sim.rules import Rules
from deepmimic.skills.catalogue import SkillSource
from tfharness import Batched, Policy
from tfharness.errors import check_integer, check_number
from tfharness.toolkit import make_vector_env

EPISODES = 32
MAX_EPISODES = 100_000
_AT_ONCE = 32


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

    Any clip that none of them plays from its first frame to its end is then played so, for
    `whole_clip` alone.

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
    check_integer("episodes", episodes, 1, MAX_EPISODES)
    check_number("phase_offset", phase_offset, 0, 1)
    skills = skills_for(policy, skill, character)
    options = {**rules_for(policy), **options}
    rules = Rules.of(**options)
    motions = rules.motions(skills)
    tally = Tally(motions, rules.physics(skills).step_seconds)

    def play_from(clips: np.ndarray, phases: np.ndarray, max_seconds: float) -> Iterator[int]:
        """Yields how many ended in each step. The last batch is filled up with repeats."""
        batches = math.ceil(len(clips) / _AT_ONCE)
        width = math.ceil(len(clips) / batches)
        changed = {**options, "max_seconds": max_seconds, "autoreset": False}
        make = functools.partial(DeepMimicVectorEnv, skills, **changed)
        with make_vector_env(Batched(make), width, workers) as envs:
            for numbers in np.arange(batches * width).reshape(batches, width):
                rows = numbers % len(clips)
                starts = {"clip": clips[rows], "phase": phases[rows]}
                for step in play(envs, policy.actor(), options=starts):
                    tally.add(step)
                    yield int(np.sum(step.playing & step.ended & (numbers == rows)))

    turns, clips = np.divmod(np.arange(episodes), len(skills))
    for ended in play_from(clips, (turns + phase_offset) / (turns[-1] + 1), rules.max_seconds):
        progress(ended)
    untried = np.flatnonzero(np.isnan(tally.fall_times(rules.max_seconds)))
    if len(untried):
        longest = np.where(motions.loops, rules.max_seconds, motions.durations)[untried].max()
        for _ in play_from(untried, np.zeros(len(untried)), longest):
            progress(0)
    return tally.score(np.arange(episodes), rules.max_seconds)
