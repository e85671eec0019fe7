import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tfharness.rollout import returns


@given(st.integers(0, 2**31), st.floats(0, 1), st.floats(0, 1))
def test_gae_equals_its_definition(seed, gamma, lam):
    rng = np.random.RandomState(seed)
    rewards, values, next_values = rng.randn(3, 12, 2)
    terminated, truncated = rng.rand(2, 12, 2) < 0.15
    ours = returns.advantages(rewards, values, next_values, terminated, truncated, gamma, lam)
    for start, env in np.ndindex(12, 2):
        total = 0
        for t in range(start, 12):
            future = 0 if terminated[t, env] else next_values[t, env]
            total += (gamma * lam) ** (t - start) * (
                rewards[t, env] + gamma * future - values[t, env]
            )
            if terminated[t, env] or truncated[t, env]:
                break
        assert abs(ours[start, env] - total) < 1e-9


@given(st.integers(0, 2**31), st.integers(1, 25))
def test_sequences_cover_each_step_once_and_stay_inside_an_episode(seed, max_seq_len):
    ended = np.random.RandomState(seed).rand(20, 3) < 0.2
    real = [row[:length] for row, length in zip(*returns.sequences(ended, max_seq_len))]
    assert sorted(np.concatenate(real)) == list(range(60))
    for row in real:
        assert (np.diff(row) == 3).all()
        assert not ended.ravel()[row[:-1]].any()
