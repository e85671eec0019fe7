"""The PyTorch modules that an exported model needs beside SB3's own.

The model carries this file's text, so it must import nothing of ours.
"""

from __future__ import annotations

import functools
import math
from typing import Any, Mapping, Sequence

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class LeakyReLU(nn.LeakyReLU):
    """With TensorFlow's slope."""

    def __init__(self) -> None:
        super().__init__(0.2)


ACTIVATIONS = {
    "linear": nn.Identity,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "relu6": nn.ReLU6,
    "leaky_relu": LeakyReLU,
    "elu": nn.ELU,
    "selu": nn.SELU,
    "sigmoid": nn.Sigmoid,
    "softplus": nn.Softplus,
    "softsign": nn.Softsign,
    "swish": nn.SiLU,
}


class Filter(nn.Module):
    """`clip((x - mean) / std, low, high)`, which training leaves as it is."""

    def __init__(self, size: int) -> None:
        super().__init__()
        for name in ("mean", "mean_rest", "std", "low", "high"):
            self.register_buffer(name, torch.ones(size))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        """Return the filtered rows. The mean is in two parts, which keep its digits."""
        return torch.clamp((values - self.mean - self.mean_rest) / self.std, self.low, self.high)


class Columns(nn.Module):
    """Picks columns."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("columns", torch.zeros(size, dtype=torch.long))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        """Return the columns."""
        return values[:, self.columns]


class Convolution(nn.Conv2d):
    """For images with their channels last."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Return the feature maps."""
        return super().forward(images.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class Dense(nn.Linear):
    """Flattens each row first."""

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        """Return the outputs."""
        return super().forward(values.flatten(1))


MODULES: dict[str, Any] = {
    "filter": Filter,
    "columns": Columns,
    "reshape": functools.partial(nn.Unflatten, 1),
    "convolution": Convolution,
    "dense": Dense,
    "layer_norm": nn.LayerNorm,
    **ACTIVATIONS,
}


class Extractor(BaseFeaturesExtractor):
    """The normalizer, and whichever layers SB3's own MLP can't stand for.

    Args:
        observation_space: The model's, in which SB3 has put images' channels first.
        layers: Each one's key in `MODULES`, and its arguments.
        size: The width of the features.
        transposed: The keys of the images whose channels were last, or "" for the only one.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        layers: Sequence[Any],
        size: int,
        transposed: Sequence[str],
    ) -> None:
        super().__init__(observation_space, size)
        self.layers = nn.Sequential(*(MODULES[kind](*arguments) for kind, *arguments in layers))
        self._spaces = getattr(observation_space, "spaces", {"": observation_space})
        self._transposed = transposed

    def forward(self, observations: torch.Tensor | Mapping[str, torch.Tensor]) -> torch.Tensor:
        """Return the features."""
        parts = observations if isinstance(observations, Mapping) else {"": observations}
        return self.layers(torch.cat([self._flat(key, parts[key]) for key in sorted(parts)], dim=1))

    def _flat(self, key: str, values: torch.Tensor) -> torch.Tensor:
        if key in self._transposed:
            values = values.permute(0, 2, 3, 1)
        if isinstance(self._spaces[key], spaces.MultiBinary):
            values = torch.stack([1 - values, values], dim=-1)
        return values.reshape(len(values), math.prod(values.shape[1:]))


def lstm_policy_with_shortcut() -> type:
    """Return sb3-contrib's policy, changed so that the head sees the LSTM's inputs too."""
    from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy

    class LstmPolicyWithShortcut(RecurrentActorCriticPolicy):
        def _build_mlp_extractor(self) -> None:
            self.lstm_output_dim += self.features_dim
            super()._build_mlp_extractor()

        @staticmethod
        def _process_sequence(features: torch.Tensor, *arguments: Any) -> Any:
            outputs, state = RecurrentActorCriticPolicy._process_sequence(features, *arguments)
            return torch.cat([features, outputs], dim=1), state

    return LstmPolicyWithShortcut
