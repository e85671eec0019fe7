"""Quaternions as `[..., 4]` arrays in Bullet's order, x y z w. All functions broadcast.

No function's result for one row depends on how many rows there are. Training relies on that to
give the same bits however its characters are split among workers.
"""

from __future__ import annotations

import numpy as np

IDENTITY = np.array([0.0, 0.0, 0.0, 1.0])
X, Y, Z = np.eye(3)

_CONJUGATE = np.array([-1.0, -1.0, -1.0, 1.0])
_NEXT, _PREVIOUS = np.array([1, 2, 0]), np.array([2, 0, 1])
# The matrix that multiplies by a quaternion from the left: which component, with which sign.
_LEFT_INDEX = np.array([[3, 2, 1, 0], [2, 3, 0, 1], [1, 0, 3, 2], [0, 1, 2, 3]])
_LEFT_SIGN = np.array([[1.0, -1, 1, 1], [1, 1, -1, 1], [-1, 1, 1, 1], [-1, -1, -1, 1]])
_LEFT_CONJUGATE_SIGN = _LEFT_SIGN * _CONJUGATE[_LEFT_INDEX]


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The dot product over the last axis, always added up from left to right."""
    terms = a * b
    result = terms[..., 0] + terms[..., 1]
    for index in range(2, terms.shape[-1]):
        result += terms[..., index]
    return result


def total(terms: np.ndarray) -> np.ndarray:
    """The sum over the last axis, from left to right. `sum` picks its order by the layout."""
    return terms.cumsum(-1)[..., -1]


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The cross product. Several times as fast as `np.cross` on small arrays."""
    return a.take(_NEXT, -1) * b.take(_PREVIOUS, -1) - a.take(_PREVIOUS, -1) * b.take(_NEXT, -1)


def normalize(vector: np.ndarray) -> np.ndarray:
    """Scale to unit length. A zero vector stays zero."""
    return vector / np.maximum(np.sqrt(dot(vector, vector)), 1e-300)[..., None]


def conjugate(q: np.ndarray) -> np.ndarray:
    """The opposite rotation."""
    return q * _CONJUGATE


def multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The rotation `b` followed by `a`."""
    return dot(a.take(_LEFT_INDEX, -1) * _LEFT_SIGN, b[..., None, :])


def between(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The rotation from `a` to `b`, in the frame of `a`."""
    return dot(a.take(_LEFT_INDEX, -1) * _LEFT_CONJUGATE_SIGN, b[..., None, :])


def rotate(q: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """The `[..., 3]` vector, turned by `q`."""
    ahead, behind = q.take(_NEXT, -1), q.take(_PREVIOUS, -1)  # shared by two cross products
    twice = ahead * vector.take(_PREVIOUS, -1) - behind * vector.take(_NEXT, -1)
    twice += twice
    across = ahead * twice.take(_PREVIOUS, -1) - behind * twice.take(_NEXT, -1)
    return vector + q[..., 3:] * twice + across


def heights_of_axes(q: np.ndarray) -> np.ndarray:
    """The world's y axis in the body's frame: how far up each of the body's axes points."""
    x, y, z, w = q[..., 0], q[..., 1], q[..., 2], q[..., 3]
    return 2 * np.stack([x * y + w * z, 0.5 - x * x - z * z, y * z - w * x], axis=-1)


def positive(q: np.ndarray) -> np.ndarray:
    """The same rotation with w of 0 or more."""
    return np.where(q[..., 3:] < 0, -q, q)


def from_rotation_vector(vector: np.ndarray) -> np.ndarray:
    """The rotation about a `[..., 3]` vector, by its length in radians."""
    angle = np.maximum(np.sqrt(dot(vector, vector)), 1e-30)[..., None]
    return np.concatenate([vector * (np.sin(angle / 2) / angle), np.cos(angle / 2)], axis=-1)


def to_rotation_vector(q: np.ndarray) -> np.ndarray:
    """Axis times angle, the short way round, so that `q` and `-q` give the same."""
    axis = q[..., :3].copy()
    w = q[..., 3]
    sine = np.maximum(np.sqrt(dot(axis, axis)), 1e-30)
    return axis * np.copysign(2.0 * np.arctan2(sine, np.abs(w)) / sine, w)[..., None]


def about(axis: np.ndarray, angle: np.ndarray | float) -> np.ndarray:
    """The rotation by `angle` about the unit vector `axis`."""
    return from_rotation_vector(axis * np.asarray(angle)[..., None])


def shortest_arc(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The smallest rotation that turns the direction `start` into `end`."""
    start, end = np.broadcast_arrays(normalize(start), normalize(end))
    q = np.concatenate([cross(start, end), 1 + dot(start, end)[..., None]], axis=-1)
    # Opposite directions are half a turn apart about any axis across them.
    across = cross(start, np.eye(3)[np.abs(start).argmin(axis=-1)])
    half_turn = np.concatenate([across, np.zeros_like(q[..., 3:])], axis=-1)
    return normalize(np.where(q[..., 3:] < 1e-12, half_turn, q))


def angle_between(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The angle of the rotation from `a` to `b`, from 0 to pi."""
    vector = to_rotation_vector(between(a, b))
    return np.sqrt(dot(vector, vector))


def heading(q: np.ndarray) -> np.ndarray:
    """The angle about y from the world's x axis to the body's, seen from above."""
    x, y, z, w = q[..., 0], q[..., 1], q[..., 2], q[..., 3]
    return np.arctan2(2.0 * (w * y - x * z), 1.0 - 2.0 * (y * y + z * z))


def from_axes(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The rotation that takes the world's axes to these orthonormal ones."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = (np.moveaxis(axis, -1, 0) for axis in (x, y, z))
    # Each row is the quaternion times one of its own components; the largest is the most exact.
    rows = np.array(
        [
            [1 + xx - yy - zz, xy + yx, zx + xz, yz - zy],
            [xy + yx, 1 - xx + yy - zz, yz + zy, zx - xz],
            [zx + xz, yz + zy, 1 - xx - yy + zz, xy - yx],
            [yz - zy, zx - xz, xy - yx, 1 + xx + yy + zz],
        ]
    )
    best = np.asarray(np.argmax([rows[i, i] for i in range(4)], axis=0))
    return normalize(np.moveaxis(np.take_along_axis(rows, best[None, None], 0)[0], 0, -1))


def from_roll_pitch_yaw(angles: np.ndarray) -> np.ndarray:
    """The rotation by `[..., 3]` angles about the fixed x, y and z axes, in that order."""
    roll, pitch, yaw = np.moveaxis(angles, -1, 0)
    return multiply(about(Z, yaw), multiply(about(Y, pitch), about(X, roll)))


def to_roll_pitch_yaw(q: np.ndarray) -> np.ndarray:
    """The inverse of `from_roll_pitch_yaw`. It stays exact at a pitch of 90 degrees."""
    x, y, z, w = np.moveaxis(q, -1, 0)
    half_sum = np.arctan2(z + x, w - y)
    half_difference = np.arctan2(z - x, w + y)
    pitch = 2 * np.arctan2(np.hypot(z - x, w + y), np.hypot(z + x, w - y)) - np.pi / 2
    return np.stack([half_sum - half_difference, pitch, half_sum + half_difference], axis=-1)


def rotate_tensor(q: np.ndarray, tensor: np.ndarray) -> np.ndarray:
    """A symmetric `[..., 3, 3]` tensor, such as an inertia, turned by `q`."""
    q = q[..., None, :]
    return rotate(q, rotate(q, tensor).swapaxes(-1, -2))
