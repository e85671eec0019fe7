"""pybullet's agent files, as settings of our PPO."""

from __future__ import annotations

import contextlib
from typing import Any

from tfharness import PPOConfig
from tfharness.errors import ConfigError, FileError, check_integer, warn
from tfharness.system.files import PathLike
from tfharness.system.text import MEGABYTE, read_json_object

NETWORKS = {"fc_2layers_1024units": (1024, 512)}
_SETTINGS = {
    "discount": "gamma",
    "tdlambda": "gae_lambda",
    "ratioclip": "clip_ratio",
    "epochs": "epochs",
    "minibatchsize": "minibatch_size",
    "normalizersamples": "normalizer_steps",
}


def read_agent_file(path: PathLike, num_envs: int) -> dict[str, Any]:
    """The settings that carry over. Step sizes don't: they are for SGD, and we use Adam.

    Args:
        path: The agent file.
        num_envs: How many environments share its batch.

    Returns:
        Fields of `PPOConfig`, by name.

    Raises:
        FileError: If it asks for another agent or network, or a value can't be used.
    """
    content = read_json_object(path, MEGABYTE)
    kind = str(content.pop("agenttype", "PPO")).strip()
    if kind.upper() != "PPO":
        raise FileError(f"{path}: AgentType is {kind[:40]!r}, but only PPO is supported.")
    settings: dict[str, Any] = {}
    for key in ("ActorNet", "CriticNet"):
        if key.lower() in content:
            name = str(content.pop(key.lower())).strip()
            if name.lower() not in NETWORKS:
                raise FileError(
                    f"{path}: {key} is the unknown network {name[:60]!r}. Known: "
                    f"{', '.join(NETWORKS)}."
                )
            settings.update(hidden_sizes=NETWORKS[name.lower()], activation="relu")
    try:
        settings.update(
            {name: _whole(content.pop(key)) for key, name in _SETTINGS.items() if key in content}
        )
        if "batchsize" in content:
            batch = check_integer("BatchSize", _whole(content.pop("batchsize")), 1)
            settings["rollout_steps"] = max(round(batch / num_envs), 1)
        PPOConfig(**settings)
    except ConfigError as error:
        raise FileError(f"{path}: {error}") from None
    if content:
        warn(f"{path}: these don't apply here, and are ignored: {', '.join(content)}.")
    return settings


def _whole(value: object) -> object:
    """A number, even one in quotes. JSON doesn't tell 1e6 from 1000000."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            value = float(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value
