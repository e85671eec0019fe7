"""The returns and lengths of the episodes that an agent plays while it trains."""

from __future__ import annotations

import collections
from typing import Any, Mapping

import numpy as np

_RECENT_EPISODES = 100


class EpisodeLog:
    """Follows each environment's running episode, and keeps the last 100 that ended."""

    def __init__(self, num_envs: int) -> None:
        self._running = np.zeros((num_envs, 2))  # each episode's return and length so far
        self._recent: collections.deque[np.ndarray] = collections.deque(maxlen=_RECENT_EPISODES)

    def add_step(self, reward: np.ndarray, ended: np.ndarray) -> int:
        """Records one step of every environment, and returns how many episodes it ended."""
        self._running[:, 0] += reward
        self._running[:, 1] += 1
        finished = int(np.count_nonzero(ended))
        if finished:
            self._recent.extend(self._running[ended])
            self.forget(ended)
        return finished

    def forget(self, restarted: np.ndarray) -> None:
        """Drops the running episodes of the environments in this mask."""
        self._running[restarted] = 0

    def metrics(self) -> dict[str, float]:
        """Returns the means over the recent episodes, or nothing if none has ended."""
        if not self._recent:
            return {}
        mean_return, mean_length = np.mean(self._recent, axis=0).tolist()
        return {"episode_return": mean_return, "episode_length": mean_length}

    def get_state(self) -> dict[str, Any]:
        """Returns the log as values that a checkpoint can hold."""
        return {"running": self._running, "recent": np.reshape(self._recent, (-1, 2))}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Takes back what `get_state` gave."""
        self._running[...] = state["running"]
        self._recent.extend(state["recent"])
