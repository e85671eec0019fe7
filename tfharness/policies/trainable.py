"""What PPO's policy and TD3's have in common: a normalizer, an encoder and action masks."""

from __future__ import annotations

from typing import Any, Mapping, Sequence, TypeVar

import numpy as np

from tfharness.config import PolicyConfig
from tfharness.errors import CheckpointError
from tfharness.graph.cells import GRUCell, LSTMCell
from tfharness.graph.compat import Tensor
from tfharness.graph.scope import GraphScope
from tfharness.policies.encoders import Encoder, EncoderNetwork, cnn_encoder
from tfharness.policies.network import CellFactory, Network, mlp_trunk
from tfharness.policies.neural import NeuralPolicy
from tfharness.policies.observations import ObservationNormalizer
from tfharness.rollout.envs.results import Observed
from tfharness.spaces import Space, SpaceLike
from tfharness.system.files import PathLike

_Policy = TypeVar("_Policy", bound="TrainablePolicy")


class TrainablePolicy(NeuralPolicy):
    """A policy that an agent can train.

    Args:
        scope: The scope to build the networks in.
        observation_space: What the policy sees.
        action_space: What it does.
        config: Its settings.
        network: Replaces its hidden layers.
        encoder: Turns observations into features for those layers.
        cell: Makes its recurrent cell, in place of an LSTM.
        use_cnn: Whether images get a CNN, if neither function is given.
        use_action_mask: Whether it keeps to the legal choices.
        mask_source: What the attribute starts as, unless the mask is in the observation.

    Attributes:
        normalizer: Normalizes the columns.
        encoder_network: The encoder that the actor and the critics share, or None.
        feature_size: The width of what the hidden layers get.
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
        cell: CellFactory | None = None,
        use_cnn: bool = False,
        use_action_mask: bool = False,
        mask_source: str | None = None,
    ) -> None:
        if config.hidden_sizes is None:
            # A CNN ends in a dense layer, and narrow ones after that only slow its learning.
            has_cnn = use_cnn and network is None and encoder is None
            all_seen = has_cnn and all(leaf.is_image for leaf in Space.of(observation_space).leaves)
            config = config.replace(hidden_sizes=() if all_seen else PolicyConfig.hidden_sizes)
        self.encoder = encoder
        self.cell = None if cell is LSTMCell else cell
        self.trunk = network or mlp_trunk(config.hidden_sizes, config.activation)
        super().__init__(
            scope,
            observation_space,
            action_space,
            config,
            network,
            keep_images=encoder is not None or (use_cnn and network is None),
            use_action_mask=use_action_mask,
            mask_source=mask_source,
        )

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

    @property
    def encoder_penalty(self) -> Tensor:
        """The encoder's own losses for the last `features`, such as regularizers, or None."""
        return self.encoder_network.layers.penalty if self.encoder_network else None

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
            scope,
            *spaces,
            self.config,
            self.network,
            encoder=self.encoder,
            cell=self.cell,
            **self._input_options(),
        )

    def describe(self) -> dict[str, Any]:
        """Returns all that is needed to build this policy again, but for its weights."""
        return {
            **super().describe(),
            "custom_encoder": self.encoder is not None,
            "cell": None if self.cell is None else "gru" if self.cell is GRUCell else "custom",
            "inputs": self._input_options(),
        }

    def __reduce__(self) -> tuple[Any, ...]:
        restore, arguments = super().__reduce__()
        return restore, (*arguments, self.encoder, self.cell)

    @classmethod
    def _options_for(
        cls,
        description: Mapping[str, Any],
        encoder: Encoder | None,
        cell: CellFactory | None,
        path: PathLike,
    ) -> dict[str, Any]:
        check_encoder(description, encoder, path)
        return {
            "encoder": encoder,
            "cell": cell_for(description, cell, path),
            **description["inputs"],
        }

    def _input_options(self) -> dict[str, Any]:
        return {
            "use_cnn": bool(self.layout.image_leaves),
            "use_action_mask": self.takes_mask,
            "mask_source": self.mask_source,
        }

    def _build_inputs(self, one_hot: np.ndarray) -> None:
        """Makes the normalizer and the encoder, for columns of which `one_hot` are choices."""
        self.input_size = len(one_hot)
        plan = self.layout.column_plan(self.config.unnormalized_keys, self.encoder is not None)
        self.normalizer = ObservationNormalizer(self.scope, one_hot, self.config, plan)
        self.encoder_network = self.make_encoder_network("encoder")
        encoder = self.encoder_network
        self.feature_size = encoder.output_size if encoder else self.input_size


def check_encoder(description: Mapping[str, Any], encoder: Encoder | None, path: PathLike) -> None:
    """Raises a `CheckpointError` if the saved policy needs an `encoder` and none is given."""
    if description.get("custom_encoder") and encoder is None:
        raise CheckpointError(
            f"{path} was trained with an encoder of your own, and a checkpoint holds no code. "
            "Load it from Python, with the same encoder=..."
        )


def cell_for(
    description: Mapping[str, Any], cell: CellFactory | None, path: PathLike
) -> CellFactory | None:
    """Returns the saved policy's cell, or raises a `CheckpointError` if it needs the user's."""
    if description.get("cell") == "custom" and cell is None:
        raise CheckpointError(
            f"{path} was trained with a cell of your own, and a checkpoint holds no code. Load it "
            "from Python, with the same cell=..."
        )
    return cell or (GRUCell if description.get("cell") == "gru" else None)
