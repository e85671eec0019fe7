"""The settings of TD3, DDPG, SAC and DQN, and of their policies."""

from __future__ import annotations

import dataclasses
from typing import Sequence

from tfharness.config.base import (
    ACTIVATIONS,
    MAX_SEQ_LEN,
    PolicyConfig,
    flag,
    fraction,
    integer,
    not_negative,
    one_of,
    optional,
    scheduled,
    setting,
    sizes,
)
from tfharness.errors import check_number, check_positive
from tfharness.schedules import Scheduled


@dataclasses.dataclass(frozen=True)
class DeterministicPolicyConfig(PolicyConfig):
    """The settings of the policy that TD3 and DDPG train.

    Attributes:
        hidden_sizes: The widths of the hidden layers, in the actor and in each critic.
        activation: The hidden layers' activation: relu, tanh, elu, sigmoid, softplus or leaky_relu.
        obs_clip: Normalized observations are clipped to this many standard deviations, or
            not at all if it is None.
        obs_min_std: If None, each observation feature is divided by its own spread, so its
            unit doesn't matter. A number is a floor on that divisor, in the feature's unit.
        unnormalized_keys: The keys of a Dict observation that reach the network as they are.
        critics: How many critics there are. They learn from the lowest of their targets' values.
    """

    hidden_sizes: Sequence[int] = setting((256, 256), sizes)
    activation: str = setting("relu", one_of(*ACTIVATIONS))
    critics: int = setting(2, integer(1, 32))


@dataclasses.dataclass(frozen=True)
class TD3Config(DeterministicPolicyConfig):
    """TD3's settings.

    Attributes:
        hidden_sizes: The widths of the hidden layers, in the actor and in each critic.
        activation: The hidden layers' activation: relu, tanh, elu, sigmoid, softplus or leaky_relu.
        obs_clip: Normalized observations are clipped to this many standard deviations, or
            not at all if it is None.
        obs_min_std: If None, each observation feature is divided by its own spread, so its
            unit doesn't matter. A number is a floor on that divisor, in the feature's unit.
        unnormalized_keys: The keys of a Dict observation that reach the network as they are.
        critics: How many critics there are. They learn from the lowest of their targets' values.
        replay_capacity: How many transitions the replay buffer keeps.
        warmup_steps: How many steps fill the replay buffer before updates begin.
        batch_size: The transitions that one update samples.
        updates_per_step: The critics' updates for each step of the environment.
        steps_per_iteration: The steps that one call of `train` takes. It has no effect on
            what is learned.
        gamma: The discount of each later step's reward.
        learning_rate: The actor's Adam learning rate. It may be a `Schedule`.
        critic_learning_rate: The critics' Adam learning rate. It may be a `Schedule`.
        max_grad_norm: Gradients are scaled down to this norm, or never if it is None.
        policy_delay: The actor and the targets are updated once in this many critic updates.
        tau: The share of the way that the targets then move towards the networks.
        target_noise: The standard deviation of the noise that smooths the target's action,
            where 1 is half a Box's width.
        target_noise_clip: The largest size of that noise, in the same unit.
        normalize_obs: Whether the observation normalizer learns. It is fitted to the first
            steps, and then changes only for a feature that outgrows its scale.
        use_action_mask: Whether to keep to the legal choices, if the environment names them.
        use_cnn: Whether a uint8 image goes through a CNN. If not, or if `network` is given,
            its pixels are features like any other.
        random_warmup: Whether the warm-up's actions are uniformly random, or the policy's own.
        critic_warmup_updates: The actor stays as it is for this many updates of the critics,
            which protects an actor that starts out good.
        imitation_updates: For this many updates the policy is drawn, less and less, towards the
            one that the run began with, which protects a policy that starts out good.
    """

    replay_capacity: int = setting(1_000_000, integer(1))
    warmup_steps: int = setting(1000, integer(0))
    batch_size: int = setting(128, integer(1, 2**20))
    updates_per_step: float = setting(1, check_positive)
    steps_per_iteration: int = setting(200, integer(1))
    gamma: float = setting(0.98, fraction)
    learning_rate: Scheduled = setting(1e-3, scheduled(check_number, 0))
    critic_learning_rate: Scheduled = setting(1e-3, scheduled(check_number, 0))
    max_grad_norm: float | None = setting(None, optional(check_positive))
    policy_delay: int = setting(2, integer(1))
    tau: float = setting(0.01, fraction)
    target_noise: float = setting(0.2, not_negative)
    target_noise_clip: float = setting(0.5, not_negative)
    normalize_obs: bool = setting(True, flag)
    use_action_mask: bool = setting(True, flag)
    use_cnn: bool = setting(True, flag)
    random_warmup: bool = setting(True, flag)
    critic_warmup_updates: int = setting(0, integer(0))
    imitation_updates: int = setting(0, integer(0))


@dataclasses.dataclass(frozen=True)
class DDPGConfig(TD3Config):
    """DDPG's settings: TD3 without twin critics, target smoothing and delayed updates.

    Attributes:
        hidden_sizes: The widths of the hidden layers, in the actor and in each critic.
        activation: The hidden layers' activation: relu, tanh, elu, sigmoid, softplus or leaky_relu.
        obs_clip: Normalized observations are clipped to this many standard deviations, or
            not at all if it is None.
        obs_min_std: If None, each observation feature is divided by its own spread, so its
            unit doesn't matter. A number is a floor on that divisor, in the feature's unit.
        unnormalized_keys: The keys of a Dict observation that reach the network as they are.
        critics: How many critics there are. They learn from the lowest of their targets' values.
        replay_capacity: How many transitions the replay buffer keeps.
        warmup_steps: How many steps fill the replay buffer before updates begin.
        batch_size: The transitions that one update samples.
        updates_per_step: The critics' updates for each step of the environment.
        steps_per_iteration: The steps that one call of `train` takes. It has no effect on
            what is learned.
        gamma: The discount of each later step's reward.
        learning_rate: The actor's Adam learning rate. It may be a `Schedule`.
        critic_learning_rate: The critics' Adam learning rate. It may be a `Schedule`.
        max_grad_norm: Gradients are scaled down to this norm, or never if it is None.
        policy_delay: The actor and the targets are updated once in this many critic updates.
        tau: The share of the way that the targets then move towards the networks.
        target_noise: The standard deviation of the noise that smooths the target's action,
            where 1 is half a Box's width.
        target_noise_clip: The largest size of that noise, in the same unit.
        normalize_obs: Whether the observation normalizer learns. It is fitted to the first
            steps, and then changes only for a feature that outgrows its scale.
        use_action_mask: Whether to keep to the legal choices, if the environment names them.
        use_cnn: Whether a uint8 image goes through a CNN. If not, or if `network` is given,
            its pixels are features like any other.
        random_warmup: Whether the warm-up's actions are uniformly random, or the policy's own.
        critic_warmup_updates: The actor stays as it is for this many updates of the critics,
            which protects an actor that starts out good.
        imitation_updates: For this many updates the policy is drawn, less and less, towards the
            one that the run began with, which protects a policy that starts out good.
    """

    critics: int = setting(1, integer(1, 32))
    policy_delay: int = setting(1, integer(1))
    tau: float = setting(0.005, fraction)
    target_noise: float = setting(0.0, not_negative)


@dataclasses.dataclass(frozen=True)
class SACConfig(DeterministicPolicyConfig):
    """SAC's settings.

    Attributes:
        hidden_sizes: The widths of the hidden layers, in the actor and in each critic.
        activation: The hidden layers' activation: relu, tanh, elu, sigmoid, softplus or leaky_relu.
        obs_clip: Normalized observations are clipped to this many standard deviations, or
            not at all if it is None.
        obs_min_std: If None, each observation feature is divided by its own spread, so its
            unit doesn't matter. A number is a floor on that divisor, in the feature's unit.
        unnormalized_keys: The keys of a Dict observation that reach the network as they are.
        critics: How many critics there are. They learn from the lowest of their targets' values.
        replay_capacity: How many transitions the replay buffer keeps.
        warmup_steps: How many steps fill the replay buffer before updates begin.
        batch_size: The transitions that one update samples.
        updates_per_step: The updates for each step of the environment. It may be a fraction.
        steps_per_iteration: The steps that one call of `train` takes. It has no effect on
            what is learned.
        gamma: The discount of each later step's reward.
        max_grad_norm: Gradients are scaled down to this norm, or never if it is None.
        tau: The share of the way that the targets move towards the networks in each update.
        normalize_obs: Whether the observation normalizer learns. It is fitted to the first
            steps, and then changes only for a feature that outgrows its scale.
        use_action_mask: Whether to keep to the legal choices, if the environment names them.
        use_cnn: Whether a uint8 image goes through a CNN. If not, or if `network` is given,
            its pixels are features like any other.
        random_warmup: Whether the warm-up's actions are uniformly random, or the policy's own.
        imitation_updates: For this many updates the policy is drawn, less and less, towards the
            one that the run began with, which protects a policy that starts out good.
        learning_rate: The Adam learning rate of the actor and the temperature. It may be a
            `Schedule`.
        critic_learning_rate: The critics' Adam learning rate. It may be a `Schedule`.
        initial_temperature: Where the weight of the entropy starts.
        target_entropy: The entropy for each number of the action that the temperature is tuned to.
        critic_warmup_updates: The actor stays as it is for this many updates of the critics,
            which protects an actor that starts out good.
    """

    replay_capacity: int = setting(1_000_000, integer(1))
    warmup_steps: int = setting(1000, integer(0))
    batch_size: int = setting(128, integer(1, 2**20))
    updates_per_step: float = setting(1, check_positive)
    steps_per_iteration: int = setting(200, integer(1))
    gamma: float = setting(0.99, fraction)
    max_grad_norm: float | None = setting(None, optional(check_positive))
    tau: float = setting(0.03, fraction)  # later rewards reach a value only through the targets
    normalize_obs: bool = setting(True, flag)
    use_action_mask: bool = setting(True, flag)
    use_cnn: bool = setting(True, flag)
    random_warmup: bool = setting(True, flag)
    imitation_updates: int = setting(0, integer(0))
    learning_rate: Scheduled = setting(1e-3, scheduled(check_number, 0))
    critic_learning_rate: Scheduled = setting(1e-3, scheduled(check_number, 0))
    initial_temperature: float = setting(0.2, check_positive)
    target_entropy: float = setting(-1.0, check_number)
    critic_warmup_updates: int = setting(0, integer(0))


@dataclasses.dataclass(frozen=True)
class GreedyPolicyConfig(PolicyConfig):
    """The settings of the policy that DQN trains.

    Attributes:
        hidden_sizes: The widths of the hidden layers.
        activation: The hidden layers' activation: relu, tanh, elu, sigmoid, softplus or leaky_relu.
        obs_clip: Normalized observations are clipped to this many standard deviations, or
            not at all if it is None.
        obs_min_std: If None, each observation feature is divided by its own spread, so its
            unit doesn't matter. A number is a floor on that divisor, in the feature's unit.
        unnormalized_keys: The keys of a Dict observation that reach the network as they are.
        dueling: Whether the head learns the state's value apart from each action's advantage.
        lstm_size: The units of an LSTM after the hidden layers, or 0 for none.
    """

    hidden_sizes: Sequence[int] = setting((128, 128), sizes)
    activation: str = setting("relu", one_of(*ACTIVATIONS))
    dueling: bool = setting(True, flag)
    lstm_size: int = setting(0, integer(0, 4096))


@dataclasses.dataclass(frozen=True)
class DQNConfig(GreedyPolicyConfig):
    """DQN's settings.

    Attributes:
        hidden_sizes: The widths of the hidden layers.
        activation: The hidden layers' activation: relu, tanh, elu, sigmoid, softplus or leaky_relu.
        obs_clip: Normalized observations are clipped to this many standard deviations, or
            not at all if it is None.
        obs_min_std: If None, each observation feature is divided by its own spread, so its
            unit doesn't matter. A number is a floor on that divisor, in the feature's unit.
        unnormalized_keys: The keys of a Dict observation that reach the network as they are.
        dueling: Whether the head learns the state's value apart from each action's advantage.
        lstm_size: The units of an LSTM after the hidden layers, or 0 for none.
        replay_capacity: How many transitions the replay buffer keeps.
        warmup_steps: How many steps fill the replay buffer before updates begin.
        batch_size: The transitions that one update samples, or for an LSTM the sequences.
        updates_per_step: The updates for each step of the environment. It may be a fraction.
        steps_per_iteration: The steps that one call of `train` takes. It has no effect on
            what is learned.
        gamma: The discount of each later step's reward.
        max_grad_norm: Gradients are scaled down to this norm, or never if it is None.
        tau: The share of the way that the targets move towards the networks in each update.
        normalize_obs: Whether the observation normalizer learns. It is fitted to the first
            steps, and then changes only for a feature that outgrows its scale.
        use_action_mask: Whether to keep to the legal choices, if the environment names them.
        use_cnn: Whether a uint8 image goes through a CNN. If not, or if `network` is given,
            its pixels are features like any other.
        random_warmup: Whether the warm-up's actions are uniformly random, or the policy's own.
        learning_rate: Adam's learning rate. It may be a `Schedule`.
        double_q: Whether the network picks the next action, and the target only values it.
        n_steps: How many real rewards a target sums before it relies on a value.
        priority_exponent: A transition is sampled in proportion to its error to this power.
            0 samples evenly.
        importance_exponent: How fully the loss makes up for that, from 0 to 1. It may be a
            `Schedule`.
        max_seq_len: The longest run of steps that an LSTM's gradient flows through.
    """

    replay_capacity: int = setting(1_000_000, integer(1))
    warmup_steps: int = setting(1000, integer(0))
    batch_size: int = setting(64, integer(1, 2**20))
    updates_per_step: float = setting(0.25, check_positive)
    steps_per_iteration: int = setting(200, integer(1))
    gamma: float = setting(0.99, fraction)
    max_grad_norm: float | None = setting(10.0, optional(check_positive))
    tau: float = setting(0.02, fraction)
    normalize_obs: bool = setting(True, flag)
    use_action_mask: bool = setting(True, flag)
    use_cnn: bool = setting(True, flag)
    random_warmup: bool = setting(True, flag)
    learning_rate: Scheduled = setting(5e-4, scheduled(check_number, 0))
    double_q: bool = setting(True, flag)
    n_steps: int = setting(3, integer(1, MAX_SEQ_LEN))
    priority_exponent: float = setting(0.5, fraction)
    importance_exponent: Scheduled = setting(0.5, scheduled(check_number, 0, 1))
    max_seq_len: int = setting(16, integer(1, MAX_SEQ_LEN))
