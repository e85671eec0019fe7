"""The returns of a neural policy that acts with no noise."""

from __future__ import annotations

import numpy as np

from tfharness.errors import EnvError, SpaceError, check_integer
from tfharness.rollout.batch import Evaluation
from tfharness.rollout.envs.batching import Env, make_vector_env
from tfharness.rollout.policy import Policy
from tfharness.spaces import Space
from tfharness.system.seeding import derive_seed

_AT_ONCE = 16
#: An episode that lasts longer is taken never to end.
MAX_EPISODE_STEPS = 1_000_000


def evaluate(policy: Policy, source: Env, episodes: int, seed: int) -> Evaluation:
    """Plays whole episodes with a policy that takes batches.

    Each episode has a seed of its own and is played out, so short ones aren't favoured.
    """
    width = min(check_integer("episodes", episodes, 1), _AT_ONCE)
    returns, lengths = np.zeros(episodes + width), np.zeros(episodes + width, int)
    with make_vector_env(source, width) as envs:
        for name in ("observation_space", "action_space"):
            ours, theirs = (
                Space.of(getattr(policy, name)),
                Space.of(getattr(envs, f"single_{name}")),
            )
            if not ours.matches(theirs):
                raise SpaceError(
                    f"The policy's {name} is {ours}, but the environment's is {theirs}."
                )
        for first in range(0, episodes, width):
            numbers = np.arange(first, first + width)
            obs, _ = envs.reset(seed=[derive_seed(seed, "evaluation", n) for n in numbers])
            actor, reward, playing = policy.actor(), None, numbers < episodes
            while playing.any():
                obs, reward, terminated, truncated, _ = envs.step(actor(obs, reward))
                returns[numbers[playing]] += reward[playing]
                lengths[numbers[playing]] += 1
                playing &= ~(terminated | truncated)
                check_episode_length(lengths[numbers].max())
    return Evaluation(returns[:episodes], lengths[:episodes])


def check_episode_length(steps: int) -> None:
    """Raises an `EnvError` for an episode that seems never to end."""
    if steps > MAX_EPISODE_STEPS:
        raise EnvError(
            f"An episode is still going after {MAX_EPISODE_STEPS:,} steps. Give the environment "
            "a time limit."
        )
