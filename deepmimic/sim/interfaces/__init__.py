"""What a policy sees, and how its actions become motor targets.

A checkpoint records its interface's name. To change an interface, add a migration with it.
"""

from __future__ import annotations

from deepmimic.sim.interfaces.base import Interface
from deepmimic.sim.interfaces.lookahead import LookaheadInterface
from deepmimic.sim.interfaces.native import NativeInterface
from deepmimic.sim.interfaces.pybullets import PybulletGymInterface, PybulletInterface
from tfharness.errors import ConfigError

INTERFACES: dict[str, type[Interface]] = {
    NativeInterface.name: NativeInterface,
    PybulletInterface.name: PybulletInterface,
    PybulletGymInterface.name: PybulletGymInterface,
    LookaheadInterface.name: LookaheadInterface,
}


def interface_named(name: str) -> type[Interface]:
    """The interface's class. An unknown name raises `ConfigError`."""
    if not isinstance(name, str) or name not in INTERFACES:
        raise ConfigError(f"There is no interface {name!r}. Use {' or '.join(INTERFACES)}.")
    return INTERFACES[name]
