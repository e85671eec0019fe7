import copy
import itertools

import numpy as np
import pytest

from deepmimic.character.humanoid import humanoid
from deepmimic.character.model import Character
from deepmimic.character.shapes import Shape
from deepmimic.character.surface import shape_surface
from deepmimic.geometry import quaternion as quat
from deepmimic.geometry.hull import hull_corners, hull_triangles
from tfharness import checkpoint


def volume(points, triangles):
    return np.linalg.det(points[triangles]).sum() / 6


def test_a_checkpoint_carries_a_character_and_any_change_makes_another(tmp_path):
    checkpoint.write(tmp_path / "a.tfh", humanoid().get_state())
    again = Character.from_state(checkpoint.read(tmp_path / "a.tfh"))
    assert {again, copy.deepcopy(again)} == {humanoid()}
    assert (again.link_count, again.action_size, again.masses.sum()) == (15, 28, 45)
    assert again.replace(masses=2 * again.masses) != again


@pytest.mark.parametrize(
    ("kind", "half_extents", "radius", "expected"),
    [
        ("box", [1, 2, 3], 0, 48),
        ("sphere", [0, 0, 0], 1, 4 / 3 * np.pi),
        ("capsule", [0, 2, 0], 1, 16 / 3 * np.pi),
        ("cylinder", [0, 2, 0], 1, 4 * np.pi),
    ],
)
def test_a_surface_is_closed_and_faces_outwards(kind, half_extents, radius, expected):
    turn = quat.from_rotation_vector(np.array([0.3, 1, 2]))
    shape = Shape(0, kind, np.array([5.0, 6, 7]), turn, np.array(half_extents, float), radius)
    surface = shape_surface(shape)
    assert 0.93 < volume(surface.vertices, surface.faces) / expected < 1 + 1e-9


def test_a_hull_holds_every_point_and_keeps_only_corners():
    rng = np.random.RandomState(0)
    for _ in range(10):
        points = rng.randn(60, 3) * rng.rand(3)
        a, b, c = np.moveaxis(points[hull_triangles(points)], 1, 0)
        assert np.einsum("pfi,fi->pf", points[:, None] - a, np.cross(b - a, c - a)).max() < 1e-6
    grid = np.array(list(itertools.product(range(4), repeat=3)), float)
    assert set(hull_corners(grid, 32).ravel()) == {0, 3}
    assert len(hull_triangles(grid * [1, 1, 0])) == 0
