"""A policy from a file, with no environment and no optimizer."""

from __future__ import annotations

from typing import Any, Mapping

from tfharness import checkpoint
from tfharness.errors import CheckpointError
from tfharness.graph.scope import GraphScope
from tfharness.policies.deterministic import DeterministicPolicy
from tfharness.policies.neural import NeuralPolicy, check_network, restore_weights
from tfharness.policies.stochastic import StochasticPolicy
from tfharness.policies.tower import Network
from tfharness.spaces import Space
from tfharness.system.files import PathLike

_KINDS: dict[str, Any] = {
    StochasticPolicy.kind: StochasticPolicy,
    DeterministicPolicy.kind: DeterministicPolicy,
}


def load_policy(path: PathLike, *, network: Network | None = None) -> NeuralPolicy:
    """From an agent's checkpoint, a saved policy, or a run folder's best checkpoint."""
    path = checkpoint.locate(path, checkpoint.BEST)
    return restore_policy(checkpoint.read(path), path, network)


def restore_policy(
    content: Mapping[str, Any], path: PathLike, network: Network | None = None
) -> NeuralPolicy:
    if "policy" not in content:
        raise CheckpointError(f"{path} holds no policy.")
    with checkpoint.parsing(path):
        saved, weights = content["policy"], dict(content["weights"])
        check_network(saved, network, path)
        kind = _KINDS[saved["kind"]]
        spaces = [Space.from_state(saved[name]) for name in ("observation_space", "action_space")]
        config, metadata = kind.config_type(**saved["config"]), dict(saved["metadata"])
    scope = GraphScope()
    policy = kind(scope, *spaces, config, network)
    policy.metadata = metadata
    scope.initialize()
    restore_weights(scope, weights, path)
    return policy
