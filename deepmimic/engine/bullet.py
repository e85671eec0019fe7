"""The only import of pybullet, and the loading and posing of a character in it."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import List

import numpy as np

from deepmimic.assets import HOW_TO_GET_PYBULLET
from deepmimic.character.humanoid import URDF_SCALE, humanoid, urdf_path
from deepmimic.character.model import Character
from deepmimic.engine.urdf_writer import URDF_NAME, bullet_files
from tfharness.errors import EnvError
from tfharness.system.quiet import silenced

try:
    with silenced():  # it prints its build time
        import pybullet as pybullet
except ImportError:
    raise EnvError(HOW_TO_GET_PYBULLET) from None

#: One list for each motor: three or four numbers for a ball joint, and one for a hinge.
MotorValues = List[List[float]]


def connect() -> int:
    """The id of a new Bullet world with no window."""
    with silenced():
        client = pybullet.connect(pybullet.DIRECT)
    if client < 0:
        raise EnvError("pybullet has no client left. Close the environments you don't need.")
    return client


def load_body(client: int, character: Character, flags: int = 0) -> int:
    """Add the character to a Bullet world, and return its id. Its links keep their indices."""
    if character == humanoid():  # pybullet's own file, to match its environment bit for bit
        return _load_urdf(client, urdf_path(), flags, URDF_SCALE)
    flags |= pybullet.URDF_USE_INERTIA_FROM_FILE | pybullet.URDF_USE_IMPLICIT_CYLINDER
    with tempfile.TemporaryDirectory() as folder:
        for name, text in bullet_files(character).items():
            Path(folder, name).write_text(text)
        return _load_urdf(client, Path(folder, URDF_NAME), flags, 1.0)


def _load_urdf(client: int, path: Path, flags: int, scale: float) -> int:
    with silenced():  # Bullet warns about every ball joint that has no axis
        return pybullet.loadURDF(
            str(path),
            globalScaling=scale,
            flags=pybullet.URDF_MAINTAIN_LINK_ORDER | flags,
            physicsClientId=client,
        )


def per_motor(character: Character, values: np.ndarray) -> MotorValues:
    """Bullet's ragged lists from one row for each motor, where a hinge keeps only its z."""
    rows = values.tolist()
    for slot in character.hinge_slots:
        rows[slot] = rows[slot][2:3]
    return rows


def set_pose(
    client: int,
    body: int,
    character: Character,
    root_position: np.ndarray,
    rotations: np.ndarray,
) -> None:
    """Put a body in the pose of a `[3]` root position and `[links, 4]` joint rotations."""
    pybullet.resetBasePositionAndOrientation(
        body, root_position.tolist(), rotations[0].tolist(), physicsClientId=client
    )
    positions = per_motor(character, character.motor_positions(rotations))
    pybullet.resetJointStatesMultiDof(
        body, character.motors.tolist(), positions, physicsClientId=client
    )
