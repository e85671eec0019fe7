"""One character on a floor, in a Bullet world of its own."""

from __future__ import annotations

import functools
import itertools
import math
import weakref
from typing import Any, Sequence

import numpy as np

from deepmimic.assets import pybullet_data
from deepmimic.character.anatomy import GRAVITY
from deepmimic.character.kinematics import Pose
from deepmimic.character.model import Character
from deepmimic.engine.base import BOX, FRICTION, PHYSICS_HZ, REST_OVERLAP, PhysicsConfig
from deepmimic.engine.bullet.client import connect, load_body, per_motor, pybullet
from deepmimic.engine.bullet.motors import MOTORS

_SOLVER_ITERATIONS = 10
#: Metres from the floor at which a link touches it, by the original DeepMimic's rule.
_TOUCH_DISTANCE = 0.001
#: A foot meets a box with all its corners at once, where Bullet's plane adds one in each step.
_BOX_HALF_EXTENTS = 200.0, 1.0, 200.0


class World:
    """The character, its motors and the floor.

    Attributes:
        client: The id of the Bullet world.
        body: The character's id in it.
        floor: The floor's id.
        motors: What drives the joints.
        start: The pose of the last reset.
        targets: Those of each step since.
        pushes: The force of each step since.
    """

    start: Pose

    def __init__(self, character: Character, config: PhysicsConfig) -> None:
        self._character = character
        self._config = config
        self._links = list(range(character.link_count))
        self._touch_distance = math.inf if config.pybullet_contacts else _TOUCH_DISTANCE
        self.client = connect()
        self._disconnect = weakref.finalize(self, pybullet.disconnect, physicsClientId=self.client)
        self._build()
        self._pristine = pybullet.saveState(physicsClientId=self.client)
        self.targets: list[np.ndarray] = []
        self.pushes: list[Sequence[float]] = []

    def reset(self, pose: Pose) -> None:
        """Return to a pristine world, with the character in one pose."""
        client, character = self.client, self._character
        if self._config.pybullet_contacts:  # restoring a state would keep the contacts' order
            pybullet.resetSimulation(physicsClientId=client)
            self._build()
        else:
            pybullet.restoreState(self._pristine, physicsClientId=client)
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
        if self._config.floor == BOX:
            self._centre_box(pose.root_position[0], pose.root_position[2])
        self.motors.reset()
        self.start = pose
        self.targets = []
        self.pushes = []

    def step(self, targets: np.ndarray, push: Sequence[float], watched: Sequence[bool]) -> bool:
        """Simulate one action, and tell whether a watched link touched the floor in it."""
        self.targets.append(targets)
        self.pushes.append(push)
        client, body, floor = self.client, self.body, self.floor
        self.motors.aim(targets)
        if self._config.floor == BOX:
            self._keep_box_underfoot()
        is_pushed, is_watching = any(push), any(watched)
        touched = False
        for _ in range(self._config.substeps):
            if is_pushed:
                centre = pybullet.getLinkState(body, 0, 0, 1, client)[0]
                pybullet.applyExternalForce(body, 0, push, centre, pybullet.WORLD_FRAME, client)
            self.motors.drive()
            pybullet.stepSimulation(client)
            if is_watching and not touched:
                for contact in pybullet.getContactPoints(body, floor, -2, -2, client):
                    if watched[contact[3]] and contact[8] <= self._touch_distance:
                        touched = True
        return touched

    def link_states(self) -> Any:
        """Bullet's state of each link, with its velocities."""
        return pybullet.getLinkStates(self.body, self._links, 1, 1, self.client)

    def close(self) -> None:
        """Free the Bullet world."""
        self._disconnect()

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

    def _build(self) -> None:
        client, character = self.client, self._character
        self.floor = _load_box(client) if self._config.floor == BOX else _load_plane(client)
        pybullet.changeDynamics(self.floor, -1, lateralFriction=FRICTION, physicsClientId=client)
        pybullet.setGravity(0, -GRAVITY, 0, physicsClientId=client)
        pybullet.setPhysicsEngineParameter(
            fixedTimeStep=1 / PHYSICS_HZ,
            numSolverIterations=_SOLVER_ITERATIONS,
            numSubSteps=1,
            deterministicOverlappingPairs=int(not self._config.pybullet_contacts),
            physicsClientId=client,
        )
        self.body = body = load_body(
            client,
            character,
            pybullet.URDF_USE_SELF_COLLISION | pybullet.URDF_USE_SELF_COLLISION_EXCLUDE_ALL_PARENTS,
        )
        for link in range(-1, character.link_count):
            pybullet.changeDynamics(body, link, lateralFriction=FRICTION, physicsClientId=client)
        pybullet.changeDynamics(body, -1, linearDamping=0, angularDamping=0, physicsClientId=client)
        if character.ignores_rest_overlaps:
            for first, second in _overlaps_at_rest(character):
                pybullet.setCollisionFilterPair(body, body, first, second, False, client)
        self.motors = MOTORS[character.motor_kind](client, body, character)


@functools.lru_cache(maxsize=8)
def _overlaps_at_rest(character: Character) -> list[tuple[int, int]]:
    """By Bullet's own measure, since it pads every hull by a millimetre."""
    solid = sorted({shape.link for shape in character.shapes})
    client = connect()
    try:
        body = load_body(client, character)
        return [
            pair
            for pair in itertools.combinations(solid, 2)
            for point in pybullet.getClosestPoints(body, body, 0, *pair, physicsClientId=client)
            if -point[8] > REST_OVERLAP
        ]
    finally:
        pybullet.disconnect(client)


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
