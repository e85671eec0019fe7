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
    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = field.metadata["check"](field.name, getattr(self, field.name))
            object.__setattr__(self, field.name, value)

    def replace(self: _Config, **changes: Any) -> _Config:
        """A copy with some settings changed. A schedule may be given as its points."""
        known = [field.name for field in dataclasses.fields(self)]
        for name in changes:
            if name not in known:
                close = difflib.get_close_matches(name, known) or known
                raise ConfigError(
                    f"There is no setting {name!r}. Did you mean: {', '.join(close)}?"
                )
        return dataclasses.replace(self, **changes)

    def to_dict(self) -> Mapping[str, Any]:
        return dataclasses.asdict(self)


@dataclasses.dataclass(frozen=True)
class PolicyConfig(Config):
    hidden_sizes: Sequence[int] = _setting((64, 64), _sizes)
    activation: str = _setting("tanh", _one_of(*ACTIVATIONS))
    #: Normalized observations are clipped to this, and never divided by less than `obs_min_std`.
    obs_clip: float | None = _setting(10.0, _optional(check_positive))
    obs_min_std: float = _setting(1e-4, check_positive)


@dataclasses.dataclass(frozen=True)
class StochasticPolicyConfig(PolicyConfig):
    #: A feature that barely moved at first, such as CartPole's position, mustn't be blown up later.
    obs_min_std: float = _setting(0.25, check_positive)
    #: The units of an LSTM after the hidden layers; 0 for none.
    lstm_size: int = _setting(0, _integer(0, 4096))
    use_prev_action: bool = _setting(False, _flag)
    use_prev_reward: bool = _setting(False, _flag)
    #: Whether outputs of -1 and 1 mean the bounds of a Box. If not, they are in its own units.
    rescale_actions: bool = _setting(True, _flag)


@dataclasses.dataclass(frozen=True)
class PPOConfig(StochasticPolicyConfig):
    """An iteration collects `num_envs * rollout_steps` steps, then trains on them."""

    num_envs: int = _setting(8, _integer(1, 65_536))
    rollout_steps: int = _setting(256, _integer(1))
    epochs: int = _setting(10, _integer(1))
    #: In steps, for an LSTM too. An epoch is split evenly, so a minibatch is about this large.
    minibatch_size: int = _setting(128, _integer(1))
    #: The longest run of steps that an LSTM's gradient flows through.
    max_seq_len: int = _setting(16, _integer(1, MAX_SEQ_LEN))
    gamma: float = _setting(0.99, _fraction)
    gae_lambda: float = _setting(0.95, _fraction)
    clip_ratio: Scheduled = _setting(0.2, _scheduled(check_positive))
    entropy_coef: Scheduled = _setting(0.0, _scheduled(check_number, 0))
    learning_rate: Scheduled = _setting(3e-4, _scheduled(check_number, 0))
    critic_learning_rate: Scheduled = _setting(1e-3, _scheduled(check_number, 0))
    #: If set, the actor's rate is steered so that an iteration moves the policy this far.
    target_kl: Scheduled | None = _setting(None, _optional(_scheduled(check_positive)))
    max_grad_norm: float | None = _setting(0.5, _optional(check_positive))
    #: The noise of continuous actions. If None, it is learned, starting from `initial_std`.
    action_std: Scheduled | None = _setting(None, _optional(_scheduled(check_positive)))
    initial_std: float = _setting(0.6, check_positive)
    #: A factor on that noise for each continuous action, if they should differ.
    std_factors: Sequence[float] | None = _setting(None, _optional(_each(check_positive)))
    #: The observation normalizer learns for this many steps: None for ever, 0 never.
    normalizer_steps: int | None = _setting(None, _optional(_integer(0)))
    #: Only the critic learns for this many steps, which protects an actor that starts out good.
    warmup_steps: int = _setting(0, _integer(0))


@dataclasses.dataclass(frozen=True)
class DeterministicPolicyConfig(PolicyConfig):
    hidden_sizes: Sequence[int] = _setting((256, 256), _sizes)
    activation: str = _setting("relu", _one_of(*ACTIVATIONS))
    critics: int = _setting(2, _integer(1, 32))


@dataclasses.dataclass(frozen=True)
class TD3Config(DeterministicPolicyConfig):
    replay_capacity: int = _setting(1_000_000, _integer(1))
    #: Actions are uniformly random for this many steps, and then updates begin.
    warmup_steps: int = _setting(1000, _integer(0))
    batch_size: int = _setting(128, _integer(1, 2**20))
    updates_per_step: int = _setting(1, _integer(1))
    #: How many steps one call of `train` takes. It has no effect on what is learned.
    steps_per_iteration: int = _setting(200, _integer(1))
    gamma: float = _setting(0.98, _fraction)
    learning_rate: Scheduled = _setting(1e-3, _scheduled(check_number, 0))
    critic_learning_rate: Scheduled = _setting(1e-3, _scheduled(check_number, 0))
    max_grad_norm: float | None = _setting(None, _optional(check_positive))
    #: The actor and the targets are updated once in this many critic updates.
    policy_delay: int = _setting(2, _integer(1))
    #: How far the targets then move towards the networks.
    tau: float = _setting(0.01, _fraction)
    #: Smoothing noise on the target's action, and its limit, where 1 is half a Box's width.
    target_noise: float = _setting(0.2, _not_negative)
    target_noise_clip: float = _setting(0.5, _not_negative)
    #: Whether to fit the observation normalizer to the warm-up's steps. It is fixed from then on.
    normalize_obs: bool = _setting(True, _flag)


@dataclasses.dataclass(frozen=True)
class DDPGConfig(TD3Config):
    """TD3 without its three additions: twin critics, target smoothing and delayed updates."""

    critics: int = _setting(1, _integer(1, 32))
    policy_delay: int = _setting(1, _integer(1))
    tau: float = _setting(0.005, _fraction)
    target_noise: float = _setting(0.0, _not_negative)
