"""Characters in MuJoCo. They take turns in one model, so each costs only its state."""

from __future__ import annotations

import functools
from typing import Any, Mapping

import mujoco
import numpy as np

from deepmimic.character.kinematics import Body, Pose
from deepmimic.character.model import Character
from deepmimic.engine.base import REST_OVERLAP, Engine, PhysicsConfig, Stepped
from deepmimic.engine.mujoco.mjcf import W_FIRST, character_mjcf
from deepmimic.geometry import quaternion as quat
from tfharness.errors import ConfigError

_FLOOR = 0  # its geom
#: Radians a second. Like Bullet we limit spins, since a much faster one would grow by itself.
_MAX_SPIN = 50.0
_W_LAST = np.array([1, 2, 3, 0])


class MujocoEngine(Engine):
    """A character's whole state is its positions, its velocities and the solver's first guess.

    MuJoCo's motors measure a ball joint as a rotation vector, which is distorted far from rest and
    jumps at half a turn. So for each action, each ball's frame is moved to its target. The joint
    then holds only its error, and the motors aim at zero.
    """

    BYTES_PER_CHARACTER = 100_000

    def __init__(self, character: Character, config: PhysicsConfig, count: int) -> None:
        super().__init__(character, config, count)
        apart = overlaps_at_rest(character) if character.ignores_rest_overlaps else {}
        self._model = model = _compile(character, character_mjcf(character, apart))
        self._data = mujoco.MjData(model)
        self._state = {
            "positions": np.zeros((count, model.nq)),
            "velocities": np.zeros((count, model.nv)),
            "accelerations": np.zeros((count, model.nv)),
        }
        # MuJoCo numbers the bodies depth first, and we don't.
        bodies = _bodies(model, character)
        joints = model.body_jntadr[bodies]
        positions, velocities = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self._root = bodies[0]
        self._ball_bodies = bodies[character.balls]
        self._root_rotation = 3 + _W_LAST
        self._ball_rotations = positions[character.balls, None] + _W_LAST
        self._ball_spins = velocities[character.balls, None] + np.arange(3)
        self._hinge_angles = positions[character.hinges]
        self._hinge_speeds = velocities[character.hinges]
        self._ball_slots = np.searchsorted(character.motors, character.balls)
        self._hinge_motors = np.flatnonzero(
            np.isin(character.driven.nonzero()[0], character.hinges)
        )
        self._turns_freely = np.isinf(character.hinge_limits[:, 0])
        self._geom_links = np.argsort(bodies)[model.geom_bodyid - 1]

    def _reset(self, indices: np.ndarray, pose: Pose) -> None:
        character = self.character
        positions, velocities, accelerations = self._rows(indices)
        positions[:, :3] = pose.root_position
        positions[:, self._root_rotation] = pose.rotations[:, 0]
        positions[:, self._ball_rotations] = pose.rotations[:, character.balls]
        positions[:, self._hinge_angles] = character.hinge_angles(pose.rotations)
        velocities[:, :3] = pose.root_velocity
        velocities[:, 3:6] = quat.rotate(quat.conjugate(pose.rotations[:, 0]), pose.spins[:, 0])
        velocities[:, self._ball_spins] = pose.spins[:, character.balls]
        velocities[:, self._hinge_speeds] = pose.spins[:, character.hinges, 2]
        self._store(indices, positions, velocities, np.zeros_like(accelerations))

    def step(
        self, indices: np.ndarray, targets: np.ndarray, forces: np.ndarray, watched: np.ndarray
    ) -> Stepped:
        """Simulate one action."""
        character, model, data = self.character, self._model, self._data
        positions, velocities, accelerations = self._rows(indices)
        velocities[:, 3:] = np.clip(velocities[:, 3:], -_MAX_SPIN, _MAX_SPIN)
        aims = targets[:, self._ball_slots]
        frames = quat.multiply(character.rest_rotations[character.balls], aims)[..., W_FIRST]
        positions[:, self._ball_rotations] = quat.between(aims, positions[:, self._ball_rotations])
        controls = np.zeros((len(indices), model.nu))
        controls[:, self._hinge_motors] = self._hinge_targets(targets, positions)
        touched = np.zeros(len(indices), bool)
        for row, watched_geoms in enumerate(watched[:, self._geom_links].tolist()):
            model.body_quat[self._ball_bodies] = frames[row]
            data.qpos, data.qvel = positions[row], velocities[row]
            data.qacc_warmstart, data.ctrl = accelerations[row], controls[row]
            data.xfrc_applied[self._root, :3] = forces[row]
            touched[row] = self._advance(watched_geoms)
            positions[row], velocities[row] = data.qpos, data.qvel
            accelerations[row] = data.qacc_warmstart
        positions[:, self._ball_rotations] = quat.multiply(aims, positions[:, self._ball_rotations])
        self._store(indices, positions, velocities, accelerations)
        return Stepped(self.bodies(indices), touched)

    def bodies(self, indices: np.ndarray) -> Body:
        """The characters now."""
        character = self.character
        positions, velocities, _ = self._rows(indices)
        rotations = np.tile(quat.IDENTITY, (len(indices), character.link_count, 1))
        rotations[:, 0] = positions[:, self._root_rotation]
        rotations[:, character.balls] = positions[:, self._ball_rotations]
        rotations[:, character.hinges] = quat.about(quat.Z, positions[:, self._hinge_angles])
        spins = np.zeros((len(indices), character.link_count, 3))
        spins[:, 0] = quat.rotate(rotations[:, 0], velocities[:, 3:6])
        spins[:, character.balls] = velocities[:, self._ball_spins]
        spins[:, character.hinges, 2] = velocities[:, self._hinge_speeds]
        pose = Pose(positions[:, :3], velocities[:, :3], rotations, spins)
        return Body.from_pose(character, pose)

    def get_state(self, index: int) -> dict[str, Any]:
        """One character's state, in MuJoCo's own coordinates."""
        return {name: values[index].copy() for name, values in self._state.items()}

    def set_state(self, index: int, state: Mapping[str, Any]) -> None:
        """Return one character to a state from `get_state`."""
        self._store(np.array(index), *(state[name] for name in self._state))
        self._started[index] = True

    def _rows(self, indices: np.ndarray) -> list[np.ndarray]:
        return [values[indices] for values in self._state.values()]

    def _store(self, indices: np.ndarray, *rows: np.ndarray) -> None:
        for values, new in zip(self._state.values(), rows):
            values[indices] = new

    def _hinge_targets(self, targets: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """A hinge with no limits goes the short way round."""
        angles = targets[:, self.character.hinge_slots, 2]
        turns = np.round((positions[:, self._hinge_angles] - angles) / (2 * np.pi))
        return np.where(self._turns_freely, angles + 2 * np.pi * turns, angles)

    def _advance(self, watched_geoms: list[bool]) -> bool:
        """Take an action's physics steps, and tell whether a watched geom touched the floor."""
        model, data = self._model, self._data
        data.time = 0
        touched = False
        for _ in range(self.config.substeps):
            mujoco.mj_step(model, data)
            contacts = data.contact
            for first, second in zip(contacts.geom1.tolist(), contacts.geom2.tolist()):
                if first == _FLOOR and watched_geoms[second]:
                    touched = True
        # MuJoCo starts its clock again if the motion blows up, and that ends an episode too.
        return touched or data.time < 0.99 * self.config.step_seconds


@functools.lru_cache(maxsize=8)
def overlaps_at_rest(character: Character) -> dict[tuple[int, int], float]:
    """How deeply, in metres, each pair of links that could collide overlaps with joints at zero."""
    model = _compile(character, character_mjcf(character))
    data = mujoco.MjData(model)
    data.qpos[1] = 1000 * character.size  # clear of the floor
    mujoco.mj_forward(model, data)
    links = np.argsort(_bodies(model, character))[model.geom_bodyid - 1]
    depths: dict[tuple[int, int], float] = {}
    for contact in data.contact:
        first, second = sorted(links[[contact.geom1, contact.geom2]].tolist())
        if -contact.dist > depths.get((first, second), REST_OVERLAP):
            depths[first, second] = -contact.dist
    return depths


def _compile(character: Character, mjcf: str) -> Any:
    try:
        return mujoco.MjModel.from_xml_string(mjcf)
    except ValueError as error:
        cause = " ".join(str(error).split())[:200]
        raise ConfigError(f"MuJoCo can't simulate the {character.name}: {cause}") from None


def _bodies(model: Any, character: Character) -> np.ndarray:
    return np.array([model.body(f"link{link}").id for link in range(character.link_count)])
