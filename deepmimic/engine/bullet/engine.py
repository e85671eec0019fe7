"""The engine of pybullet's port, with a Bullet world for each character."""

from __future__ import annotations

import contextlib
import itertools
import struct
from typing import Any, Mapping

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.kinematics import Body, Links, Pose
from deepmimic.character.model import Character
from deepmimic.engine.base import Engine, PhysicsConfig, Stepped
from deepmimic.engine.bullet.world import World

_LINK_STATE = struct.Struct("13d")  # position, rotation, velocity and spin


class BulletEngine(Engine):
    """Bullet's contact caches affect the motion, and can't be read or written.

    So a saved state is the last reset and the commands since, which `set_state` plays again.

    Attributes:
        worlds: One for each character.
    """

    BYTES_PER_CHARACTER = 37_000_000

    def __init__(self, character: Character, config: PhysicsConfig, count: int) -> None:
        super().__init__(character, config, count)
        with contextlib.ExitStack() as on_failure:
            self.worlds = [
                on_failure.enter_context(contextlib.closing(World(character, config)))
                for _ in range(count)
            ]
            on_failure.pop_all()

    def _reset(self, indices: np.ndarray, pose: Pose) -> None:
        for row, index in enumerate(indices):
            self.worlds[index].reset(Pose(*(part[row] for part in pose)))

    def step(
        self, indices: np.ndarray, targets: np.ndarray, forces: np.ndarray, watched: np.ndarray
    ) -> Stepped:
        """Simulate one action."""
        touched, states = [], []
        rows = zip(indices.tolist(), targets, forces.tolist(), watched.tolist())
        for index, *command in rows:
            touched.append(self.worlds[index].step(*command))
            states.append(self.worlds[index].link_states())  # while it is in the processor's cache
        return Stepped(Body.from_links(self.character, _links(_rows(states))), np.array(touched))

    def bodies(self, indices: np.ndarray) -> Body:
        """The characters now."""
        rows = _rows([self.worlds[index].link_states() for index in indices])
        return Body.from_links(self.character, _links(rows))

    def get_state(self, index: int) -> dict[str, Any]:
        """The last reset, the commands since, and where they led."""
        world = self.worlds[index]
        return {
            "start": world.start._asdict(),
            "targets": np.reshape(world.targets, (-1, len(self.character.motors), 4)),
            "pushes": np.reshape(world.pushes, (-1, 3)),
            "links": _rows([world.link_states()])[0],
        }

    def set_state(self, index: int, state: Mapping[str, Any]) -> None:
        """Return one character to a state from `get_state`, by playing its commands again."""
        world = self.worlds[index]
        world.reset(Pose(**state["start"]))
        self._started[index] = True
        for targets, push in zip(state["targets"], state["pushes"].tolist()):
            world.step(targets, push, [])
        if not np.array_equal(_rows([world.link_states()])[0], state["links"]):
            # Another build of Bullet rounds differently and drifts, so jump to the saved pose.
            world.reset(kinematics.inverse(self.character, _links(state["links"])))

    def close(self) -> None:
        """Free the Bullet worlds."""
        super().close()
        while self.worlds:
            self.worlds.pop().close()


def _rows(states: list[Any]) -> np.ndarray:
    """`[characters, links, 13]` from Bullet's link states. Packing beats `np.array` on tuples."""
    pack = _LINK_STATE.pack
    packed = [pack(*s[0], *s[1], *s[6], *s[7]) for s in itertools.chain.from_iterable(states)]
    return np.frombuffer(b"".join(packed)).reshape(len(states), -1, 13)


def _links(rows: np.ndarray) -> Links:
    parts = rows[..., :3], rows[..., 3:7], rows[..., 7:10], rows[..., 10:]
    return Links(*map(np.ascontiguousarray, parts))
