"""The score of a policy: noiseless episodes from evenly spaced phases, ended only by a fall."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Callable, Sequence

import numpy as np

from deepmimic.sim.env import DeepMimicVectorEnv
from deepmimic.skills.catalogue import SkillSource, load_skill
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
    score: float  # the reward per step that there would have been without a fall
    mean_reward: float  # the reward per step lived
    survived: int
    episodes: int
    flips: float  # per episode

    def __str__(self) -> str:
        return (
            f"score {self.score:.3f}, mean reward {self.mean_reward:.3f}, "
            f"survived {self.survived} of {self.episodes}, flips {self.flips:.1f}"
        )


class Tally:
    """Adds up episodes as they are played, one step of some of them at a time."""

    def __init__(self, episodes: int) -> None:
        self.horizons, self.rewards, self.steps, self.flips = np.zeros((4, episodes))
        self.fell, self._inverted = np.zeros((2, episodes), bool)

    @classmethod
    def concatenate(cls, tallies: Sequence[Tally]) -> Tally:
        whole = cls(0)
        vars(whole).update(nest.concatenate([vars(tally) for tally in (whole, *tallies)]))
        return whole

    def add(self, who: Any, reward: Any, fell: Any, upright: Any) -> None:
        self.rewards[who] += reward
        self.steps[who] += 1
        self.fell[who] = fell
        self.flips[who] += self._inverted[who] & (upright > _VERTICAL)
        self._inverted[who] = (upright < -_VERTICAL) | (
            self._inverted[who] & (upright <= _VERTICAL)
        )

    def result(self) -> Score:
        total = float(self.rewards.sum())
        # An episode that was stopped without a fall isn't charged for the steps it never had.
        possible = np.where(self.fell, self.horizons, self.steps)
        return Score(
            score=total / max(float(possible.sum()), 1),
            mean_reward=total / max(float(self.steps.sum()), 1),
            survived=int(np.sum(~self.fell)),
            episodes=len(self.fell),
            flips=float(self.flips.mean()),
        )


def evaluate(
    skill: SkillSource,
    policy: Policy,
    episodes: int = EPISODES,
    *,
    phase_offset: float = 0.0,
    workers: int = 0,
    progress: Callable[[int], Any] = lambda episodes: None,
    **options: Any,
) -> Score:
    """Episode k starts at phase `(k + phase_offset) / episodes`. `options` are those of `Rules`.

    The policy must take batches, as every neural one does.
    """
    width = min(check_integer("episodes", episodes, 1, MAX_EPISODES), _AT_ONCE)
    check_number("phase_offset", phase_offset, 0, 1)
    options = {**rules_for(policy), **options}
    make = functools.partial(DeepMimicVectorEnv, load_skill(skill), autoreset=False, **options)
    tally = Tally(episodes)
    with make_vector_env(Batched(make), width, workers) as envs:
        for first in range(0, episodes, width):
            numbers = np.arange(first, first + width)
            playing = numbers < episodes
            obs, info = envs.reset(
                options={"phase": (numbers % episodes + phase_offset) / episodes}
            )
            tally.horizons[numbers[playing]] = info["horizon"][playing]
            actor, reward = policy.actor(), None
            while playing.any():
                obs, reward, terminated, truncated, info = envs.step(actor(obs, reward))
                tally.add(
                    numbers[playing], reward[playing], terminated[playing], info["upright"][playing]
                )
                progress(int(np.sum(playing & (terminated | truncated))))
                playing &= ~(terminated | truncated)
    return tally.result()


def rules_for(policy: Policy) -> dict[str, Any]:
    """The interface and the length of an action that a policy was trained with."""
    trained = getattr(policy, "metadata", {}).get("deepmimic", {})
    return {name: trained[name] for name in ("interface", "substeps") if name in trained}
