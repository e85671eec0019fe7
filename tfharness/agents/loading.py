"""An agent from a checkpoint, whichever algorithm wrote it."""

from __future__ import annotations

from typing import Any

from tfharness import checkpoint
from tfharness.agents.base import Agent, Env, agent_section
from tfharness.agents.ppo import PPO
from tfharness.agents.td3 import DDPG, TD3
from tfharness.system.files import PathLike

ALGORITHMS: dict[str, Any] = {agent.algorithm: agent for agent in (PPO, TD3, DDPG)}


def load_agent(path: PathLike, env: Env | None = None, **options: Any) -> Agent:
    path = checkpoint.locate(path)
    content = checkpoint.read(path)
    with checkpoint.parsing(path):
        algorithm = ALGORITHMS[agent_section(content, path)["algorithm"]]
    return algorithm.restore(content, path, env, **options)
