"""Graph-mode TensorFlow for reinforcement learning, the same on TF 1.15 and TF 2.

Names are imported on first use, so TensorFlow loads only when something needs a graph.
"""

from __future__ import annotations

import importlib
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "errors": "HarnessError HarnessWarning CheckpointError ConfigError EnvError FeedError "
    "FileError NonFiniteError ScopeError SpaceError WorkerError",
    "schedules": "Schedule",
    "spaces": "Space",
    "graph.scope": "GraphScope",
    "graph.normalizer": "Normalizer",
    "graph.layers": "Dense MLP",
    "graph.recurrent": "LSTMCell seq_lens_placeholder unroll",
    "graph.optimizers": "Adam",
    "graph.compat": "load_keras",
    "rollout.policy": "Actor Policy Step",
    "rollout.vector": "Batched VectorEnv",
    "rollout.batch": "Batch Evaluation",
    "rollout.replay": "ReplayBuffer",
    "rollout.exploration": "Exploration ExplorationContext EpsilonGreedy GaussianNoise "
    "OrnsteinUhlenbeckNoise",
    "rollout.pool": "WorkerPool",
    "policies.loading": "load_policy",
    "policies.export": "export_policy",
    "config": "DDPGConfig PPOConfig TD3Config",
    "agents.ppo": "PPO",
    "agents.td3": "DDPG TD3",
    "agents.loading": "load_agent",
    "recording": "Recording",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "testing":
        return importlib.import_module("tfharness.testing")
    if name not in _HOMES:
        raise AttributeError(f"module 'tfharness' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"tfharness.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
