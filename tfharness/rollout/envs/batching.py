"""One `VectorEnv` from whatever a user gave as `env`."""

from __future__ import annotations

import copy
import functools
from typing import Any, Union, cast

from tfharness.errors import ConfigError, EnvError
from tfharness.rollout.envs.gymnasium_vector import GymnasiumVectorEnv, copy_in_process
from tfharness.rollout.envs.making import EnvKwargs, EnvSource, GymEnv, make_env
from tfharness.rollout.envs.registry import WithRegistry
from tfharness.rollout.envs.serial import SerialEnvs
from tfharness.rollout.envs.sharded import ShardedEnvs
from tfharness.rollout.vector import Batched, VectorEnv

#: `Any` stands for gymnasium's vector environments, since gymnasium may not be installed.
Env = Union[EnvSource, Batched, Any]


def make_vector_env(
    source: Env,
    num_envs: int,
    workers: int = 0,
    ray: str | None = None,
    env_kwargs: EnvKwargs | None = None,
) -> VectorEnv:
    """Returns `num_envs` environments, in this process or spread over workers.

    A vector environment that has a size of its own keeps it.
    """
    if is_instance(source) and _is_vector(source) and not isinstance(source, VectorEnv):
        if workers or ray or env_kwargs:
            raise ConfigError(
                "This vector environment is made already, so it takes no workers and no "
                "env_kwargs. Pass th.Batched(lambda num_envs: ...) in its place."
            )
        return GymnasiumVectorEnv(source, borrowed=True)
    if not (workers or ray):
        return _make_batch(source, env_kwargs, num_envs)
    make = WithRegistry(functools.partial(_make_share, source, env_kwargs), source)
    return ShardedEnvs(make, num_envs, workers, ray)


def borrow(env: GymEnv) -> VectorEnv:
    """Returns a `VectorEnv` over an environment that its owner has made, and will close."""
    if isinstance(env, VectorEnv):
        return env
    return GymnasiumVectorEnv(env, True) if _is_vector(env) else SerialEnvs([env], True)


def separate_source(source: Env, envs: VectorEnv) -> Env:
    """Returns a source of environments like `source`'s, which shares none with its `envs`."""

    def make(**env_kwargs: object) -> GymEnv:
        made = source if is_instance(source) else make_env(cast(EnvSource, source), env_kwargs)
        if made is not source and not (isinstance(envs, SerialEnvs) and envs.holds(made)):
            return made
        try:
            return copy_in_process(made) if _is_vector(made) else copy.deepcopy(made)
        except Exception as error:
            raise EnvError(
                f"Can't copy the training environment to evaluate in ({error}). Pass another as "
                "evaluate(env=...)."
            ) from None

    return source if isinstance(source, Batched) else make


def is_instance(source: Env) -> bool:
    """Returns whether `source` is an environment itself, and not a way to make one."""
    return hasattr(source, "step") and not isinstance(source, type)


def _is_vector(env: GymEnv) -> bool:
    return "single_observation_space" in dir(env)


def _make_batch(source: Env, env_kwargs: EnvKwargs | None, num_envs: int) -> VectorEnv:
    if isinstance(source, Batched):
        made = source.make(num_envs, **(env_kwargs or {}))
        if not isinstance(made, VectorEnv) and hasattr(made, "unwrapped"):
            envs = GymnasiumVectorEnv(made)
            if num_envs == 1 or envs.num_envs != num_envs or envs.keeps_rows_apart:
                return envs
            envs.close()  # or the result would depend on how workers share them
            return ShardedEnvs(functools.partial(_make_batch, source, env_kwargs), num_envs)
        if not hasattr(made, "num_envs"):
            made.num_envs = num_envs
        return made
    first = make_env(source, env_kwargs)
    if isinstance(first, VectorEnv):
        return first
    if _is_vector(first):
        return GymnasiumVectorEnv(first)
    return SerialEnvs([first, *(make_env(source, env_kwargs) for _ in range(num_envs - 1))])


def _make_share(source: Env, env_kwargs: EnvKwargs | None, num_envs: int) -> VectorEnv:
    envs = _make_batch(source, env_kwargs, num_envs)
    if envs.num_envs != num_envs:
        envs.close()
        raise ConfigError(
            f"A worker needs {num_envs} environments, and got a vector of {envs.num_envs}. Pass "
            "th.Batched(lambda num_envs: ...), which is told how many to make."
        )
    return envs
