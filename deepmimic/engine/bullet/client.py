"""The only import of pybullet, and the loading of a character in it."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import List

import numpy as np

from deepmimic.assets import HOW_TO_GET_PYBULLET
from deepmimic.character.model import Character
from deepmimic.engine.bullet.urdf import URDF_NAME, bullet_files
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
    flags |= pybullet.URDF_MAINTAIN_LINK_ORDER | pybullet.URDF_IGNORE_VISUAL_SHAPES
    flags |= pybullet.URDF_USE_IMPLICIT_CYLINDER
    if character.inertias.any():
        flags |= pybullet.URDF_USE_INERTIA_FROM_FILE
    with tempfile.TemporaryDirectory() as folder, silenced():  # it warns of every ball joint
        for name, text in bullet_files(character).items():
            Path(folder, name).write_text(text)
        return pybullet.loadURDF(str(Path(folder, URDF_NAME)), flags=flags, physicsClientId=client)


def per_motor(character: Character, values: np.ndarray) -> MotorValues:
    """Bullet's ragged lists from one row for each motor, where a hinge keeps only its z."""
    rows = values.tolist()
    for slot in character.hinge_slots:
        rows[slot] = rows[slot][2:3]
    return rows
