"""The description of an imported network, as a checkpoint stores it."""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping, Sequence


@dataclasses.dataclass(frozen=True)
class ImportedConfig:
    """A chain of layers, and how its outputs become an action.

    The last layer gives the mean of each continuous action, then, if the policy is `stochastic`,
    the log of each one's spread, and then the logits of each choice.

    Attributes:
        layers: Each layer's `kind` and options, from the observation on.
        stochastic: Whether the outputs describe a distribution, which `rng` samples.
        bounding: What brings continuous actions inside their bounds first: "tanh", which is
            stretched over them, "clip", or None. In the end they are always clipped.
        rescale_actions: Whether -1 and 1 then stand for the bounds.
        previous_action: How the LSTM reads the last action: "values", "one_hot" or None.
        previous_reward: Whether the LSTM reads the last reward.
        reward_clip: If it does, "sign" or the largest size that it reads, or None.
    """

    layers: Sequence[Mapping[str, Any]]
    stochastic: bool
    bounding: str | None = None
    rescale_actions: bool = False
    previous_action: str | None = None
    previous_reward: bool = False
    reward_clip: str | float | None = None
