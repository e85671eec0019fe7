"""The ways of the gyms of 2017 to 2020, put back into gym 0.23.

That is the newest gym whose `step` has four parts. A newer one is left as it is.
"""

from __future__ import annotations

import importlib.util
from typing import Any

from tfharness.tf1.modules import provide
from tfharness.tf1.probe.hooks import after_import


def put_back(day: str) -> None:
    """Have gym changed when the program imports it. `day` is the program's."""
    if importlib.util.find_spec("gym_notices") is not None:
        provide("gym_notices.notices", {"notices": {}})  # it would advise moving to gymnasium

    def change_seeding(seeding: Any) -> None:
        if _is_supported():
            from tfharness.tf1.gym import streams

            seeding.np_random = streams.np_random

    def change(gym: Any) -> None:
        vars(gym.logger).setdefault("MIN_LEVEL", gym.logger.WARN)
        if _is_supported():
            from tfharness.tf1.gym import interface, registry

            interface.put_back(day)
            registry.put_back()

    after_import("gym.utils.seeding", change_seeding)
    after_import("gym", change)


def _is_supported() -> bool:
    from gym.version import VERSION

    return VERSION.startswith("0.23.")
