"""The settings of policies and agents: frozen, checked when made, and free of TensorFlow."""

from tfharness.config.base import ACTIVATIONS, MAX_LAYER_SIZE, Config, PolicyConfig
from tfharness.config.off_policy import (
    DDPGConfig,
    DeterministicPolicyConfig,
    DQNConfig,
    GreedyPolicyConfig,
    SACConfig,
    TD3Config,
)
from tfharness.config.on_policy import PPOConfig, StochasticPolicyConfig

__all__ = [
    "ACTIVATIONS",
    "MAX_LAYER_SIZE",
    "Config",
    "DDPGConfig",
    "DQNConfig",
    "DeterministicPolicyConfig",
    "GreedyPolicyConfig",
    "PPOConfig",
    "PolicyConfig",
    "SACConfig",
    "StochasticPolicyConfig",
    "TD3Config",
]
