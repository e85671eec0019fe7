"""Checks for your own environments and policies. Each raises an error that names the fault."""

from __future__ import annotations

import contextlib
import copy
from typing import Any

import numpy as np

from tfharness.errors import ConfigError, EnvError, NonFiniteError
from tfharness.rollout.envs.checked import CheckedEnv, EnvSource
from tfharness.rollout.policy import Policy
from tfharness.rollout.pool import Lane, PolicySource
from tfharness.system import nest, seeding


def check_env(env: Any, steps: int = 200, seed: int = 0) -> None:
    """That values fit their spaces and are finite, and that one seed gives one episode.

    `env` is an environment, its id or a function that makes it.
    """
    checked = CheckedEnv(_source(env))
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


def check_policy(policy: PolicySource, env: Any, steps: int = 200, seed: int = 0) -> None:
    """That `act` gives finite actions that fit, and depends only on its arguments.

    `policy` is a policy, or a class or function as `WorkerPool` takes it.
    """
    with contextlib.ExitStack() as stack:
        lane = Lane(_source(env), policy)
        stack.callback(lane.policy.close if lane.env.env is env else lane.close)
        calls = _record_calls(lane, steps, seed)
        # In reverse, so that memory kept on the policy, and not in the state, shows.
        for index, (obs, state, rng, action) in reversed(list(enumerate(calls))):
            _require_finite({"action": action}, f"step {index}")
            if not nest.equal(
                lane.env.check_action(lane.policy.act(obs, state, rng=rng).action), action
            ):
                raise ConfigError(
                    f"{type(lane.policy).__name__}.act gave another action for the same arguments "
                    f"at step {index}. Keep memory in Step.state, and draw only from rng."
                )


def _source(env: Any) -> EnvSource:
    return (lambda: env) if hasattr(env, "step") and not isinstance(env, type) else env


def _play_randomly(env: CheckedEnv, steps: int, seed: int) -> list[Any]:
    rng, results = seeding.stream(seed, "actions"), [(env.reset(seed),)]
    for index in range(steps):
        result: Any = env.step(env.actions.sample(rng))
        results.append(result)
        if any(result[2:]):
            results.append((env.reset(seeding.derive_seed(seed, index)),))
    return results


def _record_calls(lane: Lane, steps: int, seed: int) -> list[tuple[Any, ...]]:
    policy: Policy = lane.policy
    calls: list[tuple[Any, ...]] = []
    for index in range(steps):
        if not lane.playing:
            lane.start(seeding.derive_seed(seed, index), index, explore=True)
        actor = lane.actor
        state = actor.state if lane.reward is None else policy.with_reward(actor.state, lane.reward)
        arguments = copy.deepcopy((lane.env.obs, state, actor.rng))
        calls.append((*arguments, lane.step()["action"]))
    return calls


def _require_finite(values: dict[str, Any], when: str) -> None:
    for name, leaf in nest.named_leaves(values, ""):
        if not np.isfinite(leaf).all():
            raise NonFiniteError(f"{name} holds NaN or infinity at {when}.")
