"""A trained policy as the place where a new agent starts."""

from __future__ import annotations

import os
from typing import Any, Mapping, NamedTuple

import numpy as np

from tfharness import checkpoint
from tfharness.agents.saved import network_weights
from tfharness.errors import CheckpointError, ConfigError
from tfharness.policies.encoders import Encoder
from tfharness.policies.loading import restore_policy
from tfharness.policies.network import Network
from tfharness.policies.neural import NeuralPolicy, check_network
from tfharness.policies.trainable import check_encoder
from tfharness.system.files import PathLike

#: The networks that decide a policy's actions. A critic may start afresh, and these may not.
_ESSENTIAL = ("actor", "encoder", "obs_norm")


class StartingPoint(NamedTuple):
    """What an agent takes over from a policy.

    Attributes:
        name: What an error calls the policy.
        description: Its spaces and metadata, as `NeuralPolicy.describe` has them.
        settings: Those that it was trained with, as far as they apply to this algorithm.
        weights: Its networks and normalizers. The critics may be missing.
    """

    name: str
    description: Mapping[str, Any]
    settings: dict[str, Any]
    weights: dict[str, np.ndarray]

    def weights_for(self, ours: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Returns those of the weights that an agent has, or raises if its actor differs."""
        for name in {**ours, **self.weights}:
            shapes = [
                np.shape(side[name]) if name in side else None for side in (ours, self.weights)
            ]
            if name.split("/")[0] in _ESSENTIAL:
                optional = name == "actor/log_std" or name.startswith("obs_norm/")
                fits = shapes[0] == shapes[1] or (optional and shapes[1] is None)
            else:
                fits = None in shapes or shapes[0] == shapes[1]
            if not fits:
                wanted, found = ("none" if shape is None else f"shape {shape}" for shape in shapes)
                raise ConfigError(
                    f"Can't start from {self.name}: for the weight {name!r} these settings need "
                    f"{wanted}, and it has {found}. Leave the network's sizes as they were."
                )
        return {name: value for name, value in self.weights.items() if name in ours}


def starting_point(
    source: NeuralPolicy | PathLike,
    kind: str,
    algorithm: str,
    network: Network | None,
    encoder: Encoder | None,
) -> StartingPoint:
    """Reads `source` for an agent of `algorithm`, which trains policies of `kind`."""
    if isinstance(source, NeuralPolicy):
        name, content = "this policy", source.as_trainable(kind)
    elif isinstance(source, (str, os.PathLike)):
        path = checkpoint.locate(source, checkpoint.BEST)
        name, content = str(path), checkpoint.read(path, replay=False)
        if "policy" not in content:
            raise CheckpointError(f"{path} holds no policy.")
        with checkpoint.parsing(path):
            needs_converting = content["policy"]["kind"] != kind
        if needs_converting:
            with restore_policy(content, path, network, encoder) as policy:
                content = policy.as_trainable(kind)
    else:
        raise ConfigError(f"Can't start from a {type(source).__name__}, which has no networks.")
    with checkpoint.parsing(name):
        description = content["policy"]
        check_network(description, network, name)
        check_encoder(description, encoder, name)
        if content.get("agent", {}).get("algorithm") == algorithm:
            settings = dict(content["agent"]["config"])
        else:
            settings = {**description["config"], "use_cnn": description["inputs"]["use_cnn"]}
            settings.pop("critics", None)  # that is the algorithm's own
        # A new run has no earlier behaviour to keep, so it keeps to the legal choices.
        settings["use_action_mask"] = True
        return StartingPoint(name, description, settings, network_weights(content))
