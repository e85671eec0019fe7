"""What all neural policies share: checked inputs of any batch size, weights and saving."""

from __future__ import annotations

import abc
import dataclasses
from typing import Any, ClassVar, Mapping, NamedTuple, Sequence, TypeVar

import numpy as np

from tfharness import checkpoint
from tfharness.errors import CheckpointError, ConfigError, FeedError, NonFiniteError, SpaceError
from tfharness.graph.compat import Tensor, static_shape
from tfharness.graph.scope import GraphScope
from tfharness.policies.encoders import Encoder
from tfharness.policies.network import CellFactory, Network
from tfharness.policies.observations import ObservationLayout
from tfharness.rollout.actions import ActionCodec
from tfharness.rollout.masks import ActionMasks, flat_mask, stack_masks
from tfharness.rollout.policy import Policy, Reward, State, Step
from tfharness.spaces import Space, SpaceLike, Value
from tfharness.system import nest
from tfharness.system.files import PathLike, check_output

_NeuralPolicy = TypeVar("_NeuralPolicy", bound="NeuralPolicy")


class CheckedRows(NamedTuple):
    """A user's arguments to `act`, checked, with one row for each observation.

    Attributes:
        columns: The encoded observations, without their images.
        state: The memory.
        images: The images.
        mask: The legal choices.
        batch: `(rows,)` if the user gave a batch, or else `()`.
    """

    columns: np.ndarray
    state: np.ndarray
    images: tuple[np.ndarray, ...]
    mask: np.ndarray
    batch: tuple[int, ...]


class NeuralPolicy(Policy):
    """A policy whose networks live in a graph scope. Get one from an agent or `load_policy`.

    The constructor builds the networks in `scope`, which the caller then initializes.

    Attributes:
        scope: The scope that holds the networks.
        config: The settings that the networks were built with.
        network: The user's own hidden layers, or None.
        metadata: Yours to fill. It is saved with the policy.
        layout: Which leaves of an observation are images, and which become columns.
        masks: Finds and checks action masks.
        mask_source: Where masks come from: "observation", "environment", or None so far.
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

    def __init__(
        self,
        scope: GraphScope,
        observation_space: SpaceLike,
        action_space: SpaceLike,
        config: Any,
        network: Network | None = None,
        *,
        keep_images: bool = False,
        use_action_mask: bool | None = None,
        mask_source: str | None = None,
    ) -> None:
        observation_space, action_space = Space.of(observation_space), Space.of(action_space)
        super().__init__(observation_space, action_space)
        self.layout = ObservationLayout(observation_space, keep_images)
        if use_action_mask is None:
            use_action_mask = _could_be_masked(observation_space, action_space)
        self.masks = ActionMasks(observation_space, action_space, use_action_mask)
        self.takes_mask = self.masks.width > 0
        self.mask_source = mask_source or ("observation" if self.masks.in_observation else None)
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
        cell: CellFactory | None = None,
    ) -> _NeuralPolicy:
        """Makes a policy, in a scope of its own, from the `content` of the checkpoint at `path`."""
        with checkpoint.parsing(path):
            saved = content["policy"]
            check_network(saved, network, path)
            observation_space = Space.from_state(saved["observation_space"])
            action_space = Space.from_state(saved["action_space"])
            config = cls.config_type(**saved["config"])
            options = cls._options_for(saved, encoder, cell, path)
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
        cls,
        description: Mapping[str, Any],
        encoder: Encoder | None,
        cell: CellFactory | None,
        path: PathLike,
    ) -> dict[str, Any]:
        """The constructor's further arguments, for the policy that `describe` described."""
        return {"mask_source": description["inputs"]["mask_source"]}

    def rebuild(self: _NeuralPolicy, scope: GraphScope) -> _NeuralPolicy:
        """Builds the same networks in another scope. The weights aren't copied."""
        return type(self)(
            scope,
            self.observation_space,
            self.action_space,
            self.config,
            self.network,
            mask_source=self.mask_source,
        )

    @abc.abstractmethod
    def _build(self) -> None:
        """Makes the networks, and sets `codec` and `state_size`."""

    @abc.abstractmethod
    def act_on_rows(
        self,
        obs: np.ndarray,
        state: np.ndarray,
        rng: np.random.RandomState | None,
        images: Sequence[np.ndarray] = (),
        mask: np.ndarray | None = None,
    ) -> Step:
        """Acts with no checks, on a batch that `layout` has split into `obs` and `images`."""

    @abc.abstractmethod
    def greedy_graph(
        self, obs: Tensor, state: Tensor, images: Sequence[Tensor] = (), mask: Tensor = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Adds one noiseless step to the graph. `mask` is float32, with 0 for what is illegal."""

    def act(
        self,
        obs: Value,
        state: State = None,
        *,
        rng: np.random.RandomState | None = None,
        mask: Value = None,
    ) -> Step:
        """Acts on one observation or on a batch.

        Args:
            obs: An observation, or a batch of them with one more axis in front.
            state: The last step's `state`, or None to start an episode.
            rng: The source of exploration noise. Without it the action has no noise.
            mask: The legal choices, if they aren't part of the observation: a boolean for each
                value of each choice, with a batch axis if `obs` has one.

        Returns:
            The action and the next memory, with a batch axis if `obs` has one.

        Raises:
            SpaceError: The observation or the mask doesn't fit its space.
            NonFiniteError: The observation holds NaN or infinity.
            FeedError: The state has the wrong shape, or a mask is needed and missing.
            EnvError: The mask allows nothing.
        """
        rows = self.check_rows(obs, state, mask)
        step = self.act_on_rows(rows.columns, rows.state, rng, rows.images, rows.mask)
        return self._unbatched(step, rows.batch)

    def check_rows(
        self, obs: Value, state: State = None, mask: Value = None, *, chooses: bool = True
    ) -> CheckedRows:
        """Checks and encodes the arguments of `act`. Only a call that `chooses` needs a mask."""
        batch = self.observation_space.batch_shape(obs, "observation")
        obs = self.observation_space.conform(obs, "observation", batch)
        obs = obs if batch else nest.take(obs, None)
        columns, images = self.layout.encode(obs)
        if not np.isfinite(columns).all():
            raise NonFiniteError("The observation holds NaN or infinity. Fix the environment.")
        given = self._given_masks(mask, batch) if chooses else None
        legal = self.masks.combine(obs, given, len(columns))
        if chooses:
            where = "in row {} of this step" if batch else "at this step"
            self.masks.require_legal_action(legal, where.format)
        return CheckedRows(columns, self._state_rows(state, batch), images, legal, batch)

    def with_reward(self, state: State, reward: Reward) -> State:
        """Returns `state` with the last action's reward in it, if this policy reads that."""
        if not self.reads_reward:
            return state
        if reward is None:
            raise FeedError("This policy reads the previous reward, and got none. Pass reward=...")
        state = np.array(state, np.float32)
        if np.shape(reward) not in ((), state.shape[:-1]):
            raise FeedError(f"reward has shape {np.shape(reward)}, not {state.shape[:-1]}.")
        state[..., -1] = reward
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

    def _given_masks(self, mask: Value, batch: tuple[int, ...]) -> np.ndarray | None:
        if mask is None:
            if self.mask_source == "environment":
                raise FeedError(
                    "This policy needs its environment's action mask, or it may choose what is "
                    "illegal. Pass mask=..., with True for every value if all are legal."
                )
            return None
        if not self.takes_mask:
            raise ConfigError(
                "This policy takes no mask: it has no choices, or was made without use_action_mask."
            )
        if batch and len(mask) != batch[0]:
            raise SpaceError(f"Got {len(mask)} masks for {batch[0]} observations.")
        rows = mask if batch else [mask]
        return stack_masks(
            [row if row is None else flat_mask(row, self.action_space) for row in rows]
        )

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
            "inputs": {"mask_source": self.mask_source},
            "metadata": self.metadata,
        }

    def as_trainable(self, kind: str) -> dict[str, Any]:
        """Returns this policy as a checkpoint's content, for an agent to start from.

        Args:
            kind: The kind of policy that the agent trains, such as "stochastic" for PPO.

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


def _could_be_masked(observation_space: Space, action_space: Space) -> bool:
    """An observation's `action_mask` that doesn't fit the actions is only a feature."""
    try:
        return ActionMasks(observation_space, action_space, True).width > 0
    except SpaceError:
        return False


def check_network(description: Mapping[str, Any], network: Network | None, path: PathLike) -> None:
    """Raises a `CheckpointError` if the saved policy needs a `network` and none is given."""
    if description["custom_network"] and network is None:
        raise CheckpointError(
            f"{path} was trained with a network of your own, and a checkpoint holds no code. "
            "Load it from Python, with the same network=..."
        )


def restore_weights(scope: GraphScope, weights: Mapping[str, np.ndarray], path: PathLike) -> None:
    """Set every variable of the scope, or none if one is missing or has another shape."""
    former = {new: weights[old] for new, old in scope.former_names.items() if old in weights}
    weights = {**former, **weights}
    for name, variable in scope.variables.items():
        if name not in weights or weights[name].shape != static_shape(variable):
            found = f"shape {weights[name].shape}" if name in weights else "no such weight"
            raise CheckpointError(
                f"{path} doesn't match this network: {name!r} needs shape "
                f"{static_shape(variable)}, and the file has {found}."
            )
    scope.set_weights({name: weights[name] for name in scope.variables})
