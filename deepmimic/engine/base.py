"""What a physics engine does for a task. This module imports neither engine."""

from __future__ import annotations

import abc
import dataclasses
from typing import Any, ClassVar, Iterable, Mapping, NamedTuple

import numpy as np

from deepmimic.character.kinematics import Body, Pose
from deepmimic.character.model import Character
from tfharness.errors import ConfigError, EnvError, check_integer
from tfharness.system.machine import require_memory

ENGINES = BULLET, MUJOCO = "bullet", "mujoco"
#: The box is firm. Feet sink up to 6 cm into the plane of pybullet's own environment.
FLOORS = PLANE, BOX = "plane", "box"
PHYSICS_HZ = 240
#: Of each surface. A contact has its square, as Bullet multiplies the two.
FRICTION = 0.9
#: Links that are further inside one another than this many metres at rest count as overlapping.
REST_OVERLAP = 0.003


@dataclasses.dataclass(frozen=True)
class PhysicsConfig:
    """All that decides how a character moves, besides the character.

    Attributes:
        engine: One of `ENGINES`.
        substeps: How many physics steps an action lasts.
        floor: One of `FLOORS`.
        pybullet_contacts: Whether contacts are treated as in pybullet's own environment: solved
            in the order in which they arose, and counted as a touch at any distance.

    Raises:
        ConfigError: A value is unknown, or is one that the engine lacks.
    """

    engine: str = BULLET
    substeps: int = 8
    floor: str = BOX
    pybullet_contacts: bool = False

    def __post_init__(self) -> None:
        check_integer("substeps", self.substeps, 1, PHYSICS_HZ)
        for name, known in (("engine", ENGINES), ("floor", FLOORS)):
            value = getattr(self, name)
            if value not in known:
                raise ConfigError(f"There is no {name} {value!r}. Use {' or '.join(known)}.")
        if self.engine != BULLET and (self.floor == PLANE or self.pybullet_contacts):
            raise ConfigError("pybullet's plane, and its interfaces, need the engine bullet.")

    @property
    def step_seconds(self) -> float:
        """How long an action lasts."""
        return self.substeps / PHYSICS_HZ


class Stepped(NamedTuple):
    """What an action led to.

    Attributes:
        body: The characters after it.
        touched: `[characters]`, whether a watched link touched the floor in any physics step.
    """

    body: Body
    touched: np.ndarray


class Engine(abc.ABC):
    """`count` characters that never meet. Each method works on those at `indices`.

    No character's motion depends on the others, or on anything before its last reset. A copy or
    a pickle of an engine is independent of it, and goes on from the same state.

    Attributes:
        character: What is simulated.
        config: How.
        count: How many characters there are.
    """

    BYTES_PER_CHARACTER: ClassVar[int]

    def __init__(self, character: Character, config: PhysicsConfig, count: int) -> None:
        check_integer("num_envs", count, 1)
        require_memory(count * self.BYTES_PER_CHARACTER, f"{count:,} characters", "Use fewer.")
        self.character = character
        self.config = config
        self.count = count
        self._started = np.zeros(count, bool)
        self._closed = False

    def reset(self, indices: np.ndarray, pose: Pose) -> None:
        """Forget all that has happened, and put the characters in poses, with their velocities."""
        self.require_started([])
        self._started[indices] = True
        self._reset(indices, pose)

    @abc.abstractmethod
    def _reset(self, indices: np.ndarray, pose: Pose) -> None:
        """Do the work of `reset`."""

    @abc.abstractmethod
    def step(
        self, indices: np.ndarray, targets: np.ndarray, forces: np.ndarray, watched: np.ndarray
    ) -> Stepped:
        """Simulate one action.

        Args:
            indices: Which characters.
            targets: `[characters, motors, 4]` to drive to; see `Character.motor_positions`.
            forces: `[characters, 3]` newtons on each root's centre of mass.
            watched: `[characters, links]`, true for each link whose touching the floor counts.
        """

    @abc.abstractmethod
    def bodies(self, indices: np.ndarray) -> Body:
        """The characters now."""

    @abc.abstractmethod
    def get_state(self, index: int) -> dict[str, Any]:
        """What one character needs to go on exactly, in values that a checkpoint can hold."""

    @abc.abstractmethod
    def set_state(self, index: int, state: Mapping[str, Any]) -> None:
        """Return one character to a state from `get_state`."""

    def require_started(self, indices: np.ndarray | list[int]) -> None:
        """Raise `EnvError` unless the engine is open and these characters have been reset."""
        if self._closed:
            raise EnvError("The environment is closed. Make a new one.")
        if not self._started[indices].all():
            raise EnvError("The episode hasn't started. Call reset() first.")

    def close(self) -> None:
        """Free the engine's memory."""
        self._closed = True

    def __reduce__(self) -> tuple[object, ...]:
        self.require_started([])
        states = {index: self.get_state(index) for index in np.flatnonzero(self._started).tolist()}
        return type(self), (self.character, self.config, self.count), states

    def __setstate__(self, states: Mapping[int, Mapping[str, Any]]) -> None:
        for index, state in states.items():
            self.set_state(index, state)


def words(numbers: Iterable[float]) -> str:
    """Numbers for an XML attribute, without the last digits, in which builds of NumPy differ."""
    return " ".join(f"{round(float(number), 12) + 0.0:.12f}" for number in numbers)
