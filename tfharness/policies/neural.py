"""What all neural policies share: checked inputs of any batch size, weights and saving."""

from __future__ import annotations

import abc
import dataclasses
from typing import Any, ClassVar, Mapping, TypeVar

import numpy as np

from tfharness import checkpoint
from tfharness.errors import CheckpointError, ConfigError, FeedError, NonFiniteError, warn
from tfharness.graph.compat import Tensor, static_shape
from tfharness.graph.scope import GraphScope
from tfharness.policies.encoders import Encoder
from tfharness.policies.network import Network
from tfharness.rollout.actions import ActionCodec
from tfharness.rollout.policy import Policy, Reward, State, Step
from tfharness.spaces import Space, SpaceLike, Value
from tfharness.system import nest
from tfharness.system.files import PathLike, check_output

_NeuralPolicy = TypeVar("_NeuralPolicy", bound="NeuralPolicy")


class NeuralPolicy(Policy):
    """A policy whose networks live in a graph scope. Get one from an agent or `load_policy`.

    The constructor builds the networks in `scope`, which the caller then initializes.

    Attributes:
        scope: The scope that holds the networks.
        config: The settings that the networks were built with.
        network: The user's own hidden layers, or None.
        metadata: Yours to fill. It is saved with the policy.
        state_size: The width of the memory, or 0 if there is none.
        reads_reward: Whether the memory's last column is the previous reward.
        weight_names: The names of the policy's own variables in the scope.
    """

    kind: ClassVar[str]
    config_type: ClassVar[Any]
    observation_space: Space
    action_space: Space
    codec: ActionCodec
    state_size = 0
    reads_reward = False
    _warned_of_reward = False

    def __init__(
        self,
        scope: GraphScope,
        observation_space: SpaceLike,
        action_space: SpaceLike,
        config: Any,
        network: Network | None = None,
    ) -> None:
        super().__init__(Space.of(observation_space), Space.of(action_space))
        self.scope = scope
        self.config = config
        self.network = network
        self.metadata: dict[str, Any] = {}
        with scope.build():
            before = scope.variables
            self._build()
            self.weight_names = [name for name in scope.variables if name not in before]

    @classmethod
    def restore(
        cls: type[_NeuralPolicy],
        content: Mapping[str, Any],
        path: PathLike,
        network: Network | None = None,
        encoder: Encoder | None = None,
    ) -> _NeuralPolicy:
        """Makes a policy, in a scope of its own, from the `content` of the checkpoint at `path`."""
        with checkpoint.parsing(path):
            saved = content["policy"]
            check_network(saved, network, path)
            observation_space = Space.from_state(saved["observation_space"])
            action_space = Space.from_state(saved["action_space"])
            config = cls.config_type(**saved["config"])
            options = cls._options_for(saved, encoder, path)
            metadata = dict(saved["metadata"])
            weights = dict(content["weights"])
        scope = GraphScope()
        policy = cls(scope, observation_space, action_space, config, network, **options)
        policy.metadata = metadata
        scope.initialize()
        restore_weights(scope, weights, path)
        return policy

    @classmethod
    def _options_for(
        cls, description: Mapping[str, Any], encoder: Encoder | None, path: PathLike
    ) -> dict[str, Any]:
        """The constructor's further arguments, for the policy that `describe` described."""
        return {}

    def rebuild(self: _NeuralPolicy, scope: GraphScope) -> _NeuralPolicy:
        """Builds the same networks in another scope. The weights aren't copied."""
        return type(self)(
            scope, self.observation_space, self.action_space, self.config, self.network
        )

    @abc.abstractmethod
    def _build(self) -> None:
        """Makes the networks, and sets `codec` and `state_size`."""

    @abc.abstractmethod
    def act_on_rows(
        self, obs: np.ndarray, state: np.ndarray, rng: np.random.RandomState | None
    ) -> Step:
        """Acts with no checks, on encoded observations and states of shape `[rows, n]`."""

    @abc.abstractmethod
    def greedy_graph(self, obs: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Adds one noiseless step to the graph.

        Args:
            obs: Encoded observations, `[rows, n]`.
            state: The memory, `[rows, state_size]`.

        Returns:
            `continuous` and `choices` as `ActionCodec` has them, and the LSTM's next state.
            `choices` is None if the action has none.
        """

    def act(
        self, obs: Value, state: State = None, *, rng: np.random.RandomState | None = None
    ) -> Step:
        """Acts on one observation or on a batch.

        Args:
            obs: An observation, or a batch of them with one more axis in front.
            state: The last step's `state`, or None to start an episode.
            rng: The source of exploration noise. Without it the action has no noise.

        Returns:
            The action and the next memory, with a batch axis if `obs` has one.

        Raises:
            SpaceError: The observation doesn't fit its space.
            NonFiniteError: The observation holds NaN or infinity.
            FeedError: The state has the wrong shape.
        """
        rows, batch = self.encode_observations(obs)
        step = self.act_on_rows(rows, self._state_rows(state, batch), rng)
        return self._unbatched(step, batch)

    def with_reward(self, state: State, reward: Reward) -> State:
        """Returns `state` with the last action's reward in it, if this policy reads that."""
        if not self.reads_reward:
            return state
        if reward is None and not self._warned_of_reward:
            self._warned_of_reward = True
            warn("This policy reads the previous reward, and got none; assumed 0. Pass reward=...")
        state = np.array(state, np.float32)
        if np.shape(reward) not in ((), state.shape[:-1]):
            raise FeedError(f"reward has shape {np.shape(reward)}, not {state.shape[:-1]}.")
        state[..., -1] = 0 if reward is None else reward
        return state

    def _state_rows(self, state: State, batch: tuple[int, ...]) -> np.ndarray:
        shape = (*batch, self.state_size)
        state = np.zeros(shape, np.float32) if state is None else np.asarray(state, np.float32)
        if state.shape != shape:
            raise FeedError(
                f"state has shape {state.shape}, but this policy and batch need {shape}. Pass the "
                "last Step's state, or None to start an episode."
            )
        return state.reshape(batch[0] if batch else 1, self.state_size)

    def _unbatched(self, step: Step, batch: tuple[int, ...]) -> Step:
        action, state, extras = step if batch else nest.take(tuple(step), 0)
        return Step(action, state if self.state_size else None, extras)

    def encode_observations(self, obs: Value) -> tuple[np.ndarray, tuple[int, ...]]:
        """Returns the checked observations as rows, and the shape of their batch."""
        batch = self.observation_space.batch_shape(obs, "observation")
        obs = self.observation_space.conform(obs, "observation", batch)
        rows = self.observation_space.encode(obs if batch else nest.take(obs, None))
        if not np.isfinite(rows).all():
            raise NonFiniteError("The observation holds NaN or infinity. Fix the environment.")
        return rows, batch

    def get_weights(self) -> dict[str, np.ndarray]:
        """Returns copies of the policy's weights and of its normalizer's statistics, by name."""
        return self.scope.get_weights(self.weight_names)

    def set_weights(self, weights: Mapping[str, Value]) -> None:
        """Overwrites some or all weights.

        Raises:
            FeedError: A name or a shape is wrong. Then no weight changes.
        """
        self.scope.set_weights(weights)

    def describe(self) -> dict[str, Any]:
        """Returns all that is needed to build this policy again, but for its weights."""
        fields = dataclasses.fields(self.config_type)
        return {
            "kind": self.kind,
            "observation_space": self.observation_space.get_state(),
            "action_space": self.action_space.get_state(),
            "config": {field.name: getattr(self.config, field.name) for field in fields},
            "custom_network": self.network is not None,
            "metadata": self.metadata,
        }

    def as_trainable(self, kind: str) -> dict[str, Any]:
        """Returns this policy as a checkpoint's content, for an agent to start from.

        Args:
            kind: The kind of policy that the agent trains: "stochastic" or "deterministic".

        Raises:
            ConfigError: It has no such form. The message says why.
        """
        if kind != self.kind:
            raise ConfigError(
                f"This agent trains a {kind} policy, and can't start from a {self.kind} one: "
                "their outputs mean different things. Use the algorithm that trained it."
            )
        return {"policy": self.describe(), "weights": self.get_weights()}

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Writes the policy alone, for `load_policy`. Training can't be resumed from it.

        Args:
            path: The file to write. It may replace another policy.
            overwrite: Whether it may replace anything else, such as an agent's checkpoint.

        Raises:
            FileError: The file can't be written, or must be kept.
        """
        if not overwrite:
            check_output(path, "a policy alone", checkpoint.holds_only_policy)
        checkpoint.write(path, {"policy": self.describe(), "weights": self.get_weights()})

    def close(self) -> None:
        """Frees the scope."""
        self.scope.close()

    def __reduce__(self) -> tuple[Any, ...]:
        content = {"policy": self.describe(), "weights": self.get_weights()}
        return type(self).restore, (content, "A copied policy", self.network)


def check_network(description: Mapping[str, Any], network: Network | None, path: PathLike) -> None:
    """Raises a `CheckpointError` if the saved policy needs a `network` and none is given."""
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
