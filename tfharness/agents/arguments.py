"""The arguments that an agent's environments were made with.

People share checkpoints, and an argument may be a key or a private path. So a checkpoint has only
their names. The values are in a file beside it that only its owner can read.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Mapping, Sequence

from tfharness import checkpoint
from tfharness.errors import ConfigError
from tfharness.rollout.envs.making import EnvKwargs, name_of
from tfharness.system import files
from tfharness.system.files import PathLike

_SUFFIX = ".env-args"


def arguments_path(path: PathLike) -> Path:
    """Returns the file of values for a checkpoint. A run's two checkpoints share one."""
    path = Path(path)
    if path.is_symlink():
        path = Path(os.path.realpath(path))
    in_run = path.name in (checkpoint.LATEST, checkpoint.BEST)
    return path.parent / (_SUFFIX if in_run else f".{path.name}{_SUFFIX}")


def write_checkpoint(path: PathLike, content: Mapping[str, Any]) -> None:
    """Writes an agent's checkpoint, with the values in its `arguments` kept apart."""
    values = {
        group: {name: value for name, value in given.items() if checkpoint.can_hold(value)}
        for group, given in content.get("arguments", {}).items()
    }
    checkpoint.write(path, {name: part for name, part in content.items() if name != "arguments"})
    if any(values.values()):
        checkpoint.write(arguments_path(path), {**values, "for": _owner(content)}, private=True)


def saved_values(content: Mapping[str, Any], path: PathLike, group: str) -> dict[str, Any]:
    """Returns what is at hand of the `env_kwargs` or the `eval_env_kwargs` of a checkpoint."""
    arguments = content.get("arguments", {})
    if not arguments and os.access(arguments_path(path), os.R_OK):
        arguments = checkpoint.read(arguments_path(path))
        if arguments.get("for") != _owner(content):  # another checkpoint has taken the name
            return {}
    return dict(arguments.get(group, {}))


def env_kwargs_for(
    content: Mapping[str, Any], path: PathLike, env: object, given: EnvKwargs | None
) -> dict[str, Any]:
    """Returns the `given` arguments, and with them the saved ones if `env` is the training's.

    Raises:
        ConfigError: A value is needed that is neither saved nor given.
    """
    given, saved = dict(given or {}), content.get("agent")
    if not saved or not saved["env_kwarg_names"]:
        return given
    name, trained_on = name_of(env), saved["env_name"]
    if name is None and trained_on is None:  # lambdas can't be told apart
        return require_all(saved["env_kwarg_names"], given, path, "env_kwargs")
    # The second release noted no module.
    if name is None or trained_on not in (name, name.rpartition(":")[2].rpartition(".")[2]):
        return given
    merged = {**saved_values(content, path, "env_kwargs"), **given}
    return require_all(saved["env_kwarg_names"], merged, path, "env_kwargs or --env-arg")


def require_all(
    names: Sequence[str], values: dict[str, Any], path: PathLike, how: str
) -> dict[str, Any]:
    """Returns `values`, or raises a `ConfigError` that says `how` to give the missing `names`."""
    missing = [name for name in names if name not in values]
    if missing:
        raise ConfigError(
            f"{path} doesn't hold the value of its environment's argument {', '.join(missing)}. "
            f"Give it again, with {how}."
        )
    return values


def remove_arguments(path: PathLike) -> None:
    """Deletes a checkpoint's file of values, if it has one."""
    files.remove(arguments_path(path))


def _owner(content: Mapping[str, Any]) -> list[Any]:
    return [content["agent"][key] for key in ("algorithm", "seed", "env_kwarg_names")]
