"""One humanoid on a floor, in a Bullet world of its own, with the physics of pybullet's port."""

from __future__ import annotations

import math
import struct
import weakref
from typing import Any, Iterable, Mapping

import numpy as np

from deepmimic.assets import PYBULLET_DATA
from deepmimic.engine.bullet import MOTORS, load_humanoid, motor_positions, per_motor, pybullet
from deepmimic.motion import kinematics, skeleton
from deepmimic.motion.kinematics import Links, Pose
from tfharness.errors import EnvError
from tfharness.system.quiet import silenced

PHYSICS_HZ = 240
GRAVITY = 9.8
FRICTION = 0.9
SOLVER_ITERATIONS = 10
BYTES_PER_SIMULATOR = 37_000_000
#: kd / kp of every motor: the time by which a joint trails a moving target.
PD_LAG = 0.1

_GAIN_AND_LIMIT = {
    "chest": (1000.0, 200.0),
    "neck": (100.0, 50.0),
    "hip": (500.0, 200.0),
    "knee": (500.0, 150.0),
    "ankle": (400.0, 90.0),
    "shoulder": (400.0, 100.0),
    "elbow": (300.0, 60.0),
}
_KP, _LIMITS = zip(*(_GAIN_AND_LIMIT[skeleton.NAMES[link].split("_")[-1]] for link in MOTORS))
#: What follows the targets in Bullet's stable PD call: velocities, force limits, kp and kd.
PD_ARGUMENTS = (
    (),  # all zero, with nothing for Bullet to parse eight times a step
    per_motor(np.outer(_LIMITS, np.ones(3))),
    list(_KP),
    [kp * PD_LAG for kp in _KP],
)
_ALL_LINKS = list(range(skeleton.LINKS))
_NO_PUSH = np.zeros(3)
_pack_link = struct.Struct("13d").pack


class Simulator:
    """Bullet's contact caches can't be read or written, but they affect the motion. So a reset
    returns to a pristine world, and a saved state is the last reset plus the commands since.

    Bullet solves contacts in the order in which they first arose, even in earlier episodes. With
    `sort_contacts` the order is fixed. Without, it is that of pybullet's own environment when
    new, and each reset takes a few milliseconds to build the world anew.
    """

    def __init__(self, substeps: int, sort_contacts: bool) -> None:
        self.substeps, self._sort_contacts = substeps, sort_contacts
        with silenced():
            self.client = pybullet.connect(pybullet.DIRECT)
        if self.client < 0:
            raise EnvError("pybullet has no client left. Close the environments you don't need.")
        self._disconnect = weakref.finalize(self, pybullet.disconnect, physicsClientId=self.client)
        self.floor, self.body = self._load_floor(), self._load_character()
        self._pristine = pybullet.saveState(physicsClientId=self.client)
        self._start: Pose
        self._targets: list[np.ndarray] = []
        self._pushes: list[np.ndarray] = []

    def reset(self, pose: Pose) -> None:
        client = self.client
        if self._sort_contacts:
            pybullet.restoreState(self._pristine, physicsClientId=client)
        else:
            pybullet.resetSimulation(physicsClientId=client)
            self.floor, self.body = self._load_floor(), self._load_character()
        position, velocity = pose.root_position.tolist(), pose.root_velocity.tolist()
        rotation, spin = pose.rotations[0].tolist(), pose.spins[0].tolist()
        pybullet.resetBasePositionAndOrientation(self.body, position, rotation, client)
        pybullet.resetBaseVelocity(self.body, velocity, spin, client)
        positions, spins = motor_positions(pose.rotations), pose.spins[MOTORS]
        pybullet.resetJointStatesMultiDof(
            self.body, MOTORS, per_motor(positions), per_motor(spins), client
        )
        self._start, self._targets, self._pushes = pose, [], []

    def step(self, targets: np.ndarray, push: np.ndarray | None = None) -> None:
        """Drive the motors to `[12, 4]` targets for one action, with a force on the pelvis."""
        self._targets.append(targets)
        self._pushes.append(_NO_PUSH if push is None else push)
        client = self.client
        command = self.motor_command(targets)
        for _ in range(self.substeps):
            if push is not None:
                pelvis = pybullet.getLinkState(self.body, 0, 0, 1, client)[0]
                pybullet.applyExternalForce(
                    self.body, 0, push.tolist(), pelvis, pybullet.WORLD_FRAME, client
                )
            pybullet.setJointMotorControlMultiDofArray(*command)
            pybullet.stepSimulation(client)

    def motor_command(self, targets: np.ndarray) -> tuple[Any, ...]:
        """Every argument of Bullet's stable PD call by position, which it parses fastest."""
        motors, speed_limits = (self.body, MOTORS, pybullet.STABLE_PD_CONTROL), ()
        return (*motors, per_motor(targets), *PD_ARGUMENTS, speed_limits, self.client)

    def links_on_floor(self) -> list[int]:
        contacts = pybullet.getContactPoints(self.body, self.floor, physicsClientId=self.client)
        return [contact[3] for contact in contacts]

    def get_state(self) -> dict[str, Any]:
        return {
            "start": self._start._asdict(),
            "targets": np.reshape(self._targets, (-1, len(MOTORS), 4)),
            "pushes": np.reshape(self._pushes, (-1, 3)),
            "links": np.concatenate(read_links([self]), axis=-1)[0],
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.reset(Pose(**state["start"]))
        for targets, push in zip(state["targets"], state["pushes"]):
            self.step(targets, push if push.any() else None)
        if not np.array_equal(self.get_state()["links"], state["links"]):
            # Another build of Bullet rounds differently and drifts, so jump to the saved pose.
            self.reset(kinematics.inverse(_split(state["links"])))

    def close(self) -> None:
        self._disconnect()
        self.client = -1  # Bullet gives the number to the next client

    def _load_floor(self) -> int:
        client = self.client
        floor = pybullet.loadURDF(
            str(PYBULLET_DATA / "plane_implicit.urdf"),
            baseOrientation=pybullet.getQuaternionFromEuler([-math.pi / 2, 0, 0], client),
            useMaximalCoordinates=True,
            flags=pybullet.URDF_IGNORE_VISUAL_SHAPES,
            physicsClientId=client,
        )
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
        client = self.client
        body = load_humanoid(
            client,
            pybullet.URDF_USE_SELF_COLLISION
            | pybullet.URDF_USE_SELF_COLLISION_EXCLUDE_ALL_PARENTS
            | pybullet.URDF_IGNORE_VISUAL_SHAPES,
        )
        for link in range(-1, skeleton.LINKS):
            pybullet.changeDynamics(body, link, lateralFriction=FRICTION, physicsClientId=client)
        pybullet.changeDynamics(body, -1, linearDamping=0, angularDamping=0, physicsClientId=client)
        # Joints load with motors that hold them still, which would fight the PD torques.
        limp = dict(controlMode=pybullet.POSITION_CONTROL, positionGain=0, physicsClientId=client)
        for link in skeleton.HINGES.tolist():
            pybullet.setJointMotorControl2(body, link, force=0, **limp)
        for link in skeleton.BALLS.tolist():
            pybullet.setJointMotorControlMultiDof(
                body, link, targetPosition=[0, 0, 0, 1], velocityGain=1, force=[0, 0, 0], **limp
            )
        return body


def read_links(simulators: Iterable[Simulator]) -> Links:
    """Every link of every character, from one Bullet call each."""
    packed = b"".join(  # faster than making an array from nested tuples
        [
            _pack_link(*link[0], *link[1], *link[6], *link[7])
            for simulator in simulators
            for link in pybullet.getLinkStates(simulator.body, _ALL_LINKS, 1, 1, simulator.client)
        ]
    )
    return _split(np.frombuffer(packed).reshape(-1, skeleton.LINKS, 13))


def _split(rows: np.ndarray) -> Links:
    parts = rows[..., :3], rows[..., 3:7], rows[..., 7:10], rows[..., 10:]
    return Links(*map(np.ascontiguousarray, parts))
