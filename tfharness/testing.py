"""Checks for your own environments and policies. Each raises an error that names the fault."""

from __future__ import annotations

import contextlib
import copy
from typing import Any

import numpy as np

from tfharness.errors import ConfigError, EnvError, NonFiniteError
from tfharness.rollout.envs.checked import CheckedEnv
from tfharness.rollout.envs.making import EnvSource, GymEnv, make_env
from tfharness.rollout.masks import ActionMasks
from tfharness.rollout.policy import mask_argument
from tfharness.rollout.pool import Player, PolicySource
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
    checked = CheckedEnv(make_env(_source(env)))
    first, second = (_play_randomly(checked, steps, seed) for _ in range(2))
    if checked.env is not env:
        checked.close()
    for index, (ours, again) in enumerate(zip(first, second)):
        _require_finite(dict(zip(("observation", "reward"), ours)), f"step {index}")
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
    with contextlib.ExitStack() as stack:
        player = Player(_source(env), policy)
        stack.callback(player.policy.close if player.env.env is env else player.close)
        calls = _record_calls(player, steps, seed)
        # In reverse, so that memory kept on the policy, and not in the state, shows.
        for index, (obs, state, rng, mask, action) in reversed(list(enumerate(calls))):
            _require_finite({"action": action}, f"step {index}")
            again = player.policy.act(obs, state, rng=rng, **mask_argument(mask)).action
            if not nest.equal(player.env.check_action(again), action):
                raise ConfigError(
                    f"{type(player.policy).__name__}.act gave another action for the same "
                    f"arguments at step {index}. Keep memory in Step.state, and draw only from rng."
                )


def _source(env: GymEnv | EnvSource) -> EnvSource:
    return (lambda: env) if hasattr(env, "step") and not isinstance(env, type) else env


def _play_randomly(env: CheckedEnv, steps: int, seed: int) -> list[Any]:
    rng = seeding.stream(seed, "actions")
    masks = ActionMasks(env.observations, env.actions, enabled=True)
    results = [(env.reset(seed),)]
    for index in range(steps):
        given = None if env.mask is None else env.mask[None]
        mask = masks.combine(nest.take(env.obs, None), given, 1)
        masks.require_legal_action(mask, lambda _: f"at step {len(results) - 1}")
        result: Any = env.step(masks.make_legal(env.actions.sample(rng), mask[0], rng))
        results.append(result)
        if any(result[2:]):
            results.append((env.reset(seeding.derive_seed(seed, index)),))
    return results


def _record_calls(player: Player, steps: int, seed: int) -> list[tuple[Any, ...]]:
    calls = []
    for index in range(steps):
        if not player.playing:
            player.start(seeding.derive_seed(seed, index), index, explore=True)
        state = player.actor.state_after(player.reward)
        arguments = copy.deepcopy((player.env.obs, state, player.actor.rng, player.mask))
        calls.append((*arguments, player.step()["action"]))
    return calls


def _require_finite(values: dict[str, Any], when: str) -> None:
    for name, leaf in nest.named_leaves(values, ""):
        if not np.isfinite(leaf).all():
            raise NonFiniteError(f"{name} holds NaN or infinity at {when}.")
