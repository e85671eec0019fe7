"""An agent from a checkpoint, whichever algorithm wrote it."""

from __future__ import annotations

import contextlib
from typing import Any

from tfharness import checkpoint
from tfharness.agents.base import Agent
from tfharness.agents.dqn import DQN
from tfharness.agents.ppo import PPO
from tfharness.agents.sac import SAC
from tfharness.agents.saved import agent_section
from tfharness.agents.td3 import DDPG, TD3
from tfharness.errors import ConfigError
from tfharness.policies.loading import restore_policy
from tfharness.rollout.envs.batching import Env
from tfharness.system.files import PathLike

ALGORITHMS: dict[str, Any] = {"ppo": PPO, "td3": TD3, "ddpg": DDPG, "sac": SAC, "dqn": DQN}


def load_agent(path: PathLike, env: Env | None = None, **options: Any) -> Agent:
    """Loads an agent of whichever algorithm wrote the checkpoint, to train on or to act.

    Args:
        path: A checkpoint, or a run folder for its latest one.
        env: The environment. It may be left out if it was given as an id.
        **options: Arguments of the agent's constructor, such as `workers` or `network`.

    Raises:
        CheckpointError: The file is missing or damaged, or doesn't fit the environment.
        ConfigError: The environment is needed, and wasn't given.
    """
    path = checkpoint.locate(path)
    content = checkpoint.read(path)
    with checkpoint.parsing(path):
        algorithm = ALGORITHMS[agent_section(content, path)["algorithm"]]
    return algorithm.restore(content, path, env, **options)


def algorithm_for(path: PathLike) -> str:
    """Returns the name of the algorithm that best trains on from a checkpoint or a policy."""
    path = checkpoint.locate(path, checkpoint.BEST)
    content = checkpoint.read(path, replay=False)
    with checkpoint.parsing(path):
        if "agent" in content:
            return ALGORITHMS[content["agent"]["algorithm"]].algorithm
    with restore_policy(content, path) as policy:
        for agent in (SAC, TD3, DQN):
            with contextlib.suppress(ConfigError):
                policy.as_trainable(agent.policy_type.kind)
                return agent.algorithm
    return PPO.algorithm
