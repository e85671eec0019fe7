"""Physics: a batch of characters on a floor, in Bullet or in MuJoCo."""

from __future__ import annotations

from deepmimic.character.model import Character
from deepmimic.engine.base import BULLET, Engine, PhysicsConfig


def make_engine(character: Character, config: PhysicsConfig, count: int) -> Engine:
    """The engine that `config` names, with `count` characters. Only its library is imported."""
    if config.engine == BULLET:
        from deepmimic.engine.bullet.engine import BulletEngine

        return BulletEngine(character, config, count)
    from deepmimic.engine.mujoco.engine import MujocoEngine

    return MujocoEngine(character, config, count)
