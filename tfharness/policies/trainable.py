"""What PPO's policy and TD3's have in common: a normalizer, an encoder and action masks."""

from __future__ import annotations

import abc
from typing import Any, Mapping, NamedTuple, Sequence, TypeVar

import numpy as np

from tfharness.config import PolicyConfig
from tfharness.errors import CheckpointError, ConfigError, NonFiniteError, SpaceError, warn
from tfharness.graph.compat import Tensor
from tfharness.graph.scope import GraphScope
from tfharness.policies.encoders import Encoder, EncoderNetwork, cnn_encoder
from tfharness.policies.network import Network, mlp_trunk
from tfharness.policies.neural import NeuralPolicy
from tfharness.policies.observations import ObservationLayout, ObservationNormalizer
from tfharness.rollout.envs.results import Observed
from tfharness.rollout.masks import ActionMasks, flat_mask, stack_masks
from tfharness.rollout.policy import State, Step
from tfharness.spaces import Space, SpaceLike, Value
from tfharness.system import nest
from tfharness.system.files import PathLike

_Policy = TypeVar("_Policy", bound="TrainablePolicy")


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


class TrainablePolicy(NeuralPolicy):
    """A policy that an agent can train.

    Args:
        scope: The scope to build the networks in.
        observation_space: What the policy sees.
        action_space: What it does.
        config: Its settings.
        network: Replaces its hidden layers.
        encoder: Turns observations into features for those layers.
        use_cnn: Whether images get a CNN, if neither function is given.
        use_action_mask: Whether it keeps to the legal choices.
        mask_source: What the attribute starts as, unless the mask is in the observation.

    Attributes:
        layout: Which leaves of an observation are images, and which become columns.
        normalizer: Normalizes the columns.
        encoder_network: The encoder that the actor and the critics share, or None.
        feature_size: The width of what the hidden layers get.
        masks: Finds and checks action masks.
        mask_source: Where masks come from: "observation", "environment", or None so far.
    """

    def __init__(
        self,
        scope: GraphScope,
        observation_space: SpaceLike,
        action_space: SpaceLike,
        config: PolicyConfig,
        network: Network | None = None,
        *,
        encoder: Encoder | None = None,
        use_cnn: bool = False,
        use_action_mask: bool = False,
        mask_source: str | None = None,
    ) -> None:
        observation_space, action_space = Space.of(observation_space), Space.of(action_space)
        self.encoder = encoder
        keep_images = encoder is not None or (use_cnn and network is None)
        self.layout = ObservationLayout(observation_space, keep_images)
        self.masks = ActionMasks(observation_space, action_space, use_action_mask)
        self.takes_mask = self.masks.width > 0
        self.mask_source = mask_source or ("observation" if self.masks.in_observation else None)
        self.trunk = network or mlp_trunk(config.hidden_sizes, config.activation)
        self._warned_of_mask = False
        super().__init__(scope, observation_space, action_space, config, network)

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
            FeedError: The state has the wrong shape.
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

    def note_mask_source(self, observed: Observed, rows: int) -> None:
        """Remembers if the environment gives a mask that the observation doesn't hold too."""
        if observed.mask is None or not self.takes_mask or self.mask_source == "environment":
            return
        both = self.masks.combine(observed.obs, observed.mask, rows)
        own = self.masks.combine(observed.obs, None, rows)
        if not (self.masks.in_observation and np.array_equal(own, both)):
            self.mask_source = "environment"

    def training_mask(self, observed: Observed, envs: range, first_step: int) -> np.ndarray:
        """Returns the checked masks of these environments. Environment 0 is at `first_step`."""
        self.note_mask_source(observed, len(envs))
        mask = self.masks.combine(observed.obs, observed.mask, len(envs))
        self.masks.require_legal_action(
            mask,
            lambda row: (
                f"at step {first_step + envs[row]:,} of training, in environment {envs[row]}"
            ),
        )
        return mask

    def features(
        self,
        inputs: Tensor,
        images: Sequence[Tensor],
        training: bool = False,
        encoder_network: EncoderNetwork | None = None,
    ) -> Tensor:
        """Returns what the hidden layers get, by the policy's own encoder or by a copy of it."""
        normalized = self.normalizer.normalize(inputs)
        encoder_network = encoder_network or self.encoder_network
        return encoder_network(normalized, images, training) if encoder_network else normalized

    def make_encoder_network(self, name: str) -> EncoderNetwork | None:
        """Builds the encoder under `name`, if this policy has one."""
        if self.encoder is None and not self.layout.image_leaves:
            return None
        encoder = self.encoder or cnn_encoder
        return EncoderNetwork(self.scope, name, encoder, self.layout, self.input_size)

    def rebuild(self: _Policy, scope: GraphScope) -> _Policy:
        """Builds the same networks in another scope. The weights aren't copied."""
        spaces = self.observation_space, self.action_space
        return type(self)(
            scope, *spaces, self.config, self.network, encoder=self.encoder, **self._input_options()
        )

    def describe(self) -> dict[str, Any]:
        """Returns all that is needed to build this policy again, but for its weights."""
        return {
            **super().describe(),
            "custom_encoder": self.encoder is not None,
            "inputs": self._input_options(),
        }

    def __reduce__(self) -> tuple[Any, ...]:
        restore, arguments = super().__reduce__()
        return restore, (*arguments, self.encoder)

    @classmethod
    def _options_for(
        cls, description: Mapping[str, Any], encoder: Encoder | None, path: PathLike
    ) -> dict[str, Any]:
        check_encoder(description, encoder, path)
        return {"encoder": encoder, **description["inputs"]}

    def _input_options(self) -> dict[str, Any]:
        return {
            "use_cnn": bool(self.layout.image_leaves),
            "use_action_mask": self.takes_mask,
            "mask_source": self.mask_source,
        }

    def _build_inputs(self, one_hot: np.ndarray) -> None:
        """Makes the normalizer and the encoder, for columns of which `one_hot` are choices."""
        self.input_size = len(one_hot)
        self.normalizer = ObservationNormalizer(self.scope, one_hot, self.config)
        self.encoder_network = self.make_encoder_network("encoder")
        encoder = self.encoder_network
        self.feature_size = encoder.output_size if encoder else self.input_size

    def _given_masks(self, mask: Value, batch: tuple[int, ...]) -> np.ndarray | None:
        if mask is None:
            if self.mask_source == "environment" and not self._warned_of_mask:
                self._warned_of_mask = True
                warn(
                    "This policy was trained with action masks, and got none, so it may choose "
                    "what is illegal. Pass mask=..."
                )
            return None
        if not self.takes_mask:
            raise ConfigError(
                "This policy takes no mask: it has no choices, or was made without use_action_mask."
            )
        if batch and len(mask) != batch[0]:
            raise SpaceError(f"Got {len(mask)} masks for {batch[0]} observations.")
        return stack_masks(mask) if batch else flat_mask(mask)[None]


def check_encoder(description: Mapping[str, Any], encoder: Encoder | None, path: PathLike) -> None:
    """Raises a `CheckpointError` if the saved policy needs an `encoder` and none is given."""
    if description.get("custom_encoder") and encoder is None:
        raise CheckpointError(
            f"{path} was trained with an encoder of your own, and a checkpoint holds no code. "
            "Load it from Python, with the same encoder=..."
        )
