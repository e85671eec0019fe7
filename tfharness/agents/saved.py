"""Reading the agent's part of a checkpoint, without TensorFlow."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np

from tfharness import checkpoint
from tfharness.errors import CheckpointError, ConfigError
from tfharness.system.files import PathLike

#: Checkpoints that don't list their optimizer slots had exactly these two optimizers.
_UNLISTED_OPTIMIZERS = ("actor_adam", "critic_adam")
#: A checkpoint that predates one of these settings was trained as if it had this value.
_BEFORE_THE_SETTING = {"use_action_mask": False, "use_cnn": False}


def network_weights(content: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Returns a checkpoint's networks and normalizers, without its optimizers' slots."""
    weights = content["weights"]
    slots = content.get("agent", {}).get("optimizer_slots")
    if slots is None:
        slots = [name for name in weights if name.split("/")[0] in _UNLISTED_OPTIMIZERS]
    return {name: value for name, value in weights.items() if name not in slots}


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


def saved_settings(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the agent's settings, with those that it predates as it was trained."""
    return {**_BEFORE_THE_SETTING, **saved["config"]}


def settings_to_keep(saved: Mapping[str, Any], asked: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what must stay as it was trained, though the user gave the settings `asked`."""
    kept = {name: old for name, old in _BEFORE_THE_SETTING.items() if name not in saved["config"]}
    if asked["obs_min_std"] is None:
        kept["obs_min_std"] = saved["config"]["obs_min_std"]
    return kept


def input_settings(description: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings that make an agent see images as a saved policy does."""
    return {"use_cnn": description.get("inputs", {}).get("use_cnn", False)}


def describe_env(source: object, env_kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what a checkpoint says of its environment. Arguments that aren't data are named."""
    plain = {name: value for name, value in env_kwargs.items() if checkpoint.can_hold(value)}
    return {
        "env": source if isinstance(source, str) else None,
        "env_name": _name_of(source),
        "env_kwargs": plain,
        "unsaved_env_kwargs": [name for name in env_kwargs if name not in plain],
    }


def saved_env_kwargs(
    content: Mapping[str, Any], env: object, path: PathLike = "This checkpoint"
) -> dict[str, Any]:
    """Returns the saved arguments if `env` is the environment that they were for, or else none.

    Raises:
        ConfigError: One of them wasn't data, so the checkpoint doesn't have it.
    """
    saved = content.get("agent", {})
    if _name_of(env) is None or _name_of(env) != saved.get("env_name"):
        return {}
    if saved["unsaved_env_kwargs"]:
        names = ", ".join(saved["unsaved_env_kwargs"])
        raise ConfigError(
            f"{path} couldn't hold its environment's argument {names}. Pass env_kwargs again."
        )
    return dict(saved["env_kwargs"])


def _name_of(source: object) -> str | None:
    """An id, or the name of a class or function, whichever module it is found in today."""
    if isinstance(source, str):
        name = source.rpartition(":")[2]
        return name if name.isidentifier() else source
    return getattr(getattr(source, "make", source), "__name__", None)
