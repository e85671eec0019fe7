import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfharness as th
from tests.support import assert_identical

pytestmark = pytest.mark.smoke


def build(scope, **options):
    norm = th.Normalizer(scope, "norm", 3, **options)
    x = scope.placeholder("x", [None, 3])
    whiten = scope.function({"x": x}, norm.normalize(x))
    scope.initialize()
    return norm, whiten


def test_any_split_of_data_far_from_zero_gives_numpys_statistics(scope):
    norm, _ = build(scope)
    data = 1e4 + np.random.RandomState(0).randn(500, 3)

    @given(st.lists(st.integers(0, 500), max_size=8))
    def check(cuts):
        norm.set(0, 1, count=0)
        for part in np.split(data, sorted(cuts)):
            norm.update(part)
        np.testing.assert_allclose([norm.mean, norm.std], [data.mean(0), data.std(0)], rtol=1e-10)
        assert norm.count == 500

    check()


def test_frozen_features_floor_and_clip(scope):
    norm, whiten = build(scope, frozen=[0], min_std=0.5, clip=3)
    norm.update([[10, 7, 0], [20, 7, 4]])
    assert whiten(x=[[2, 8, 100], [-9, 7, 0]]).tolist() == [[2, 2, 3], [-3, 0, -1]]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e200])
def test_refuses_what_is_not_finite_and_stays_unchanged(scope, value):
    norm, _ = build(scope)
    norm.update(np.eye(3))
    before = scope.get_weights()
    for change in (
        lambda: norm.update([[0, 0, 0], [0, value, 0]]),
        lambda: norm.set(0, [1, value, 1]),
    ):
        with pytest.raises(th.NonFiniteError, match="'norm'"):
            change()
    assert_identical(before, scope.get_weights())
