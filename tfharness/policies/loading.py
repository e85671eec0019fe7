"""A policy from a file, with no environment and no optimizer."""

from __future__ import annotations

from typing import Any, Mapping

from tfharness import checkpoint
from tfharness.errors import CheckpointError
from tfharness.policies.deterministic import DeterministicPolicy
from tfharness.policies.encoders import Encoder
from tfharness.policies.greedy import GreedyPolicy
from tfharness.policies.imported.chain import ImportedPolicy
from tfharness.policies.imported.graph import GraphPolicy
from tfharness.policies.network import CellFactory, Network
from tfharness.policies.neural import NeuralPolicy
from tfharness.policies.squashed import SquashedPolicy
from tfharness.policies.stochastic import StochasticPolicy
from tfharness.system.files import PathLike

_KINDS: dict[str, type[NeuralPolicy]] = {
    StochasticPolicy.kind: StochasticPolicy,
    DeterministicPolicy.kind: DeterministicPolicy,
    SquashedPolicy.kind: SquashedPolicy,
    GreedyPolicy.kind: GreedyPolicy,
    ImportedPolicy.kind: ImportedPolicy,
    GraphPolicy.kind: GraphPolicy,
}


def load_policy(
    path: PathLike,
    *,
    network: Network | None = None,
    encoder: Encoder | None = None,
    cell: CellFactory | None = None,
) -> NeuralPolicy:
    """Loads a policy, with no environment and no optimizer.

    Args:
        path: An agent's checkpoint, a saved policy, or a run folder for its best checkpoint.
        network: The function that the agent was given as `network`, if any.
        encoder: The function that it was given as `encoder`, if any.
        cell: What it was given as `cell`, if that was your own.

    Returns:
        The policy. Close it, or use it in a `with` block.

    Raises:
        CheckpointError: The file is missing or damaged, or needs one of those functions.
    """
    path = checkpoint.locate(path, checkpoint.BEST)
    return restore_policy(checkpoint.read(path, replay=False), path, network, encoder, cell)


def restore_policy(
    content: Mapping[str, Any],
    path: PathLike,
    network: Network | None = None,
    encoder: Encoder | None = None,
    cell: CellFactory | None = None,
) -> NeuralPolicy:
    """Does what `load_policy` does, from the `content` of the checkpoint at `path`."""
    if "policy" not in content:
        raise CheckpointError(f"{path} holds no policy.")
    with checkpoint.parsing(path):
        policy_type = _KINDS[content["policy"]["kind"]]
    return policy_type.restore(content, path, network, encoder, cell)
