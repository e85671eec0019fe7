"""What all neural policies share: checked inputs of any batch size, weights and saving."""

from __future__ import annotations

import abc
import dataclasses
from typing import Any, ClassVar, Mapping

import numpy as np

from tfharness import checkpoint
from tfharness.errors import CheckpointError, FeedError, NonFiniteError
from tfharness.graph.compat import Tensor, static_shape
from tfharness.graph.scope import GraphScope
from tfharness.policies.tower import Network, mlp_trunk
from tfharness.rollout.actions import ActionCodec
from tfharness.rollout.policy import Policy, Step
from tfharness.spaces import Space
from tfharness.system import nest
from tfharness.system.files import PathLike


class NeuralPolicy(Policy):
    """Builds its networks in `scope`, which the caller then initializes.

    `metadata` is the user's to fill, and is saved with the policy.
    """

    kind: ClassVar[str]
    config_type: ClassVar[Any]
    observation_space: Space
    action_space: Space
    codec: ActionCodec
    #: The width of the memory: 0 if there is none.
    state_size = 0

    def __init__(
        self,
        scope: GraphScope,
        observation_space: Any,
        action_space: Any,
        config: Any,
        network: Network | None = None,
    ) -> None:
        super().__init__(Space.of(observation_space), Space.of(action_space))
        self.scope, self.config, self.network = scope, config, network
        self.metadata: dict[str, Any] = {}
        self.trunk = network or mlp_trunk(config.hidden_sizes, config.activation)
        with scope.build():
            before = scope.variables
            self._build()
            self.weight_names = [name for name in scope.variables if name not in before]

    @abc.abstractmethod
    def _build(self) -> None: ...

    @abc.abstractmethod
    def act_on_rows(
        self, obs: np.ndarray, state: np.ndarray, rng: np.random.RandomState | None
    ) -> Step:
        """`act` with no checks, for encoded observations and states of shape `[rows, n]`."""

    @abc.abstractmethod
    def greedy_graph(self, obs: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From encoded observations and the LSTM's part of the state, with the previous action
        and reward after it: `continuous` and `choices` as in `ActionCodec`, and that part anew."""

    def act(self, obs: Any, state: Any = None, *, rng: np.random.RandomState | None = None) -> Step:
        """Act on one observation or on a batch. A `state` of None starts an episode."""
        rows, batch = self.encode_observations(obs)
        shape = (*batch, self.state_size)
        state = np.zeros(shape, np.float32) if state is None else np.asarray(state, np.float32)
        if state.shape != shape:
            raise FeedError(
                f"state has shape {state.shape}, but this policy and batch need {shape}. Pass the "
                "last Step's state, or None to start an episode."
            )
        step = self.act_on_rows(rows, state.reshape(len(rows), self.state_size), rng)
        action, state, extras = step if batch else nest.take(tuple(step), 0)
        return Step(action, state if self.state_size else None, extras)

    def encode_observations(self, obs: Any) -> tuple[np.ndarray, tuple[int, ...]]:
        """The checked observations as rows, and the shape of their batch."""
        batch = self.observation_space.batch_shape(obs, "observation")
        obs = self.observation_space.conform(obs, "observation", batch)
        rows = self.observation_space.encode(obs if batch else nest.take(obs, None))
        if not np.isfinite(rows).all():
            raise NonFiniteError("The observation holds NaN or infinity. Fix the environment.")
        return rows, batch

    def get_weights(self) -> dict[str, np.ndarray]:
        return self.scope.get_weights(self.weight_names)

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        self.scope.set_weights(weights)

    def describe(self) -> dict[str, Any]:
        """All that is needed to build this policy again, but for its weights."""
        fields = dataclasses.fields(self.config_type)
        return {
            "kind": self.kind,
            "observation_space": self.observation_space.get_state(),
            "action_space": self.action_space.get_state(),
            "config": {field.name: getattr(self.config, field.name) for field in fields},
            "custom_network": self.network is not None,
            "metadata": self.metadata,
        }

    def save(self, path: PathLike) -> None:
        """Write the policy alone, for `load_policy`. It can't be resumed from."""
        checkpoint.write(path, {"policy": self.describe(), "weights": self.get_weights()})

    def close(self) -> None:
        self.scope.close()

    def __reduce__(self) -> tuple[Any, ...]:
        from tfharness.policies.loading import restore_policy

        content = {"policy": self.describe(), "weights": self.get_weights()}
        return restore_policy, (content, "A copied policy", self.network)


def check_network(description: Mapping[str, Any], network: Network | None, path: PathLike) -> None:
    if description["custom_network"] and network is None:
        raise CheckpointError(
            f"{path} was trained with a network of your own, and a checkpoint holds no code. "
            "Load it from Python, with the same network=..."
        )


def restore_weights(scope: GraphScope, weights: Mapping[str, np.ndarray], path: PathLike) -> None:
    """Set every variable of the scope, or none if one is missing or has another shape."""
    for name, variable in scope.variables.items():
        if name not in weights or weights[name].shape != static_shape(variable):
            found = f"shape {weights[name].shape}" if name in weights else "no such weight"
            raise CheckpointError(
                f"{path} doesn't match this network: {name!r} needs shape "
                f"{static_shape(variable)}, and the file has {found}."
            )
    scope.set_weights({name: weights[name] for name in scope.variables})
