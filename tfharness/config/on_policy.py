"""The settings of PPO and of its policy."""

from __future__ import annotations

import dataclasses
from typing import Sequence

from tfharness.config.base import (
    MAX_SEQ_LEN,
    PolicyConfig,
    each,
    flag,
    fraction,
    integer,
    optional,
    scheduled,
    setting,
    sizes,
)
from tfharness.errors import check_number, check_positive
from tfharness.schedules import Scheduled


@dataclasses.dataclass(frozen=True)
class StochasticPolicyConfig(PolicyConfig):
    """The settings of the policy that PPO trains.

    Attributes:
        hidden_sizes: The widths of the hidden layers, in the actor and in each critic.
        activation: The hidden layers' activation: relu, tanh, elu, sigmoid, softplus or leaky_relu.
        obs_clip: Normalized observations are clipped to this many standard deviations, or
            not at all if it is None.
        obs_min_std: If None, each observation feature is divided by its own spread, so its
            unit doesn't matter. A number is a floor on that divisor, in the feature's unit.
        unnormalized_keys: The keys of a Dict observation that reach the network as they are.
        lstm_size: The units of an LSTM after the hidden layers, or 0 for none.
        use_prev_action: Whether the previous action is an input, beside the observation.
        use_prev_reward: Whether the previous reward is an input, beside the observation.
        rescale_actions: Whether outputs of -1 and 1 mean the bounds of a Box. If not, outputs
            are in the Box's own units.
    """

    lstm_size: int = setting(0, integer(0, 4096))
    use_prev_action: bool = setting(False, flag)
    use_prev_reward: bool = setting(False, flag)
    rescale_actions: bool = setting(True, flag)


@dataclasses.dataclass(frozen=True)
class PPOConfig(StochasticPolicyConfig):
    """PPO's settings. An iteration collects `num_envs * rollout_steps` steps, then trains on them.

    Attributes:
        hidden_sizes: The widths of the hidden layers, in the actor and in the critic. None means
            two of 64, or none after a CNN that sees the whole observation.
        activation: The hidden layers' activation: relu, tanh, elu, sigmoid, softplus or leaky_relu.
        obs_clip: Normalized observations are clipped to this many standard deviations, or
            not at all if it is None.
        obs_min_std: If None, each observation feature is divided by its own spread, so its
            unit doesn't matter. A number is a floor on that divisor, in the feature's unit.
        unnormalized_keys: The keys of a Dict observation that reach the network as they are.
        lstm_size: The units of an LSTM after the hidden layers, or 0 for none.
        use_prev_action: Whether the previous action is an input, beside the observation.
        use_prev_reward: Whether the previous reward is an input, beside the observation.
        rescale_actions: Whether outputs of -1 and 1 mean the bounds of a Box. If not, outputs
            are in the Box's own units.
        num_envs: How many copies of the environment are stepped together.
        rollout_steps: The steps that each copy takes in one iteration.
        epochs: How many times an update goes through the rollout.
        minibatch_size: About how many steps a minibatch has, for an LSTM too. An epoch is
            split evenly.
        max_seq_len: The longest run of steps that an LSTM's gradient flows through.
        gamma: The discount of each later step's reward.
        gae_lambda: How far advantages rely on real rewards (1) rather than on the critic (0).
        clip_ratio: An update gains nothing by changing an action's probability by more than
            this share. It may be a `Schedule`.
        entropy_coef: The weight of a bonus for staying random. It may be a `Schedule`.
        learning_rate: The actor's Adam learning rate. It may be a `Schedule`.
        critic_learning_rate: The critic's Adam learning rate. It may be a `Schedule`.
        target_kl: If set, the actor's learning rate is steered so that each iteration moves
            the policy by this KL divergence. It may be a `Schedule`.
        max_grad_norm: Gradients are scaled down to this norm, or never if it is None.
        action_std: The noise of continuous actions, which may be a `Schedule`. If None, it
            is learned.
        initial_std: Where a learned noise starts.
        std_factors: A factor on the noise of each continuous action, if they should differ.
        normalizer_steps: The observation normalizer learns for this many steps: for ever if
            None, and never if 0.
        warmup_steps: Only the critic learns for this many steps, which protects an actor
            that starts out good.
        use_action_mask: Whether to keep to the legal choices, if the environment names them.
        use_cnn: Whether a uint8 image goes through a CNN. If not, or if `network` is given,
            its pixels are features like any other.
    """

    hidden_sizes: Sequence[int] | None = setting(None, optional(sizes))  # type: ignore[assignment]
    num_envs: int = setting(8, integer(1, 65_536))
    rollout_steps: int = setting(128, integer(1))
    epochs: int = setting(10, integer(1))
    minibatch_size: int = setting(128, integer(1))
    max_seq_len: int = setting(16, integer(1, MAX_SEQ_LEN))
    gamma: float = setting(0.99, fraction)
    gae_lambda: float = setting(0.95, fraction)
    clip_ratio: Scheduled = setting(0.2, scheduled(check_positive))
    entropy_coef: Scheduled = setting(0.0, scheduled(check_number, 0))
    learning_rate: Scheduled = setting(3e-4, scheduled(check_number, 0))
    critic_learning_rate: Scheduled = setting(1e-3, scheduled(check_number, 0))
    target_kl: Scheduled | None = setting(None, optional(scheduled(check_positive)))
    max_grad_norm: float | None = setting(0.5, optional(check_positive))
    action_std: Scheduled | None = setting(None, optional(scheduled(check_positive)))
    initial_std: float = setting(0.6, check_positive)
    std_factors: Sequence[float] | None = setting(None, optional(each(check_positive)))
    normalizer_steps: int | None = setting(None, optional(integer(0)))
    warmup_steps: int = setting(0, integer(0))
    use_action_mask: bool = setting(True, flag)
    use_cnn: bool = setting(True, flag)
