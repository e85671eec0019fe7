"""Two ways to make Bullet's joints behave as PD motors without becoming unstable."""

from __future__ import annotations

import abc
import math

import numpy as np

from deepmimic.character.model import BOUNDED_PD, STABLE_PD, Character
from deepmimic.engine.base import PHYSICS_HZ
from deepmimic.engine.bullet.client import per_motor, pybullet
from deepmimic.geometry import quaternion as quat

_STEP_SECONDS = 1 / PHYSICS_HZ
_BALL_MOTOR_RATE = 0.2  # the share of its error that Bullet's ball motor removes in a step
_LOAD_AVERAGING = 0.1  # how far each physics step moves a ball's recent load


class Motors(abc.ABC):
    """The motors of one character in one Bullet world."""

    def __init__(self, client: int, body: int, character: Character) -> None:
        self._client = client
        self._body = body
        self._character = character

    def reset(self) -> None:  # noqa: B027
        """Forget all earlier steps."""

    @abc.abstractmethod
    def aim(self, targets: np.ndarray) -> None:
        """Set the `[motors, 4]` positions to drive to; see `Character.motor_positions`."""

    @abc.abstractmethod
    def drive(self) -> None:
        """Set the torques of the next physics step."""


class StablePD(Motors):
    """Bullet's stable PD, which pybullet's humanoid uses and its policies depend on.

    It predicts the next step from each link's first shape and without contacts. That makes a light
    foot limp when it carries weight, and a link whose shape is turned shake.
    """

    def __init__(self, client: int, body: int, character: Character) -> None:
        super().__init__(client, body, character)
        motors = character.motors
        self._links = motors.tolist()
        self._settings = (
            (),  # target velocities: all zero, with nothing for Bullet to parse
            per_motor(character, np.outer(character.torque_limits[motors], np.ones(3))),
            character.stiffness[motors].tolist(),
            (character.stiffness * character.lags)[motors].tolist(),
            (),  # no speed limits
        )
        self._command: tuple[object, ...] = ()
        # Joints load with motors that hold them still, which would fight the PD torques.
        limp = dict(controlMode=pybullet.POSITION_CONTROL, positionGain=0, physicsClientId=client)
        for link in character.hinges.tolist():
            pybullet.setJointMotorControl2(body, link, force=0, **limp)
        for link in character.balls.tolist():
            pybullet.setJointMotorControlMultiDof(
                body, link, targetPosition=[0, 0, 0, 1], velocityGain=1, force=[0, 0, 0], **limp
            )

    def command(self, targets: np.ndarray) -> tuple[object, ...]:
        """Every argument of Bullet's call by position, which it parses fastest."""
        positions = per_motor(self._character, targets)
        mode = pybullet.STABLE_PD_CONTROL
        return (self._body, self._links, mode, positions, *self._settings, self._client)

    def aim(self, targets: np.ndarray) -> None:
        """Prepare the call, which is the same for every step of an action."""
        self._command = self.command(targets)

    def drive(self) -> None:
        """Make the call."""
        pybullet.setJointMotorControlMultiDofArray(*self._command)


class BoundedPD(Motors):
    """PD motors that are solved together with the contacts, for any shapes and masses.

    A joint's torque, that of its motor and its own drag, is zero at one speed. Bullet's motor is
    asked for that speed, and may use no more than that torque. So a loaded joint gets exactly the
    torque, and a light one stops at that speed instead of overshooting.
    """

    def __init__(self, client: int, body: int, character: Character) -> None:
        super().__init__(client, body, character)
        lags = character.lags + _STEP_SECONDS  # the error is taken at the end of the step
        kp = character.stiffness
        gains = np.c_[kp, kp * lags, character.torque_limits, character.joint_damping]
        self._hinges = character.hinges.tolist()
        self._hinge_gains = gains[character.hinges].tolist()
        self._turns_freely = np.isinf(character.hinge_limits[:, 0]).tolist()
        self._balls = character.balls.tolist()
        self._ball_gains = gains[character.balls].T[..., None]
        self._ball_slots = np.searchsorted(character.motors, character.balls)
        self._angles: list[float] = []
        self._rotations = np.zeros((0, 4))
        self.reset()

    def reset(self) -> None:
        """Forget the loads."""
        self._loads = np.zeros((len(self._balls), 3))
        self._has_stepped = False

    def aim(self, targets: np.ndarray) -> None:
        """Keep the targets."""
        self._angles = targets[self._character.hinge_slots, 2].tolist()
        self._rotations = targets[self._ball_slots]

    def drive(self) -> None:
        """Ask each motor for its speed, with its torque."""
        if self._hinges:
            self._drive_hinges()
        if self._balls:
            self._drive_balls()

    def _drive_hinges(self) -> None:
        # For so few numbers, plain Python is faster than NumPy.
        states = pybullet.getJointStates(self._body, self._hinges, self._client)
        speeds, torques = [], []
        for (angle, speed, *_), target, (kp, kd, limit, drag), turns_freely in zip(
            states, self._angles, self._hinge_gains, self._turns_freely
        ):
            pull = kp * (
                math.remainder(target - angle, math.tau) if turns_freely else target - angle
            )
            motor = pull - kd * speed
            if not -limit < motor < limit:
                motor = math.copysign(limit, motor)
            balanced = pull / (kd + drag)
            speeds.append(
                balanced if drag * abs(balanced) < limit else math.copysign(limit / drag, pull)
            )
            torques.append(abs(motor - drag * speed))
        pybullet.setJointMotorControlArray(
            self._body,
            self._hinges,
            pybullet.VELOCITY_CONTROL,
            targetVelocities=speeds,
            forces=torques,
            physicsClientId=self._client,
        )

    def _drive_balls(self) -> None:
        body, balls, client = self._body, self._balls, self._client
        states = pybullet.getJointStatesMultiDof(body, balls, client)
        rows = np.array([state[0] + state[1] for state in states])
        rotations, spins = rows[:, :4], rows[:, 4:]
        kp, kd, limits, drag = self._ball_gains
        pulls = kp * quat.to_rotation_vector(quat.between(rotations, self._rotations))
        torques = np.clip(pulls - kd * spins, -limits, limits) - drag * spins
        fastest = limits / np.maximum(drag, 1e-12)
        speeds = np.clip(pulls / (kd + drag), -fastest, fastest)
        # Bullet keeps one bound for all three axes, which would make the less loaded ones rigid. So
        # each is asked to give way at the speed at which its motor would bear its recent load.
        if self._has_stepped:
            self._loads += _LOAD_AVERAGING * (
                np.array([state[3] for state in states]) - self._loads
            )
        self._has_stepped = True
        is_limited = np.abs(pulls - kd * spins) >= limits
        speeds -= np.where(is_limited, 0.0, self._loads / (kd + drag))
        # A ball's motor ignores a target speed, so it aims at where that speed leads in one step.
        ahead = quat.multiply(rotations, quat.from_rotation_vector(speeds * _STEP_SECONDS))
        pybullet.setJointMotorControlMultiDofArray(
            body,
            balls,
            pybullet.POSITION_CONTROL,
            targetPositions=ahead.tolist(),
            forces=np.abs(torques).max(axis=1, keepdims=True).repeat(3, axis=1).tolist(),
            positionGains=[1 / _BALL_MOTOR_RATE] * len(balls),
            physicsClientId=client,
        )


#: By `Character.motor_kind`.
MOTORS: dict[str, type[StablePD | BoundedPD]] = {STABLE_PD: StablePD, BOUNDED_PD: BoundedPD}
