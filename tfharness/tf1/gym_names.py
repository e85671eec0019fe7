"""What old programs miss in gym 0.23, the newest gym with the old `step` and `reset`."""

from __future__ import annotations

import functools
from types import ModuleType


def put_back_log_level(logger: ModuleType) -> None:
    """Add `gym.logger.MIN_LEVEL`, which Stable-Baselines reads before it trains."""
    vars(logger).setdefault("MIN_LEVEL", logger.WARN)


def put_back_pickling(seeding: ModuleType) -> None:
    """Let a space or an environment be unpickled, which gym 0.23 can't do with a newer NumPy."""
    generator_type = getattr(seeding, "RandomNumberGenerator", None)
    from_name = getattr(generator_type, "_generator_ctor", None)
    if generator_type is None or from_name is None:
        return

    @functools.wraps(from_name)
    def construct(source: object = "MT19937", *ignored: object) -> object:
        # NumPy used to pickle the name of the bit generator, and now pickles the object.
        return from_name(source) if isinstance(source, str) else generator_type(source)

    generator_type._generator_ctor = staticmethod(construct)
