"""Graph-mode TensorFlow for reinforcement learning, the same on TF 1.15 and TF 2.

Names are imported on first use, so TensorFlow loads only when something needs a graph.
"""

from __future__ import annotations

from tfharness.lazy import lazy_exports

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
    "agents.tutor": "Tutor",
    "agents.td3": "DDPG TD3",
    "agents.loading": "load_agent",
    "recording": "Recording",
    "testing": "testing",
}
__all__, __getattr__ = lazy_exports(__name__, _EXPORTS)
