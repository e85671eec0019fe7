"""What a `VectorEnv` returns, as copies with names. It may refill its own arrays at any time."""

from __future__ import annotations

import math
from typing import Any, Callable, Dict, Mapping, NamedTuple, Sequence

import numpy as np

from tfharness.errors import EnvError
from tfharness.rollout.masks import MASK_KEY, stack_masks
from tfharness.rollout.vector import Info, VectorStep
from tfharness.spaces import Value
from tfharness.system import nest

EXTRAS_KEY = "extras"
#: What a `VectorEnv` tells the agent in `info`, beside the user's own numbers.
_CONTRACT_KEYS = {"final_action_mask", "final_obs", "raw_reward", "restarting", EXTRAS_KEY}
Extras = Dict[str, np.ndarray]


class Observed(NamedTuple):
    """What the next actions are chosen from.

    Attributes:
        obs: The observations, `[num_envs, ...]`.
        mask: The masks that came beside them, `[num_envs, width]`, or None.
    """

    obs: Value
    mask: np.ndarray | None

    @classmethod
    def of(cls, obs: Value, info: Info) -> Observed:
        """Copies what `reset`, `set_state` or `step` returned."""
        return cls(nest.map_leaves(np.array, obs), stack_masks(info.get(MASK_KEY)))


class StepResult(NamedTuple):
    """One step of every environment. Each array has a row per environment.

    Attributes:
        observed: What to act on next, which is a new episode's start where one ended.
        final: What the step led to, before any restart.
        reward: What the step earned.
        raw_reward: The same, before any wrapper normalized it.
        terminated: Whether the episode ended for good.
        truncated: Whether a time limit cut the episode short.
        ended: Whether the next observation starts a new episode.
        idle: Whether the environment ignored its action, and spent the step on restarting.
            Such a step counts as terminated, and belongs to no episode.
        episode_info: For each environment whose episode ended, the numbers in its `info`.
        extras: The arrays in `info["extras"]`.
    """

    observed: Observed
    final: Observed
    reward: np.ndarray
    raw_reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    ended: np.ndarray
    idle: np.ndarray
    episode_info: dict[int, dict[str, float]]
    extras: Extras

    @classmethod
    def of(cls, step: VectorStep) -> StepResult:
        """Copies what `VectorEnv.step` returned."""
        obs, reward, terminated, truncated, info = step
        observed = final = Observed.of(obs, info)
        reward = np.array(reward)
        terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
        idle = np.array(info["restarting"]) if "restarting" in info else np.zeros(len(reward), bool)
        ended = terminated | truncated
        finished = [row for row in ended.nonzero()[0].tolist() if not idle[row]]
        if finished:
            if "final_obs" not in info:
                raise EnvError('A VectorEnv must give info["final_obs"] when an episode ends.')
            final = Observed.of(info["final_obs"], {MASK_KEY: info.get("final_action_mask")})
        episode_info = {row: _episode_numbers(info, row) for row in finished}
        raw_reward = np.array(info.get("raw_reward", reward))
        extras = extras_in(info)
        flags = terminated, truncated, ended, idle
        return cls(observed, final, reward, raw_reward, *flags, episode_info, extras)


def extras_in(info: Mapping[str, Any]) -> Extras:
    """Returns copies of the numbers and arrays in `info["extras"]`."""
    extras = info.get(EXTRAS_KEY)
    if not isinstance(extras, dict):
        return {}
    arrays = {name: np.array(value) for name, value in extras.items()}
    return {name: array for name, array in arrays.items() if array.dtype.kind in "biuf"}


def join_extras(parts: Sequence[Extras], join: Callable[..., np.ndarray] = np.stack) -> Extras:
    """Joins the extras of several steps or environments. One that some lack is left out."""
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    try:
        return {name: join([part[name] for part in parts]) for name in shared}
    except ValueError:
        raise EnvError('Each array in info["extras"] must have one shape at every step.') from None


def numbers_in(info: Mapping[str, Any], prefix: str = "") -> dict[str, float]:
    """Returns the finite numbers in one environment's `info`. Nested names are joined by `/`."""
    found = {}
    for key, value in info.items():
        if key in (MASK_KEY, "TimeLimit.truncated"):
            continue
        if isinstance(value, Mapping):
            if key != "episode":  # gymnasium's statistics, whose wall time would vary by run
                found.update(numbers_in(value, f"{prefix}{key}/"))
        elif isinstance(value, (int, float, np.generic, np.ndarray)):
            array = np.asarray(value)
            if array.size == 1 and array.dtype.kind in "biuf" and math.isfinite(array.item()):
                found[f"{prefix}{key}"] = float(array.item())
    return found


def info_of_one(info: Info, row: int) -> Info:
    """Returns one environment's part of `info`. In gymnasium, `_name` says who has `name`."""
    own = {}
    for key, values in info.items():
        present = info.get(f"_{key}")
        if str(key).startswith("_") or (present is not None and not present[row]):
            continue
        if isinstance(values, dict):
            own[key] = info_of_one(values, row)
        elif isinstance(values, list) or (isinstance(values, np.ndarray) and values.ndim):
            own[key] = values[row]
    return own


def one_per_env(values: Sequence[object]) -> np.ndarray:
    """Returns any objects as an entry of `info`, so that workers' entries can be joined."""
    column = np.empty(len(values), object)
    for row, value in enumerate(values):
        column[row] = value
    return column


def _episode_numbers(info: Info, row: int) -> dict[str, float]:
    own = info_of_one(info, row)
    if "final_info" in own:
        return numbers_in(own["final_info"] or {})
    return numbers_in({key: value for key, value in own.items() if key not in _CONTRACT_KEYS})
