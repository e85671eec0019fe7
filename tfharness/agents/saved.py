"""Reading the agent's part of a checkpoint, without TensorFlow."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np

from tfharness.errors import CheckpointError, ConfigError
from tfharness.system.files import PathLike


def network_weights(content: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Returns a checkpoint's networks and normalizers, without its optimizers' slots."""
    slots = set(content["agent"]["optimizer_slots"] if "agent" in content else ())
    return {name: value for name, value in content["weights"].items() if name not in slots}


def agent_section(content: Mapping[str, Any], path: PathLike) -> Mapping[str, Any]:
    """Returns the part of a checkpoint that training needs, or raises a `CheckpointError`."""
    if "agent" not in content:
        raise CheckpointError(
            f"{path} holds no agent to train. If it is a policy, use load_policy."
        )
    return content["agent"]


def saved_env(saved: Mapping[str, Any], path: PathLike) -> str:
    """Returns the id that the agent was trained on, or raises a `ConfigError` if it has none."""
    # An id with a colon imports a module, and opening a file must never run code.
    if saved["env"] is None or ":" in saved["env"]:
        raise ConfigError(
            f"{path} was trained on an environment of your own. Pass it as env, or with --env."
        )
    return saved["env"]
