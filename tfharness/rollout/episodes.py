"""The returns and lengths of the episodes that an agent plays while it trains."""

from __future__ import annotations

import collections
from typing import Any, Mapping

import numpy as np

from tfharness.rollout.batch import info_columns
from tfharness.rollout.envs.results import StepResult

_RECENT_EPISODES = 100


class EpisodeLog:
    """Follows each environment's running episode, and keeps the last 100 that ended."""

    def __init__(self, num_envs: int) -> None:
        self._running = np.zeros((num_envs, 2))  # each episode's return and length so far
        self._returns, self._lengths = self._running.T
        self._recent: collections.deque[np.ndarray] = collections.deque(maxlen=_RECENT_EPISODES)
        self._recent_info: collections.deque[dict[str, float]] = collections.deque(
            maxlen=_RECENT_EPISODES
        )

    def add_step(self, result: StepResult) -> int:
        """Records one step of every environment, and returns how many episodes it ended."""
        self._returns += result.raw_reward
        self._lengths += 1
        for row, numbers in result.episode_info.items():
            self._recent.append(self._running[row].copy())
            self._recent_info.append(numbers)
        if np.count_nonzero(result.ended):
            self.forget(result.ended)
        return len(result.episode_info)

    def forget(self, restarted: np.ndarray) -> None:
        """Drops the running episodes of the environments in this mask."""
        self._running[restarted] = 0

    def metrics(self) -> dict[str, float]:
        """Returns the means over the recent episodes, or nothing if none has ended."""
        if not self._recent:
            return {}
        mean_return, mean_length = np.mean(self._recent, axis=0).tolist()
        metrics = {"episode_return": mean_return, "episode_length": mean_length}
        for name, values in info_columns(self._recent_info).items():
            metrics[f"info/{name}"] = float(np.nanmean(values))
        return metrics

    def get_state(self) -> dict[str, Any]:
        """Returns the log as values that a checkpoint can hold."""
        return {
            "running": self._running,
            "recent": np.reshape(self._recent, (-1, 2)),
            "recent_info": list(self._recent_info),
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Takes back what `get_state` gave."""
        self._running[...] = state["running"]
        self._recent.extend(state["recent"])
        self._recent_info.extend(state["recent_info"])
