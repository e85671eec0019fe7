"""The settings of policies and agents: frozen, checked when made, and free of TensorFlow."""

from __future__ import annotations

import dataclasses
import difflib
import functools
from typing import Any, Callable, Mapping, Sequence, TypeVar

from tfharness.errors import ConfigError, check_integer, check_number, check_positive
from tfharness.schedules import Scheduled, check_scheduled

ACTIVATIONS = ("relu", "tanh", "elu", "sigmoid", "softplus", "leaky_relu")
MAX_LAYER_SIZE = 16_384
MAX_SEQ_LEN = 1024

_Check = Callable[[str, Any], Any]
_Config = TypeVar("_Config", bound="Config")


def _setting(default: Any, check: _Check) -> Any:
    return dataclasses.field(default=default, metadata={"check": check})


def _integer(low: int, high: float = float("inf")) -> _Check:
    return functools.partial(check_integer, low=low, high=high)


def _optional(check: _Check) -> _Check:
    return lambda name, value: None if value is None else check(name, value)


def _each(check: _Check) -> _Check:
    def check_each(name: str, values: Any) -> tuple[Any, ...]:
        if isinstance(values, str) or not hasattr(values, "__iter__"):
            raise ConfigError(f"{name} must be a list, not {values!r}.")
        return tuple(check(f"Each of {name}", value) for value in values)

    return check_each


def _scheduled(check: Callable[..., Any], *bounds: float) -> _Check:
    return lambda name, value: check_scheduled(name, value, check, *bounds)


def _one_of(*allowed: Any) -> _Check:
    def check(name: str, value: Any) -> Any:
        if value not in allowed:
            raise ConfigError(
                f"{name} must be one of {', '.join(map(str, allowed))}, not {value!r}."
            )
        return allowed[allowed.index(value)]

    return check


_flag = _one_of(False, True)
_fraction = functools.partial(check_number, low=0, high=1)
_not_negative = functools.partial(check_number, low=0)
_sizes = _each(_integer(1, MAX_LAYER_SIZE))


@dataclasses.dataclass(frozen=True)
class Config:
    """Frozen settings. Making one with a bad value raises a `ConfigError` that names it."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = field.metadata["check"](field.name, getattr(self, field.name))
            object.__setattr__(self, field.name, value)

    def replace(self: _Config, **changes: Any) -> _Config:
        """Returns a copy with some settings changed.

        Args:
            **changes: New values, by name. A schedule may be given as its points.

        Raises:
            ConfigError: A name is unknown, or a value can't be used.
        """
        known = [field.name for field in dataclasses.fields(self)]
        for name in changes:
            if name not in known:
                close = difflib.get_close_matches(name, known) or known
                raise ConfigError(
                    f"There is no setting {name!r}. Did you mean: {', '.join(close)}?"
                )
        return dataclasses.replace(self, **changes)

    def to_dict(self) -> Mapping[str, Any]:
        """Returns the settings as plain data, from which the class can be made again."""
        return dataclasses.asdict(self)


@dataclasses.dataclass(frozen=True)
class PolicyConfig(Config):
    """The settings that every trainable policy has.

    Attributes:
        hidden_sizes: The widths of the hidden layers, in the actor and in each critic.
        activation: The hidden layers' activation: relu, tanh, elu, sigmoid, softplus or leaky_relu.
        obs_clip: Normalized observations are clipped to this many standard deviations, or
            not at all if it is None.
        obs_min_std: If None, each observation feature is divided by its own spread, so its
            unit doesn't matter. A number is a floor on that divisor, in the feature's unit.
    """

    hidden_sizes: Sequence[int] = _setting((64, 64), _sizes)
    activation: str = _setting("tanh", _one_of(*ACTIVATIONS))
    obs_clip: float | None = _setting(10.0, _optional(check_positive))
    obs_min_std: float | None = _setting(None, _optional(check_positive))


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
        lstm_size: The units of an LSTM after the hidden layers, or 0 for none.
        use_prev_action: Whether the previous action is an input, beside the observation.
        use_prev_reward: Whether the previous reward is an input, beside the observation.
        rescale_actions: Whether outputs of -1 and 1 mean the bounds of a Box. If not, outputs
            are in the Box's own units.
    """

    lstm_size: int = _setting(0, _integer(0, 4096))
    use_prev_action: bool = _setting(False, _flag)
    use_prev_reward: bool = _setting(False, _flag)
    rescale_actions: bool = _setting(True, _flag)


@dataclasses.dataclass(frozen=True)
class PPOConfig(StochasticPolicyConfig):
    """PPO's settings. An iteration collects `num_envs * rollout_steps` steps, then trains on them.

    Attributes:
        hidden_sizes: The widths of the hidden layers, in the actor and in each critic.
        activation: The hidden layers' activation: relu, tanh, elu, sigmoid, softplus or leaky_relu.
        obs_clip: Normalized observations are clipped to this many standard deviations, or
            not at all if it is None.
        obs_min_std: If None, each observation feature is divided by its own spread, so its
            unit doesn't matter. A number is a floor on that divisor, in the feature's unit.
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

    num_envs: int = _setting(8, _integer(1, 65_536))
    rollout_steps: int = _setting(256, _integer(1))
    epochs: int = _setting(10, _integer(1))
    minibatch_size: int = _setting(128, _integer(1))
    max_seq_len: int = _setting(16, _integer(1, MAX_SEQ_LEN))
    gamma: float = _setting(0.99, _fraction)
    gae_lambda: float = _setting(0.95, _fraction)
    clip_ratio: Scheduled = _setting(0.2, _scheduled(check_positive))
    entropy_coef: Scheduled = _setting(0.0, _scheduled(check_number, 0))
    learning_rate: Scheduled = _setting(3e-4, _scheduled(check_number, 0))
    critic_learning_rate: Scheduled = _setting(1e-3, _scheduled(check_number, 0))
    target_kl: Scheduled | None = _setting(None, _optional(_scheduled(check_positive)))
    max_grad_norm: float | None = _setting(0.5, _optional(check_positive))
    action_std: Scheduled | None = _setting(None, _optional(_scheduled(check_positive)))
    initial_std: float = _setting(0.6, check_positive)
    std_factors: Sequence[float] | None = _setting(None, _optional(_each(check_positive)))
    normalizer_steps: int | None = _setting(None, _optional(_integer(0)))
    warmup_steps: int = _setting(0, _integer(0))
    use_action_mask: bool = _setting(True, _flag)
    use_cnn: bool = _setting(True, _flag)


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
        critics: How many critics there are. They learn from the lowest of their targets' values.
    """

    hidden_sizes: Sequence[int] = _setting((256, 256), _sizes)
    activation: str = _setting("relu", _one_of(*ACTIVATIONS))
    critics: int = _setting(2, _integer(1, 32))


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
    """

    replay_capacity: int = _setting(1_000_000, _integer(1))
    warmup_steps: int = _setting(1000, _integer(0))
    batch_size: int = _setting(128, _integer(1, 2**20))
    updates_per_step: int = _setting(1, _integer(1))
    steps_per_iteration: int = _setting(200, _integer(1))
    gamma: float = _setting(0.98, _fraction)
    learning_rate: Scheduled = _setting(1e-3, _scheduled(check_number, 0))
    critic_learning_rate: Scheduled = _setting(1e-3, _scheduled(check_number, 0))
    max_grad_norm: float | None = _setting(None, _optional(check_positive))
    policy_delay: int = _setting(2, _integer(1))
    tau: float = _setting(0.01, _fraction)
    target_noise: float = _setting(0.2, _not_negative)
    target_noise_clip: float = _setting(0.5, _not_negative)
    normalize_obs: bool = _setting(True, _flag)
    use_action_mask: bool = _setting(True, _flag)
    use_cnn: bool = _setting(True, _flag)
    random_warmup: bool = _setting(True, _flag)
    critic_warmup_updates: int = _setting(0, _integer(0))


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
    """

    critics: int = _setting(1, _integer(1, 32))
    policy_delay: int = _setting(1, _integer(1))
    tau: float = _setting(0.005, _fraction)
    target_noise: float = _setting(0.0, _not_negative)
