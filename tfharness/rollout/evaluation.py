"""The returns of a policy, on a batch of environments at a time."""

from __future__ import annotations

import contextlib

import numpy as np

from tfharness.errors import ConfigError, EnvError, SpaceError, check_integer, warn
from tfharness.rollout.batch import Evaluation, info_columns
from tfharness.rollout.envs.batching import Env, borrow, is_instance, make_vector_env
from tfharness.rollout.envs.making import EnvKwargs
from tfharness.rollout.envs.results import Observed, StepResult
from tfharness.rollout.envs.wrappers import as_in_training
from tfharness.rollout.masks import MaskRelay
from tfharness.rollout.policy import Actor, Policy
from tfharness.rollout.vector import VectorEnv
from tfharness.spaces import Space
from tfharness.system import nest
from tfharness.system.seeding import derive_seed, stream

MAX_EPISODES = 1_000_000
#: An episode that lasts longer is taken never to end.
MAX_EPISODE_STEPS = 1_000_000
_LONG_EPISODE_STEPS = 20_000
_AT_ONCE = 16


def evaluate(
    policy: Policy,
    source: Env,
    episodes: int,
    seed: int,
    *,
    env_kwargs: EnvKwargs | None = None,
    max_steps: int | None = None,
    sample: bool = False,
) -> Evaluation:
    """Plays whole episodes with a policy that takes batches, or their first `max_steps`.

    Each episode has a seed of its own and is played out, so short ones aren't favoured. With
    `sample`, the policy draws its actions as it does in training.
    """
    check_integer("episodes", episodes, 1, MAX_EPISODES)
    if max_steps is not None:
        check_integer("max_steps", max_steps, 1)
    with contextlib.ExitStack() as stack:
        if not is_instance(source):
            envs = make_vector_env(source, min(episodes, _AT_ONCE), env_kwargs=env_kwargs)
            stack.callback(envs.close)
        elif env_kwargs:
            raise ConfigError("This environment is made already, so it takes no env_kwargs.")
        else:
            envs = borrow(source)
        _require_same_spaces(policy, envs)
        stack.enter_context(as_in_training(policy, getattr(envs, "normalizers", ())))
        returns, lengths, infos = [], [], []
        for first in range(0, episodes, envs.num_envs):
            numbers = range(first, min(first + envs.num_envs, episodes))
            actor = policy.actor(stream(seed, "evaluation noise", first) if sample else None)
            some_returns, some_lengths, some_infos = _play(actor, envs, numbers, seed, max_steps)
            returns.append(some_returns)
            lengths.append(some_lengths)
            infos += some_infos
    return Evaluation(np.concatenate(returns), np.concatenate(lengths), info_columns(infos))


def check_episode_length(steps: int) -> None:
    """Warns of an episode that may never end, and much later raises an `EnvError`."""
    cure = "Give the environment a time limit, as gymnasium's TimeLimit wrapper does."
    if steps == _LONG_EPISODE_STEPS + 1:
        warn(
            f"An episode is still going after {_LONG_EPISODE_STEPS:,} steps, and will be given up "
            f"at {MAX_EPISODE_STEPS:,}. Does it never end? {cure}"
        )
    if steps > MAX_EPISODE_STEPS:
        raise EnvError(f"An episode is still going after {MAX_EPISODE_STEPS:,} steps. {cure}")


def _play(
    actor: Actor, envs: VectorEnv, numbers: range, seed: int, max_steps: int | None
) -> tuple[np.ndarray, np.ndarray, list[dict[str, float]]]:
    """One episode in each of the first environments. The others' steps are ignored."""
    policy = actor.policy
    width, count = envs.num_envs, len(numbers)
    seeds = [derive_seed(seed, "evaluation", numbers[0] + row) for row in range(width)]
    observed = Observed.of(*envs.reset(seed=seeds))
    spaces = Space.of(envs.single_observation_space), Space.of(envs.single_action_space)
    masks = MaskRelay(policy, *spaces)
    returns, lengths = np.zeros(width), np.zeros(width, int)
    infos: list[dict[str, float]] = [{} for _ in range(width)]
    playing = np.arange(width) < count
    reward = None
    while playing.any() and lengths.max() != max_steps:
        mask = masks.for_policy(
            observed.obs,
            observed.mask,
            width,
            lambda row: f"at step {lengths[row]} of evaluation episode {numbers[0] + row}",
        )
        action = actor(observed.obs, reward, mask=mask)
        result = StepResult.of(envs.step(action))
        observed, reward = result.observed, result.reward
        returns[playing] += result.raw_reward[playing]
        lengths[playing] += 1
        for row, info in result.episode_info.items():
            if playing[row]:
                infos[row] = info
        playing &= ~result.ended
        if max_steps is None:
            check_episode_length(lengths.max())
    return returns[:count], lengths[:count], infos[:count]


def _require_same_spaces(policy: Policy, envs: VectorEnv) -> None:
    for name in ("observation_space", "action_space"):
        ours = Space.of(getattr(policy, name))
        theirs = Space.of(getattr(envs, f"single_{name}"))
        # An imported policy may choose among the values of a Box of whole numbers.
        if not (ours.matches(theirs) or (name == "action_space" and _same_values(ours, theirs))):
            raise SpaceError(f"The policy's {name} is {ours}, but the environment's is {theirs}.")


def _same_values(ours: Space, theirs: Space) -> bool:
    bounds = [
        space.unflatten((leaf.low, leaf.high, leaf.dtype.kind == "f") for leaf in space.leaves)
        for space in (ours, theirs)
    ]
    return nest.equal(*bounds)
