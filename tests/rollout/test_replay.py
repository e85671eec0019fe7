import csv
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfharness as th
from tests.support import assert_identical
from tests.toys import Drift, Nested


def filled(capacity, count):
    replay = th.ReplayBuffer(Drift.observation_space, Drift.action_space, capacity)
    for index in range(count):
        replay.add([index, 0.1], [1], index, [index + 1, 0], index % 5 == 0)
    return replay


@given(st.integers(1, 12), st.integers(0, 40), st.slices(15))
def test_reads_like_a_list_across_the_wrap_and_after_a_restore(capacity, count, part):
    replay, restored, expected = (
        filled(capacity, count),
        filled(capacity, 0),
        list(range(count))[-capacity:],
    )
    restored.set_state(replay.get_state())
    for buffer in (replay, restored):
        assert buffer[part].reward.tolist() == buffer[part].obs[:, 0].tolist() == expected[part]
        assert [step.reward for step in buffer] == expected
        assert not expected or buffer[-1].reward == expected[-1]


def test_sampling_reaches_every_transition_and_no_empty_row():
    assert set(filled(10, 4).sample(200, np.random.RandomState(0)).reward) == {0, 1, 2, 3}
    with pytest.raises(th.ConfigError, match="empty"):
        filled(10, 0).sample(1)


def test_prints_as_a_table():
    lines = repr(filled(100, 130)).splitlines()
    assert lines[0].split() == ["obs", "action", "reward", "next_obs", "terminated", "truncated"]
    assert lines[1].split()[:3] == ["0", "[30", "0.1]"]
    assert (lines[6], lines[-1]) == ("...", "100 transitions, with room for 100")
    assert "0 transitions" in repr(filled(3, 0))


def test_exports_read_back_exactly(tmp_path):
    env, replay = Nested(), th.ReplayBuffer(Nested.observation_space, Nested.action_space, 2)
    for seed in range(3):
        obs = env.reset(seed)[0]
        replay.add(obs, env.action_space.sample(), seed / 3, obs, False)
    replay.to_npz(tmp_path / "r.npz")
    replay.to_csv(tmp_path / "r.csv")
    assert_identical(dict(np.load(tmp_path / "r.npz")), replay[:].arrays())
    rows = list(csv.DictReader((tmp_path / "r.csv").read_text().splitlines()))
    assert [float(row["obs.x[0,0]"]) for row in rows] == replay[:].obs["x"][:, 0, 0].tolist()
    assert np.float32([row["reward"] for row in rows]).tolist() == replay[:].reward.tolist()


def test_text_in_a_csv_stays_text(tmp_path):
    batch = filled(2, 2)[:]
    batch.extras["note"] = np.array(["=1+1", 'a,"b"'])
    batch.to_csv(tmp_path / "r.csv")
    rows = csv.DictReader((tmp_path / "r.csv").read_text().splitlines())
    assert [row["extras.note"] for row in rows] == ["'=1+1", 'a,"b"']


def test_a_million_transitions_cost_their_arrays_and_too_many_are_refused():
    tracemalloc.start()
    replay = filled(10**6, 5000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert replay.nbytes == 26 * 10**6 <= peak < 1.01 * replay.nbytes
    with pytest.raises(th.ConfigError, match=r"needs .* GB .*replay_capacity"):
        filled(10**13, 0)


def test_keys_that_spell_one_name_keep_their_own_columns(tmp_path):
    batch = filled(1, 1)[:]
    batch.extras.update({"a.b": np.array([1]), "a": {"b": np.array([2])}})
    batch.extras.update({"c[0]": np.array([3]), "c": np.array([[4]])})
    batch.to_csv(tmp_path / "r.csv")
    (row,) = csv.DictReader((tmp_path / "r.csv").read_text().splitlines())
    names = ["extras.a.b", "extras.a.b#2", "extras.c[0]", "extras.c[0]#2"]
    assert [row[name] for name in names] == ["1", "2", "3", "4"]


@given(st.integers(1, 6), st.integers(1, 6), st.lists(st.booleans(), min_size=1, max_size=15))
def test_images_are_stored_once_and_read_back_whole(capacity, new_capacity, ends):
    spaces = th.Space(*np.zeros((2, 8, 8), np.uint8)), Drift.action_space
    replay, restored = th.ReplayBuffer(*spaces, capacity), th.ReplayBuffer(*spaces, new_capacity)
    frame, expected = 0, []
    for end in ends:
        replay.add(np.full((8, 8), frame), [0], 0, np.full((8, 8), frame + 1), end)
        expected.append(frame + 1)
        frame += 2 if end else 1
    state = replay.get_state()
    assert replay.nbytes == capacity * (64 + 10)
    assert len(state["final_images"]) == 1 + sum(ends[-capacity:-1])
    assert [step.next_obs[0, 0] for step in replay] == expected[-capacity:]
    restored.set_state(state)
    assert restored[:].next_obs[:, 7, 7].tolist() == expected[-min(capacity, new_capacity) :]
