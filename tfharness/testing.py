"""Checks for your own environments and policies. Each raises an error that names the fault."""

from __future__ import annotations

import contextlib
import copy
from typing import Any, Iterator

import numpy as np

from tfharness.errors import ConfigError, EnvError, NonFiniteError
from tfharness.rollout.envs.batching import is_instance
from tfharness.rollout.envs.making import EnvSource, GymEnv
from tfharness.rollout.masks import ActionMasks
from tfharness.rollout.policy import Policy, State, Step, mask_argument
from tfharness.rollout.pool import Player, PolicySource
from tfharness.spaces import Space, SpaceLike, Value
from tfharness.system import nest, seeding


def check_env(env: GymEnv | EnvSource, steps: int = 200, seed: int = 0) -> None:
    """Checks that an environment's values fit their spaces, and that one seed gives one episode.

    Args:
        env: An environment, its id, or a function that makes it.
        steps: How many random steps to take, twice.
        seed: Decides the episodes and the actions.

    Raises:
        SpaceError: An observation doesn't fit its space.
        NonFiniteError: An observation or a reward is NaN or infinite.
        EnvError: It doesn't follow the API, or the same seed gave another result.
    """
    with _playing(env, _RandomPolicy) as player:
        first, second = ([row for _, row in _steps(player, steps, seed)] for _ in range(2))
    for index, (ours, again) in enumerate(zip(first, second)):
        _require_finite(
            {
                "observation": ours["obs"],
                "reward": ours["reward"],
                "next observation": ours["next_obs"],
            },
            f"step {index}",
        )
        if not nest.equal(ours, again):
            raise EnvError(
                f"The same seed and actions gave another result at step {index}. Draw all random "
                "numbers from the seed that reset() gets, and reset all state there."
            )


def check_policy(
    policy: PolicySource, env: GymEnv | EnvSource, steps: int = 200, seed: int = 0
) -> None:
    """Checks that `act` gives finite actions that fit, and depends only on its arguments.

    Args:
        policy: A policy, or a class or function as `WorkerPool` takes it.
        env: An environment, its id, or a function that makes it.
        steps: How many steps to take.
        seed: Decides the episodes and the policy's noise.

    Raises:
        SpaceError: An action doesn't fit its space.
        NonFiniteError: An action is NaN or infinite.
        ConfigError: The same arguments gave another action.
    """
    with _playing(env, policy) as player:
        calls = [(*arguments, row["action"]) for arguments, row in _steps(player, steps, seed)]
        # In reverse, so that memory kept on the policy, and not in the state, shows.
        for index, (obs, state, rng, mask, action) in reversed(list(enumerate(calls))):
            _require_finite({"action": action}, f"step {index}")
            again = player.policy.act(obs, state, rng=rng, **mask_argument(mask)).action
            if not nest.equal(player.env.check_action(again), action):
                raise ConfigError(
                    f"{type(player.policy).__name__}.act gave another action for the same "
                    f"arguments at step {index}. Keep memory in Step.state, and draw only from rng."
                )


class _RandomPolicy(Policy):
    takes_mask = True

    def __init__(self, observation_space: SpaceLike, action_space: SpaceLike) -> None:
        super().__init__(Space.of(observation_space), Space.of(action_space))
        self._masks = ActionMasks(self.observation_space, self.action_space, enabled=True)

    def act(self, obs: Value, state: State = None, *, rng: Any = None, mask: Value = None) -> Step:
        legal = self._masks.combine(nest.take(obs, None), None if mask is None else mask[None], 1)
        return Step(self._masks.make_legal(self.action_space.sample(rng), legal[0], rng))


@contextlib.contextmanager
def _playing(env: GymEnv | EnvSource, policy: PolicySource) -> Iterator[Player]:
    """An environment that is made already stays open."""
    player = Player((lambda: env) if is_instance(env) else env, policy)
    try:
        yield player
    finally:
        player.close(env=not is_instance(env))


def _steps(player: Player, steps: int, seed: int) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each step's arguments to the policy, and the step itself, without its `info`."""
    for index in range(steps):
        if index == 0 or not player.playing:
            player.start(seeding.derive_seed(seed, index), index, explore=True)
        state = player.actor.state_after(player.reward)
        arguments = copy.deepcopy((player.env.obs, state, player.actor.rng, player.mask))
        yield arguments, {**player.step(), "info": {}}


def _require_finite(values: dict[str, Any], when: str) -> None:
    for name, leaf in nest.named_leaves(values, ""):
        if not np.isfinite(leaf).all():
            raise NonFiniteError(f"{name} holds NaN or infinity at {when}.")
