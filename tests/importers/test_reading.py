"""The safe reader: the same data as Python's own, no code run, and limits that hold."""

import collections
import contextlib
import io
import os
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as st_numpy

import tfharness as th
from tests.importers.cases import IMPORTED, box_lopsided, expected
from tfharness.importers.loading import read_checkpoint
from tfharness.importers.reading import files
from tfharness.importers.reading.pickles import read_pickle
from tfharness.importers.request import Request, spaces_of

PROTOCOLS = range(2, pickle.HIGHEST_PROTOCOL + 1)
PLAIN = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**70), 2**70)
    | st.floats(allow_nan=False)
    | st.text("aé字\n")
    | st.binary(min_size=1),
    lambda inner: (
        st.lists(inner)
        | st.lists(inner).map(tuple)
        | st.dictionaries(st.text("ab") | st.integers(-9, 9), inner).map(collections.OrderedDict)
    ),
    max_leaves=12,
)
#: Set FUZZ_ROUNDS for a longer search.
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 60))


@given(PLAIN, st.sampled_from(PROTOCOLS))
def test_plain_data_reads_back(value, protocol):
    assert read_pickle(pickle.dumps(value, protocol)) == value


@given(
    st_numpy.arrays(
        st.sampled_from(["<f4", ">f8", "i8", "u1", "?"]), st_numpy.array_shapes(min_dims=0)
    ),
    st.sampled_from(PROTOCOLS),
)
def test_arrays_read_back(array, protocol):
    values = [array, array.T, array.ravel()[0]]
    for ours, theirs in zip(read_pickle(pickle.dumps(values, protocol)), values):
        assert (ours.dtype.name, ours.shape) == (theirs.dtype.name, theirs.shape)
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_nothing_that_a_pickle_names_is_called(tmp_path, protocol):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    content = {"worker": Maker(), "objects": np.array([Maker()])}
    assert read_pickle(pickle.dumps(content, protocol))["worker"].kind == "mkdir"
    (tmp_path / "checkpoint-1").write_bytes(pickle.dumps(content, protocol))
    with pytest.raises(th.CheckpointError):
        th.import_policy(tmp_path)
    assert not (tmp_path / "made").exists()


def doubling(times):
    value = []
    for _ in range(times):
        value = [value, value]
    return pickle.dumps(value)


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def model_with(array_file):
    parameters = zipped(**{"w.npy": array_file})
    return zipped(data="{}", parameter_list='["w"]', parameters=parameters)


def npy_claiming(shape, dtype="<f4"):
    buffer = io.BytesIO()
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer, header)
    return buffer.getvalue()


HOSTILE = {
    "deep": (lambda: b"\x80\x02N" + b"\x85" * 5000 + b".", "nests deeper than the limit"),
    "circular": (lambda: b"\x80\x02]q\x00h\x00a.", "nests deeper than the limit"),
    "doubling": (lambda: doubling(60), "limit of 1,000,000 values"),
    "long": (lambda: b"\x80\x02" + b"N" * 1_000_001 + b".", "limit of 1,000,000 values"),
    "claimed_bytes": (lambda: b"\x80\x04\x8e" + (2**50).to_bytes(8, "little"), "damaged"),
    "claimed_shape": (lambda: model_with(npy_claiming((2**40, 2**40))), "don't match its shape"),
    "objects": (lambda: model_with(npy_claiming((1,), "|O")), "other than numbers"),
    "unpacked": (lambda: model_with(bytes(3 * 2**20)), "unpacks to more than the limit of 2 MB"),
    "deep_json": (lambda: zipped(data="[" * 10**5, parameter_list="", parameters=""), "too deep"),
    "pytorch": (lambda: zipped(**{"policy.pth": ""}), "Stable-Baselines3"),
    "text": (lambda: b"hello", "isn't a checkpoint of RLlib"),
    "empty": (lambda: b"", "isn't a checkpoint of RLlib"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_files_past_a_limit_are_refused(name, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 2 * 2**20)
    make, message = HOSTILE[name]
    (tmp_path / "model").write_bytes(make())
    with pytest.raises(th.CheckpointError, match=message):
        th.import_policy(tmp_path / "model")


def test_a_file_past_the_limit_isnt_read(tmp_path):
    with open(tmp_path / "model", "wb") as file:
        file.write(b"\x80\x04")
        file.truncate(2**30 + 1)
    with pytest.raises(th.CheckpointError, match="larger than the limit of 1,024 MB"):
        th.import_policy(tmp_path / "model")


def mutated(data, rng):
    if data.startswith(b"PK") and rng.randint(3):  # or its checksums would catch every change
        members = files.unzip(data)
        name = rng.choice(sorted(members))
        return zipped(**{**members, name: mutated(members[name], rng)})
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        start, other = rng.randint(len(data), size=2)
        kind = rng.randint(8)
        if kind == 0:
            del data[start : start + rng.randint(1, 30)]
        elif kind == 1:
            data[start:start] = data[other : other + rng.randint(1, 30)]
        else:
            data[start] = rng.randint(256) if kind % 2 else data[start] ^ 1 << rng.randint(3)
    return bytes(data)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("case", "source", "victim"),
    [
        ("stable_baselines/ppo2_ln_lstm", "listed.pkl", "listed.pkl"),
        ("stable_baselines/ddpg_filtered", "named.pkl", "named.pkl"),
        ("stable_baselines/sac", "model.zip", "model.zip"),
        ("stable_baselines/sac", "listed.pkl", "vec_normalize.pkl"),
        ("baselines/mlp", "model", "model"),
        ("rllib/0.8.6_ddpg", ".", "checkpoint_0/checkpoint-0"),
        ("rllib/1.0.1-tf2_eager_lstm", ".", "params.json"),
        ("rllib/2.10_lstm", ".", "checkpoint_000000/policies/default_policy/policy_state.pkl"),
    ],
)
def test_a_damaged_file_is_read_or_gets_one_of_our_errors(case, source, victim, tmp_path):
    folder = shutil.copytree(IMPORTED / case, tmp_path / "case")
    options = expected(folder)["options"]
    request = Request(*spaces_of(box_lopsided), **{k: v for k, v in options.items() if k != "env"})
    data, rng, read = (folder / victim).read_bytes(), np.random.RandomState(0), 0
    for _ in range(ROUNDS):
        (folder / victim).write_bytes(mutated(data, rng))
        with contextlib.suppress(th.FileError):
            read_checkpoint(folder / source, request)
            read += 1
    assert 0 < read < ROUNDS
