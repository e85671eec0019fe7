import errno
import os
import signal
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tfharness as th
from tests.support import python
from tfharness import checkpoint

pytestmark = pytest.mark.smoke
KEYS = st.sampled_from(["a", "$array", "é", 3, (1, "b")])
TREES = st.recursive(
    st.none()
    | st.floats()
    | st.text(max_size=4)
    | st.integers()
    | st.just(np.int16(3))
    | arrays.arrays(
        st.sampled_from(["f4", ">i8", "?", "u1"]),
        arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
    ).map(np.transpose),
    lambda parts: (
        st.lists(parts, max_size=3) | st.tuples(parts, parts) | st.dictionaries(KEYS, parts)
    ),
    max_leaves=8,
)


@pytest.fixture
def path(tmp_path):
    checkpoint.write(tmp_path / "run[1] é" / "a.tfh", {"w": np.arange(5.0)})
    return tmp_path / "run[1] é" / "a.tfh"


@given(tree=TREES)
def test_any_tree_comes_back_the_same(path, tree):
    checkpoint.write(path, {"tree": tree})
    assert repr(checkpoint.read(path)) == repr({"tree": tree})


def test_every_truncation_and_every_changed_byte_is_refused(path):
    good = path.read_bytes()
    cut = [good[:size] for size in range(len(good))]
    changed = [good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :] for i in range(len(good))]
    for data in cut + changed:
        path.write_bytes(data)
        with pytest.raises(th.CheckpointError, match=r"a\.tfh"):
            checkpoint.read(path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:8] + struct.pack("<I", 99) + data[12:], "version 99.*Upgrade"),
        (lambda data: data[:12] + struct.pack("<Q", 2**60) + data[20:], "limit of 64 MB"),
        (lambda data: data + b"x", "oversized"),
        (lambda data: data[:-40], "truncated"),
        (lambda data: data.replace(b"<f8", b"|O8"), "damaged"),
        (lambda data: b"\x80\x04pickle", "isn't a tfharness checkpoint"),
    ],
)
def test_the_cause_is_named(path, damage, message):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(th.CheckpointError, match=message):
        checkpoint.read(path)


def test_a_full_disk_leaves_the_last_checkpoint_and_nothing_else(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(th.FileError, match="No space left"):
        checkpoint.write(path, {"w": np.ones(9)})
    assert (len(checkpoint.read(path)["w"]), list(path.parent.iterdir())) == (5, [path])


def test_being_killed_halfway_leaves_the_last_checkpoint(path):
    program = """
import resource, signal, sys, numpy
from tfharness import checkpoint
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))
checkpoint.write(sys.argv[1], {"w": numpy.ones(10**6)})
"""
    assert python("-B", "-c", program, path).status == -signal.SIGXFSZ
    assert len(checkpoint.read(path)["w"]) == 5
