"""From a rollout of shape `[time, environments]` to what an update trains on."""

from __future__ import annotations

import numpy as np


def advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """Generalized advantage estimates (Schulman et al. 2016).

    `next_values` are those of the states that each step reached, before any reset. A timeout
    ends the sum like a termination does, but keeps that value: the task would have gone on.
    """
    estimates = rewards + gamma * np.where(terminated, 0.0, next_values) - values
    decay = np.where(terminated | truncated, 0.0, gamma * gae_lambda)
    for t in reversed(range(len(estimates) - 1)):
        estimates[t] += decay[t] * estimates[t + 1]
    return estimates


def sequences(ended: np.ndarray, max_seq_len: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut a rollout into sequences that never cross the end of an episode.

    Returns `[sequences, max_seq_len]` indices into the flattened rollout, and the lengths.
    The padding repeats a sequence's last step.
    """
    steps, envs = ended.shape
    firsts, lengths = [], []
    for env in range(envs):
        start = 0
        for stop in np.union1d(np.flatnonzero(ended[:, env]) + 1, [steps]):
            for first in range(start, stop, max_seq_len):
                firsts.append(first * envs + env)
                lengths.append(min(max_seq_len, stop - first))
            start = stop
    seq_lens = np.array(lengths, np.int32)
    offsets = np.minimum(np.arange(max_seq_len), seq_lens[:, None] - 1)
    return np.array(firsts)[:, None] + envs * offsets, seq_lens
