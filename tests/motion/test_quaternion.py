import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from deepmimic.geometry import quaternion as quat


@given(st.integers(0, 2**31))
def test_equals_scipy(seed):
    rng = np.random.RandomState(seed)
    a, b = quat.normalize(rng.randn(2, 5, 4))
    v, first, second = rng.randn(5, 3), Rotation.from_quat(a), Rotation.from_quat(b)
    for ours, theirs in [
        (quat.rotate(a, v), first.apply(v)),
        (quat.to_rotation_vector(quat.multiply(a, b)), (first * second).as_rotvec()),
        (quat.to_rotation_vector(quat.between(a, -b)), (first.inv() * second).as_rotvec()),
        (quat.from_rotation_vector(v), Rotation.from_rotvec(v).as_quat()),
        (quat.heights_of_axes(a), first.as_matrix()[:, 1]),
        (quat.positive(quat.from_axes(*first.as_matrix().transpose(2, 0, 1))), quat.positive(a)),
        (quat.rotate(quat.shortest_arc(v, v[::-1]), quat.normalize(v)), quat.normalize(v[::-1])),
        (quat.rotate(quat.shortest_arc(v, -v), v), -v),
    ]:
        np.testing.assert_allclose(ours, theirs, atol=1e-9)
