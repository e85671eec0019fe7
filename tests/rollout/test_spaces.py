import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfharness as th
from tests.toys import Nested, spaces
from tfharness.rollout.actions import ActionCodec
from tfharness.system import nest

LEAVES = st.sampled_from(
    [
        spaces.Box(-1, 3, (2, 2), np.float32),
        spaces.Box(0, 0, (1,), np.int16),
        spaces.Box(0, 255, (2,), np.uint8),
        spaces.Box(-np.inf, np.inf, (), np.float64),
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 3], [4, 1]]),
        spaces.MultiBinary(2),
    ]
)
SPACES = st.recursive(
    LEAVES,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("abc"), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=5,
)


@given(SPACES)
def test_actions_survive_encoding_and_stay_in_gyms_space(theirs):
    space, rng = th.Space.from_state(th.Space.of(theirs).get_state()), np.random.RandomState(0)
    batch = nest.stack([space.sample(rng) for _ in range(5)])
    codec = ActionCodec(space)
    continuous, choices = codec.encode(batch)
    for ours, again in zip(space.flatten(batch), space.flatten(codec.decode(continuous, choices))):
        np.testing.assert_allclose(ours, again, atol=1e-5)
    assert theirs.contains(nest.take(codec.decode(50 * continuous, choices), 0))
    encoded = space.encode(batch)
    assert encoded.shape == (5, space.encoded_size)
    assert (encoded[:, space.one_hot_mask()].sum(axis=1) == len(codec.counts)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cash": [1, 2]}, r"obs\['cash'\] has shape \(2,\), but its space has shape \(1,\)"),
        ({"fixed": [0.5]}, "whole numbers"),
        ({"fixed": [70000]}, "overflows"),
        ({"more": (13, [0, 0])}, r"obs\['more'\]\[0\] is 13"),
        ({"more": (1,)}, "tuple of 2"),
        ({"x": None}, "must be numbers"),
        ({"extra": 1}, "must have the keys"),
    ],
)
def test_what_does_not_fit_is_named(change, message):
    with pytest.raises(th.SpaceError, match=message):
        th.Space.of(Nested.observation_space).conform({**Nested().reset(0)[0], **change}, "obs")


@pytest.mark.parametrize("high", [np.iinfo(np.int64).max, np.iinfo(np.int64).min])
def test_an_integer_box_with_no_upper_bound_is_unbounded(high):
    theirs = spaces.Box(0, 1, (3,), np.int64)
    theirs.high[:] = high  # what gymnasium and gym make of infinity
    space = th.Space.of(theirs)
    action = ActionCodec(space).decode(np.float32([[-4, 2.6, 1e30]]), np.zeros((1, 0), int))
    assert action.tolist() == [[0, 3, 2**53]]
    assert (space.sample(np.random.RandomState(0)) >= 0).all()
