"""Keeping workers level when some cores are slower than others."""

from __future__ import annotations

from typing import Sequence

from tfharness.rollout.workers.protocol import Worker

#: A lead of one call is only a matter of who answered first.
_TOLERATED_LEAD = 1


class Pacer:
    """Counts each worker's calls, and gives the core of one that pulls ahead to the last one.

    The system doesn't know that a core is slow, as it is when it shares its hardware with another
    machine. Left there, a worker would finish late while the faster core stood idle.
    """

    def __init__(self, workers: Sequence[Worker]) -> None:
        self._workers = workers
        self._calls = [0] * len(workers)
        self._tolerated = [_TOLERATED_LEAD] * len(workers)

    def note_reply(self, index: int) -> None:
        """Count a reply of the worker `index`, which is now idle."""
        self._calls[index] += 1
        fewest = min(self._calls)
        lead = self._calls[index] - fewest
        if lead > self._tolerated[index]:
            self._tolerated[index] = lead  # the other needs time to catch up
            self._workers[self._calls.index(fewest)].take_core_of(self._workers[index])
        elif lead == 0:
            self._tolerated[index] = _TOLERATED_LEAD
