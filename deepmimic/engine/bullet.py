"""The only import of pybullet, and the loading of its humanoid."""

from __future__ import annotations

from typing import Any

import numpy as np

from deepmimic.motion import skeleton
from tfharness.system.quiet import silenced

with silenced():  # it prints its build time
    import pybullet

__all__ = ["MOTORS", "load_humanoid", "motor_positions", "per_motor", "pybullet", "set_pose"]

MOTORS = skeleton.MOTORS.tolist()
_HINGE_SLOTS = [MOTORS.index(link) for link in skeleton.HINGES]


def load_humanoid(client: int, flags: int = 0) -> int:
    with silenced():  # Bullet warns about every ball joint that has no axis
        return pybullet.loadURDF(
            str(skeleton.URDF),
            globalScaling=skeleton.SCALE,
            flags=pybullet.URDF_MAINTAIN_LINK_ORDER | flags,
            physicsClientId=client,
        )


def motor_positions(rotations: np.ndarray) -> np.ndarray:
    """`[..., 12, 4]` from `[..., 15, 4]`: a quaternion per ball joint, an angle in a hinge's z."""
    positions = rotations.take(MOTORS, -2)
    positions[..., _HINGE_SLOTS, 2] = skeleton.hinge_angles(rotations)
    return positions


def per_motor(values: np.ndarray) -> list[Any]:
    """Bullet's ragged lists from one row per motor, where a hinge keeps only its z."""
    rows = values.tolist()
    for slot in _HINGE_SLOTS:
        rows[slot] = rows[slot][2:3]
    return rows


def set_pose(client: int, body: int, root_position: np.ndarray, rotations: np.ndarray) -> None:
    pybullet.resetBasePositionAndOrientation(
        body, root_position.tolist(), rotations[0].tolist(), physicsClientId=client
    )
    positions = per_motor(motor_positions(rotations))
    pybullet.resetJointStatesMultiDof(body, MOTORS, positions, physicsClientId=client)
