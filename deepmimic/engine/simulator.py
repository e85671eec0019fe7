"""One character on a floor, in a Bullet world of its own, with the physics of pybullet's port."""

from __future__ import annotations

import math
import struct
import weakref
from typing import Any, Iterable, Mapping

import numpy as np

from deepmimic.assets import pybullet_data
from deepmimic.character import kinematics
from deepmimic.character.anatomy import GRAVITY
from deepmimic.character.humanoid import humanoid
from deepmimic.character.kinematics import Links, Pose
from deepmimic.character.model import Character
from deepmimic.engine.bullet import connect, load_body, per_motor, pybullet
from deepmimic.engine.floors import BOX, FLOORS, PLANE
from deepmimic.engine.motors import PHYSICS_HZ as PHYSICS_HZ
from deepmimic.engine.motors import make_motors
from deepmimic.engine.overlaps import overlaps_at_rest
from tfharness.errors import ConfigError, EnvError

FRICTION = 0.9
SOLVER_ITERATIONS = 10
BYTES_PER_SIMULATOR = 37_000_000

#: Metres from the floor at which a link touches it, by the original DeepMimic's rule.
TOUCH_DISTANCE = 0.001

_BOX_HALF_EXTENTS = 200.0, 1.0, 200.0
_NO_PUSH = np.zeros(3)
_LINK_STATE = struct.Struct("13d")  # position, rotation, velocity and spin


class Simulator:
    """A character in a Bullet world of its own.

    Bullet's contact caches can't be read or written, but they affect the motion. So a reset
    returns to a pristine world, and a saved state is the last reset plus the commands since.
    Copying or pickling a simulator gives an independent one in the same state.

    Args:
        character: What is simulated.
        substeps: How many physics steps an action lasts.
        sort_contacts: Whether contacts are solved in a fixed order. Otherwise Bullet solves them
            in the order in which they first arose, as in pybullet's own environment, and each
            reset takes a few milliseconds to build the world anew.
        floor: One of `FLOORS`.
        watched: The links whose touching the floor sets `touched`.
        touch_distance: How near to the floor they must come, in metres. pybullet's environment
            counts every contact that Bullet keeps, which is `math.inf`.

    Attributes:
        watched: The links that are watched. It may be changed between actions.
        touched: Whether a watched link touched the floor in any physics step of the last action.
        client: The id of its Bullet world.
        body: The character's id in that world.
        floor: The floor's id.
        motors: What drives its joints.

    Raises:
        ConfigError: If there is no such floor.
        EnvError: If pybullet has no client left.
    """

    def __init__(
        self,
        character: Character,
        substeps: int,
        sort_contacts: bool,
        floor: str = PLANE,
        watched: Iterable[int] = (),
        touch_distance: float = TOUCH_DISTANCE,
    ) -> None:
        if floor not in FLOORS:
            raise ConfigError(f"There is no floor {floor!r}. Use {' or '.join(FLOORS)}.")
        self.character = character
        self.touched = False
        self._floor_kind = floor
        self.watched = frozenset(watched)
        self._touch_distance = touch_distance
        self.substeps = substeps
        self._sort_contacts = sort_contacts
        self.client = connect()
        self._disconnect = weakref.finalize(self, pybullet.disconnect, physicsClientId=self.client)
        self._build_world()
        self._pristine = pybullet.saveState(physicsClientId=self.client)
        self._start: Pose | None = None
        self._targets: list[np.ndarray] = []
        self._pushes: list[np.ndarray] = []

    def __reduce__(self) -> tuple[object, ...]:
        if self.client < 0:
            raise EnvError("A closed simulator can't be copied. Make a new one.")
        arguments = (
            self.character,
            self.substeps,
            self._sort_contacts,
            self._floor_kind,
            self.watched,
            self._touch_distance,
        )
        return type(self), arguments, None if self._start is None else self.get_state()

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self.set_state(state)

    def reset(self, pose: Pose) -> None:
        """Forget all that has happened, and put the character in one pose, with its velocities."""
        client, character = self.client, self.character
        if self._sort_contacts:
            pybullet.restoreState(self._pristine, physicsClientId=client)
        else:
            pybullet.resetSimulation(physicsClientId=client)
            self._build_world()
        pybullet.resetBasePositionAndOrientation(
            self.body, pose.root_position.tolist(), pose.rotations[0].tolist(), client
        )
        pybullet.resetBaseVelocity(
            self.body, pose.root_velocity.tolist(), pose.spins[0].tolist(), client
        )
        positions = per_motor(character, character.motor_positions(pose.rotations))
        spins = per_motor(character, pose.spins[character.motors])
        pybullet.resetJointStatesMultiDof(
            self.body, character.motors.tolist(), positions, spins, client
        )
        if self._floor_kind == BOX:
            self._centre_box(pose.root_position[0], pose.root_position[2])
        self.touched = False
        self._start = pose
        self._targets = []
        self._pushes = []

    def step(self, targets: np.ndarray, push: np.ndarray | None = None) -> None:
        """Simulate one action.

        Args:
            targets: `[motors, 4]` positions to drive to; see `Character.motor_positions`.
            push: `[3]`, a force in newtons on the root's centre of mass.
        """
        self._targets.append(targets)
        self._pushes.append(_NO_PUSH if push is None else push)
        client = self.client
        self.motors.aim(targets)
        if self._floor_kind == BOX:
            self._keep_box_underfoot()
        self.touched = False
        for _ in range(self.substeps):
            if push is not None:
                centre = pybullet.getLinkState(self.body, 0, 0, 1, client)[0]
                pybullet.applyExternalForce(
                    self.body, 0, push.tolist(), centre, pybullet.WORLD_FRAME, client
                )
            self.motors.drive()
            pybullet.stepSimulation(client)
            if self.watched and not self.touched:
                self.touched = self._is_touching()

    def links_on_floor(self) -> list[int]:
        """The link of each contact with the floor in the last physics step."""
        contacts = pybullet.getContactPoints(self.body, self.floor, physicsClientId=self.client)
        return [contact[3] for contact in contacts]

    def get_state(self) -> dict[str, Any]:
        """The last reset, the commands since, and where they led. A checkpoint can hold it."""
        if self._start is None:
            raise EnvError("The episode hasn't started. Call reset() first.")
        return {
            "start": self._start._asdict(),
            "targets": np.reshape(self._targets, (-1, len(self.character.motors), 4)),
            "pushes": np.reshape(self._pushes, (-1, 3)),
            "links": np.concatenate(read_links(self.character, [self]), axis=-1)[0],
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Return to a state from `get_state`, by playing its commands again."""
        self.reset(Pose(**state["start"]))
        for targets, push in zip(state["targets"], state["pushes"]):
            self.step(targets, push if push.any() else None)
        if not np.array_equal(self.get_state()["links"], state["links"]):
            # Another build of Bullet rounds differently and drifts, so jump to the saved pose.
            self.reset(kinematics.inverse(self.character, _split(state["links"])))

    def close(self) -> None:
        """Free the Bullet world."""
        self._disconnect()
        self.client = -1  # Bullet gives the number to the next client

    def _is_touching(self) -> bool:
        for contact in pybullet.getContactPoints(self.body, self.floor, -2, -2, self.client):
            if contact[3] in self.watched and contact[8] <= self._touch_distance:
                return True
        return False

    def _keep_box_underfoot(self) -> None:
        """Move the box along when the character is halfway to its edge, so that it has no end."""
        x, _, z = pybullet.getBasePositionAndOrientation(self.body, self.client)[0]
        if math.hypot(x - self._box_centre[0], z - self._box_centre[2]) > _BOX_HALF_EXTENTS[0] / 2:
            self._centre_box(x, z)

    def _centre_box(self, x: float, z: float) -> None:
        self._box_centre = x, -_BOX_HALF_EXTENTS[1], z
        pybullet.resetBasePositionAndOrientation(
            self.floor, self._box_centre, (0, 0, 0, 1), self.client
        )

    def _build_world(self) -> None:
        self.floor = self._load_floor()
        self.body = self._load_character()
        self.motors = make_motors(self.client, self.body, self.character)

    def _load_floor(self) -> int:
        client = self.client
        floor = _load_box(client) if self._floor_kind == BOX else _load_plane(client)
        pybullet.changeDynamics(floor, -1, lateralFriction=FRICTION, physicsClientId=client)
        pybullet.setGravity(0, -GRAVITY, 0, physicsClientId=client)
        pybullet.setPhysicsEngineParameter(
            fixedTimeStep=1 / PHYSICS_HZ,
            numSolverIterations=SOLVER_ITERATIONS,
            numSubSteps=1,
            deterministicOverlappingPairs=int(self._sort_contacts),
            physicsClientId=client,
        )
        return floor

    def _load_character(self) -> int:
        client, character = self.client, self.character
        body = load_body(
            client,
            character,
            pybullet.URDF_USE_SELF_COLLISION
            | pybullet.URDF_USE_SELF_COLLISION_EXCLUDE_ALL_PARENTS
            | pybullet.URDF_IGNORE_VISUAL_SHAPES,
        )
        for link in range(-1, character.link_count):
            pybullet.changeDynamics(body, link, lateralFriction=FRICTION, physicsClientId=client)
        pybullet.changeDynamics(body, -1, linearDamping=0, angularDamping=0, physicsClientId=client)
        if character != humanoid():  # which collides just as in pybullet's environment
            # Links that overlap at rest would push each other apart for ever.
            for first, second, _ in overlaps_at_rest(character):
                pybullet.setCollisionFilterPair(body, body, first, second, False, client)
        return body


def _load_plane(client: int) -> int:
    return pybullet.loadURDF(
        str(pybullet_data() / "plane_implicit.urdf"),
        baseOrientation=pybullet.getQuaternionFromEuler([-math.pi / 2, 0, 0], client),
        useMaximalCoordinates=True,
        flags=pybullet.URDF_IGNORE_VISUAL_SHAPES,
        physicsClientId=client,
    )


def _load_box(client: int) -> int:
    shape = pybullet.createCollisionShape(
        pybullet.GEOM_BOX, halfExtents=_BOX_HALF_EXTENTS, physicsClientId=client
    )
    return pybullet.createMultiBody(
        baseCollisionShapeIndex=shape,
        basePosition=(0, -_BOX_HALF_EXTENTS[1], 0),
        useMaximalCoordinates=True,
        physicsClientId=client,
    )


def read_links(character: Character, simulators: Iterable[Simulator]) -> Links:
    """The links of the character in each simulator, as `[simulators, links, ...]` arrays."""
    links, pack = list(range(character.link_count)), _LINK_STATE.pack
    packed = b"".join(  # faster than making an array from nested tuples
        [
            pack(*state[0], *state[1], *state[6], *state[7])
            for simulator in simulators
            for state in pybullet.getLinkStates(simulator.body, links, 1, 1, simulator.client)
        ]
    )
    return _split(np.frombuffer(packed).reshape(-1, len(links), 13))


def _split(rows: np.ndarray) -> Links:
    parts = rows[..., :3], rows[..., 3:7], rows[..., 7:10], rows[..., 10:]
    return Links(*map(np.ascontiguousarray, parts))
