"""One `VectorEnv` from whatever a user gave as `env`."""

from __future__ import annotations

import functools
from typing import Union

from tfharness.rollout.envs.making import EnvSource
from tfharness.rollout.envs.serial import SerialEnvs
from tfharness.rollout.envs.sharded import ShardedEnvs
from tfharness.rollout.vector import Batched, VectorEnv

Env = Union[EnvSource, Batched]


def make_vector_env(
    source: Env, num_envs: int, workers: int = 0, ray: str | None = None
) -> VectorEnv:
    """Returns `num_envs` environments, in this process or spread over workers."""
    make = source.make if isinstance(source, Batched) else functools.partial(SerialEnvs, source)
    return ShardedEnvs(make, num_envs, workers, ray) if workers or ray else make(num_envs)
