"""How an off-policy agent strays from its policy. All of it is NumPy, so no noise is in a graph."""

from __future__ import annotations

import abc
import collections
import dataclasses
from typing import Any, Mapping, Sequence

import numpy as np

from tfharness import checkpoint
from tfharness.errors import ConfigError, check_number, check_positive, warn
from tfharness.schedules import Scheduled, check_scheduled, value_at
from tfharness.spaces import Space, Value
from tfharness.system import seeding


@dataclasses.dataclass(frozen=True)
class ExplorationContext:
    """What an `Exploration` is told at each step.

    Attributes:
        obs: The observation.
        action: The policy's own action. During the warm-up it is uniformly random.
        step: How many steps the agent has taken.
        rng: The random stream to draw from. It is saved with the agent.
        policy: The agent's policy, with `action_space`, `get_weights()` and `q_values()`.
        mask: Which values of the action's choices are legal, or None if it has no choices. An
            illegal choice that is returned gets drawn again among the legal ones.
    """

    obs: Value
    action: Value
    step: int
    rng: np.random.RandomState
    policy: Any  # its class needs TensorFlow, which this package doesn't import
    mask: np.ndarray | None = None


class Exploration(abc.ABC):
    """Turns the policy's action into the one to execute, which is then clipped to its bounds.

    By default a checkpoint keeps every attribute that is data. Override `get_state` and
    `set_state` for anything else.
    """

    @abc.abstractmethod
    def __call__(self, ctx: ExplorationContext) -> Value:
        """Returns the action to execute, in the structure of the action space."""

    def reset(self) -> None:  # noqa: B027
        """Called when an episode ends."""

    def get_state(self) -> dict[str, Any]:
        """Returns what an exact resume needs, as values that a checkpoint can hold."""
        state: dict[str, Any] = {}
        for name, value in vars(self).items():
            if isinstance(value, Exploration):
                state[name] = value.get_state()
            elif isinstance(value, np.random.RandomState):
                state[name] = seeding.get_stream_state(value)
            elif isinstance(value, _SAVED_AS_LISTS) and checkpoint.can_hold(list(value)):
                state[name] = list(value)
            elif checkpoint.can_hold(value):
                state[name] = value
            elif not callable(value):
                warn(
                    f"{type(self).__name__}.{name} can't be saved. Override get_state and "
                    "set_state."
                )
        return state

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Takes back what `get_state` gave."""
        for name, saved in state.items():
            value = getattr(self, name, None)
            if isinstance(value, Exploration):
                value.set_state(saved)
            elif isinstance(value, np.random.RandomState):
                seeding.set_stream_state(value, saved)
            elif isinstance(value, collections.deque):  # in place, to keep its maxlen
                value.clear()
                value.extend(saved)
            elif isinstance(value, (set, dict)):  # in place, to keep a defaultdict's default
                value.clear()
                value.update(saved)
            else:
                setattr(self, name, saved)


_SAVED_AS_LISTS = (collections.deque, set)


class _BuiltIn(Exploration):
    """A dataclass whose fields are its settings, from which a checkpoint can make it again."""

    def get_state(self) -> dict[str, Any]:
        return {}


@dataclasses.dataclass
class GaussianNoise(_BuiltIn):
    """Adds independent noise to every Box of the action.

    Attributes:
        std: Its standard deviation, where 1 is half the Box's width. It may be a `Schedule`.
    """

    std: Scheduled = 0.1

    def __post_init__(self) -> None:
        self.std = check_scheduled("std", self.std, check_number, 0)

    def __call__(self, ctx: ExplorationContext) -> Value:
        """Returns the action with noise added."""
        return _shifted(ctx, value_at(self.std, ctx.step) * _white_noise(ctx))


@dataclasses.dataclass
class OrnsteinUhlenbeckNoise(_BuiltIn):
    """Adds noise that drifts from step to step to every Box of the action.

    It starts each episode at 0, and follows `x += -theta x dt + sigma sqrt(dt) N(0, 1)`.

    Attributes:
        sigma: The size of each kick, where 1 is half the Box's width. It may be a `Schedule`.
        theta: How strongly the noise is pulled back to 0.
        dt: The length of a step.
    """

    sigma: Scheduled = 0.2
    theta: float = 0.15
    dt: float = 1.0

    def __post_init__(self) -> None:
        self.sigma = check_scheduled("sigma", self.sigma, check_number, 0)
        check_number(
            "theta * dt", check_number("theta", self.theta) * check_positive("dt", self.dt), 0, 1
        )
        self.noise: np.ndarray | float = 0.0

    def __call__(self, ctx: ExplorationContext) -> Value:
        """Advances the noise, and returns the action with it added."""
        kick = value_at(self.sigma, ctx.step) * np.sqrt(self.dt) * _white_noise(ctx)
        noise = self.noise = (1 - self.theta * self.dt) * self.noise + kick
        return _shifted(ctx, noise)

    def reset(self) -> None:
        """Sets the noise back to 0."""
        self.noise = 0.0

    def get_state(self) -> dict[str, Any]:
        """Returns the noise as it is now."""
        return {"noise": self.noise}


@dataclasses.dataclass
class EpsilonGreedy(_BuiltIn):
    """Sometimes draws the action's choices at random, or all of it if it has no choices.

    Attributes:
        epsilon: The chance of doing so at each step. It may be a `Schedule`.
    """

    epsilon: Scheduled = 0.1

    def __post_init__(self) -> None:
        self.epsilon = check_scheduled("epsilon", self.epsilon, check_number, 0, 1)

    def __call__(self, ctx: ExplorationContext) -> Value:
        """Returns the action, or with chance `epsilon` a random one."""
        if ctx.rng.random_sample() >= value_at(self.epsilon, ctx.step):
            return ctx.action
        space = Space.of(ctx.policy.action_space)
        has_choices = any(leaf.discrete for leaf in space.leaves)
        return space.unflatten(
            leaf.sample(ctx.rng) if leaf.discrete or not has_choices else value
            for leaf, value in zip(space.leaves, space.flatten(ctx.action))
        )


class Chain(Exploration):
    """Each part gets the action of the one before. An agent makes one from a list."""

    def __init__(self, parts: Sequence[Exploration]) -> None:
        for part in parts:
            if not isinstance(part, Exploration):
                raise ConfigError(
                    f"exploration must be an Exploration or a list of them, not {part!r}."
                )
        self.parts = list(parts)

    def __call__(self, ctx: ExplorationContext) -> Value:
        """Returns the last part's action."""
        action = ctx.action
        for part in self.parts:
            action = part(ctx if action is ctx.action else dataclasses.replace(ctx, action=action))
        return action

    def reset(self) -> None:
        """Resets every part."""
        for part in self.parts:
            part.reset()

    def get_state(self) -> dict[str, Any]:
        """Returns each part's class name, settings and state."""
        return {"parts": [_describe(part) for part in self.parts]}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Restores the parts, or warns if the saved ones were of other classes."""
        saved = [part["name"] for part in state["parts"]]
        ours = [part["name"] for part in self.get_state()["parts"]]
        if saved != ours:
            warn(
                f"The checkpoint explored with {', '.join(saved)}; {', '.join(ours)} starts afresh."
            )
            return
        for part, description in zip(self.parts, state["parts"]):
            part.set_state(description["state"])


def rebuild(state: Mapping[str, Any]) -> list[Exploration]:
    """The parts of a saved `Chain`."""
    return [
        _MissingClass(part)
        if part["settings"] is None
        else _BUILT_IN[part["name"]](**part["settings"])
        for part in state["parts"]
    ]


class _MissingClass(Exploration):
    """Stands in for a user's class, so that a loaded agent can act and be saved without it."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.description = description

    def __call__(self, ctx: ExplorationContext) -> Value:
        name = self.description["name"]
        raise ConfigError(
            f"To train on, load this agent with exploration={name}(...): a checkpoint holds no "
            "code."
        )

    def set_state(self, state: Mapping[str, Any]) -> None:
        pass


_BUILT_IN: dict[str, Any] = {
    kind.__name__: kind for kind in (GaussianNoise, OrnsteinUhlenbeckNoise, EpsilonGreedy)
}


def _describe(part: Any) -> Mapping[str, Any]:
    if isinstance(part, _MissingClass):
        return part.description
    if type(part) in _BUILT_IN.values():
        return {
            "name": type(part).__name__,
            "settings": dataclasses.asdict(part),
            "state": part.get_state(),
        }
    # A subclass of a built-in keeps its own attributes too.
    inherits = isinstance(part, _BuiltIn) and type(part).get_state.__module__ == __name__
    state = Exploration.get_state(part) if inherits else part.get_state()
    return {"name": type(part).__name__, "settings": None, "state": state}


def _white_noise(ctx: ExplorationContext) -> np.ndarray:
    leaves = Space.of(ctx.policy.action_space).leaves
    return ctx.rng.standard_normal(sum(leaf.low.size for leaf in leaves if not leaf.discrete))


def _shifted(ctx: ExplorationContext, noise: np.ndarray) -> Value:
    space = Space.of(ctx.policy.action_space)
    values = space.flatten(ctx.action)
    for index, leaf in enumerate(space.leaves):
        if not leaf.discrete:
            own, noise = noise[: leaf.low.size].reshape(leaf.shape), noise[leaf.low.size :]
            moved = values[index] + own * (leaf.high / 2 - leaf.low / 2)
            values[index] = (
                moved if leaf.dtype.kind == "f" else np.clip(np.round(moved), leaf.low, leaf.high)
            )
    return space.unflatten(values)
