"""A stateless policy, and the actor that carries its memory through an episode."""

from __future__ import annotations

import abc
from typing import Any, Mapping, NamedTuple, TypeVar

import numpy as np

from tfharness.errors import ConfigError, SpaceError
from tfharness.spaces import SpaceLike, Value

#: Whatever a policy remembers between steps. A neural policy's is an array, or None.
State = Any
#: One reward, an array with one for each row of a batch, or None if it isn't known.
Reward = Any
_Policy = TypeVar("_Policy", bound="Policy")


class Step(NamedTuple):
    """What `Policy.act` returns.

    Attributes:
        action: The action, in the structure of the action space.
        state: The memory to pass to the next `act`.
        extras: Anything else to record. A `WorkerPool` puts it in `Batch.extras`.
    """

    action: Value
    state: State = None
    extras: Mapping[str, Any] = {}


class Policy(abc.ABC):
    """Maps an observation and a memory to an action. A subclass needs only `act`.

    Attributes:
        observation_space: What the policy sees, or None if it wasn't given.
        action_space: What the policy does, or None if it wasn't given.
        takes_mask: Set it to True if `act` has a `mask` argument. It then gets the action mask
            whenever the environment gives one in `info` or from `action_masks()`.
        scope: Set it to the policy's `GraphScope`, if it has one, to get and set its weights.
    """

    takes_mask = False
    scope: Any = None

    def __init__(self, observation_space: SpaceLike = None, action_space: SpaceLike = None) -> None:
        self.observation_space, self.action_space = observation_space, action_space

    @abc.abstractmethod
    def act(
        self, obs: Value, state: State = None, *, rng: np.random.RandomState | None = None
    ) -> Step:
        """Acts once. The result must depend on the arguments alone.

        Args:
            obs: The observation.
            state: The last step's `state`, or `initial_state()` at the start of an episode.
            rng: The source of exploration noise. Without it the action has no noise.

        Returns:
            The action and the next memory.
        """

    def initial_state(self) -> State:
        """Returns the memory at the start of an episode."""
        return None

    def with_reward(self, state: State, reward: Reward) -> State:
        """Returns `state` once the last action's reward is known. An unknown reward is None."""
        return state

    def get_weights(self) -> dict[str, np.ndarray]:
        """Returns copies of the policy's weights, by name."""
        return {} if self.scope is None else self.scope.get_weights()

    def set_weights(self, weights: Mapping[str, Value]) -> None:
        """Overwrites some or all `weights`.

        Raises:
            ConfigError: The policy has no `scope`, and doesn't override this method.
        """
        if self.scope is None:
            raise ConfigError(
                f"{type(self).__name__} takes no weights. Give it a scope, or a set_weights method."
            )
        self.scope.set_weights(weights)

    def actor(self, rng: np.random.RandomState | None = None) -> Actor:
        """Returns an `Actor` with a memory of its own. With `rng`, its actions have noise."""
        return Actor(self, rng)

    def close(self) -> None:  # noqa: B027
        """Frees whatever the policy holds."""

    def __enter__(self: _Policy) -> _Policy:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class Actor:
    """Carries a policy's memory through an episode. Call it with each observation.

    Attributes:
        policy: The policy that acts.
        rng: The source of its noise, or None for none.
        state: The memory as it is now.
    """

    def __init__(self, policy: Policy, rng: np.random.RandomState | None = None) -> None:
        self.policy, self.rng = policy, rng
        self.reset()

    def reset(self) -> None:
        """Clears the memory. Call it between episodes."""
        self.state = self.policy.initial_state()
        self._has_acted = False

    def state_after(self, reward: Reward) -> State:
        """Returns the memory that the next step will act on, if the last earned `reward`."""
        return self.policy.with_reward(self.state, reward) if self._has_acted else self.state

    def __call__(self, obs: Value, reward: Reward = None, *, mask: Value = None) -> Value:
        """Returns the action for `obs`.

        Args:
            obs: The observation.
            reward: What the previous action earned.
            mask: The legal choices, if they aren't part of the observation.
        """
        return self.step(obs, reward, **mask_argument(mask)).action

    def step(self, obs: Value, reward: Reward = None, *, mask: Value = None) -> Step:
        """Acts as a call does, and returns the whole `Step`.

        Raises:
            SpaceError: The policy's `act` didn't return a `Step`.
        """
        state = self.state_after(reward)
        step = self.policy.act(obs, state, rng=self.rng, **mask_argument(mask))
        if not isinstance(step, Step):
            raise SpaceError(
                f"{type(self.policy).__name__}.act returned a {type(step).__name__}. "
                "Return tfharness.Step(action) or Step(action, state)."
            )
        self.state, self._has_acted = step.state, True
        return step


def mask_argument(mask: Value) -> dict[str, Value]:
    """Returns `mask` as a keyword argument, or none, since a subclass may not take it."""
    return {} if mask is None else {"mask": mask}
