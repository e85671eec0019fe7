"""What the user says about a checkpoint, where the checkpoint itself is silent."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import NamedTuple, Sequence

from tfharness.errors import ConfigError
from tfharness.importers.reading.files import Unsupported
from tfharness.importers.spaces import ForeignSpace, foreign_space
from tfharness.rollout.envs.checked import CheckedEnv
from tfharness.rollout.envs.making import EnvSource, make_env


class Request(NamedTuple):
    """`import_policy`'s arguments. `normalizer` is False if the user said that there is none."""

    observations: ForeignSpace | None = None
    actions: ForeignSpace | None = None
    normalizer: Path | bool | None = None
    activation: str | None = None
    lstm_gates: str | None = None
    policy_id: str | None = None
    scale_observations: bool | None = None
    normalize_actions: bool | None = None
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    env: EnvSource | None = None

    def refuse_unused(self, library: str, *used: str) -> None:
        """Raise a `ConfigError` if something was given that this library's importer won't read."""
        for name in set(self._fields) - {"observations", "actions", "env", *used}:
            if getattr(self, name):
                raise ConfigError(f"--{name.replace('_', '-')} doesn't apply to {library}.")

    def agreeing_spaces(
        self, observations: ForeignSpace, actions: ForeignSpace
    ) -> tuple[ForeignSpace, ForeignSpace]:
        """Return a checkpoint's own spaces, if those that the user gave fit them."""
        pairs = {
            "observations": (observations, self.observations),
            "actions": (actions, self.actions),
        }
        for name, (saved, given) in pairs.items():
            if given and not saved.space.matches(given.space, bounds=name == "actions"):
                raise Unsupported(
                    f"it was trained with the {name} {saved.space}, but the environment has "
                    f"{given.space}. Give it the wrappers that it had in training."
                )
        return observations, actions


def spaces_of(source: EnvSource) -> tuple[ForeignSpace, ForeignSpace]:
    """Return an environment's observation space and action space."""
    env = make_env(source)
    try:
        return foreign_space(env.observation_space), foreign_space(env.action_space)
    finally:
        if hasattr(env, "close"):
            env.close()


def started(source: EnvSource) -> CheckedEnv:
    """Return an environment that was reset and closed, for what its first observation shows."""
    with contextlib.closing(CheckedEnv(make_env(source))) as env:
        env.reset(0)
    return env
