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
from tfharness.spaces import Space
from tfharness.system import seeding


@dataclasses.dataclass(frozen=True)
class ExplorationContext:
    obs: Any
    action: Any  # the policy's own; during the warm-up, a uniformly random one
    step: int
    rng: np.random.RandomState  # saved with the agent, so draw from it
    policy: Any  # has action_space, get_weights() and q_values()


class Exploration(abc.ABC):
    """Turns the policy's action into the one to execute, which is then clipped to its bounds.

    By default a checkpoint keeps every attribute that is data. Override `get_state` and
    `set_state` for anything else.
    """

    @abc.abstractmethod
    def __call__(self, ctx: ExplorationContext) -> Any: ...

    def reset(self) -> None:  # noqa: B027
        """Called when an episode ends."""

    def get_state(self) -> dict[str, Any]:
        state: dict[str, Any] = {}
        for name, value in vars(self).items():
            if isinstance(value, Exploration):
                state[name] = value.get_state()
            elif isinstance(value, np.random.RandomState):
                state[name] = seeding.get_stream_state(value)
            elif checkpoint.can_hold(list(value) if isinstance(value, _BAGS) else value):
                state[name] = list(value) if isinstance(value, _BAGS) else value
            elif not callable(value):
                warn(
                    f"{type(self).__name__}.{name} can't be saved. Override get_state and "
                    "set_state."
                )
        return state

    def set_state(self, state: Mapping[str, Any]) -> None:
        for name, saved in state.items():
            value = getattr(self, name, None)
            if isinstance(value, Exploration):
                value.set_state(saved)
            elif isinstance(value, np.random.RandomState):
                seeding.set_stream_state(value, saved)
            elif isinstance(value, (*_BAGS, dict)):  # in place, to keep a maxlen or a default
                value.clear()
                (value.extend if isinstance(value, collections.deque) else value.update)(saved)
            else:
                setattr(self, name, saved)


_BAGS = (collections.deque, set)


class _BuiltIn(Exploration):
    """A dataclass whose fields are its settings, from which a checkpoint can make it again."""

    def get_state(self) -> dict[str, Any]:
        return {}


@dataclasses.dataclass
class GaussianNoise(_BuiltIn):
    """Noise on every Box of the action. A `std` of 1 is half the Box's width."""

    std: Scheduled = 0.1

    def __post_init__(self) -> None:
        self.std = check_scheduled("std", self.std, check_number, 0)

    def __call__(self, ctx: ExplorationContext) -> Any:
        return _shifted(ctx, value_at(self.std, ctx.step) * _white_noise(ctx))


@dataclasses.dataclass
class OrnsteinUhlenbeckNoise(_BuiltIn):
    """Like `GaussianNoise`, but it wanders: `x += -theta x dt + sigma sqrt(dt) N(0, 1)`."""

    sigma: Scheduled = 0.2
    theta: float = 0.15
    dt: float = 1.0

    def __post_init__(self) -> None:
        self.sigma = check_scheduled("sigma", self.sigma, check_number, 0)
        check_number(
            "theta * dt", check_number("theta", self.theta) * check_positive("dt", self.dt), 0, 1
        )
        self.noise: Any = 0.0

    def __call__(self, ctx: ExplorationContext) -> Any:
        kick = value_at(self.sigma, ctx.step) * np.sqrt(self.dt) * _white_noise(ctx)
        self.noise = (1 - self.theta * self.dt) * self.noise + kick
        return _shifted(ctx, self.noise)

    def reset(self) -> None:
        self.noise = 0.0

    def get_state(self) -> dict[str, Any]:
        return {"noise": self.noise}


@dataclasses.dataclass
class EpsilonGreedy(_BuiltIn):
    """With chance `epsilon`, draws the action's choices at random, or all of it if it has none."""

    epsilon: Scheduled = 0.1

    def __post_init__(self) -> None:
        self.epsilon = check_scheduled("epsilon", self.epsilon, check_number, 0, 1)

    def __call__(self, ctx: ExplorationContext) -> Any:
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

    def __call__(self, ctx: ExplorationContext) -> Any:
        for part in self.parts:
            ctx = dataclasses.replace(ctx, action=part(ctx))
        return ctx.action

    def reset(self) -> None:
        for part in self.parts:
            part.reset()

    def get_state(self) -> dict[str, Any]:
        return {"parts": [_describe(part) for part in self.parts]}

    def set_state(self, state: Mapping[str, Any]) -> None:
        saved, ours = ([part["name"] for part in s["parts"]] for s in (state, self.get_state()))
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
        _Absent(part) if part["settings"] is None else _BUILT_IN[part["name"]](**part["settings"])
        for part in state["parts"]
    ]


class _Absent(Exploration):
    """Stands in for a user's class, so that a loaded agent can act and be saved without it."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.description = description

    def __call__(self, ctx: ExplorationContext) -> Any:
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
    if isinstance(part, _Absent):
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


def _shifted(ctx: ExplorationContext, noise: np.ndarray) -> Any:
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
