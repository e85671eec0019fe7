"""A rollout, cut into what PPO shuffles: steps for an MLP, and sequences for an LSTM."""

from __future__ import annotations

from typing import Iterable

import numpy as np

from tfharness.policies.observations import image_feeds
from tfharness.rollout import returns
from tfharness.rollout.record import Rollout, as_rows


class Samples:
    """Gathers minibatches from a rollout on demand, so that no image is stored twice.

    With a `max_seq_len`, a sample is a padded sequence. Idle steps are in no sample.

    Attributes:
        columns: What can be fed for each step, by name, each `[steps, ...]`.
        states: The LSTMs' states before each step, by name, each `[steps, n]`.
    """

    def __init__(self, rollout: Rollout, max_seq_len: int | None) -> None:
        names = (
            "inputs",
            "continuous",
            "choices",
            "reward",
            "next_inputs",
            "terminated",
            "truncated",
        )
        self.columns = {name: as_rows(rollout[name]) for name in names}
        self.columns["mask"] = as_rows(rollout.mask).astype(np.float32)
        self.states: dict[str, np.ndarray] = {}
        self._images = image_feeds([as_rows(images) for images in rollout.images])
        idle = rollout.idle.ravel()
        self._seq_lens = None
        if max_seq_len is None:
            self._index = np.flatnonzero(~idle)
        else:
            index, seq_lens = returns.sequences(rollout.ended, max_seq_len)
            kept = ~idle[index[:, 0]]  # an idle step is a sequence of its own
            self._index, self._seq_lens = index[kept], seq_lens[kept]

    def __len__(self) -> int:
        return len(self._index)

    def steps(self, picks: np.ndarray) -> np.ndarray:
        """Returns the rollout's rows that are in these samples, in order and without padding."""
        index = self._index[picks]
        if self._seq_lens is None:
            return index
        return index[np.arange(index.shape[1]) < self._seq_lens[picks, None]]

    def feeds(self, picks: np.ndarray, names: Iterable[str]) -> dict[str, np.ndarray]:
        """Returns those of `names` that the samples have, for one minibatch."""
        index = self._index[picks]
        feeds = {}
        for name in names:
            if name in self.columns:
                feeds[name] = self.columns[name].take(index, 0)
            elif name in self._images:
                feeds[name] = self._images[name].take(self.steps(picks), 0)
            elif name in self.states:
                feeds[name] = self.states[name].take(index[:, 0], 0)
            elif name == "seq_lens" and self._seq_lens is not None:
                feeds[name] = self._seq_lens[picks]
        return feeds
