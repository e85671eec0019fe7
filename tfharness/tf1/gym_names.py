"""What gym 0.23, the newest with the old `step` and `reset`, had dropped already."""

from __future__ import annotations

from types import ModuleType


def put_back(logger: ModuleType) -> None:
    """Add `gym.logger.MIN_LEVEL`, which Stable-Baselines reads before it trains."""
    vars(logger).setdefault("MIN_LEVEL", logger.WARN)
