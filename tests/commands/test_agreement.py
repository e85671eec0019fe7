"""`record` and `diff`."""

import numpy as np
import pytest

import tfharness as th
from tests.support import FIXTURES
from tfharness import checkpoint
from tfharness.graph.compat import tf


@pytest.mark.smoke
def test_this_stack_agrees_with_a_recording_from_tf_1_15(command):
    assert command("tfharness", "record", "here").status == 0
    report = command(
        "tfharness", "diff", "here", FIXTURES / "format1" / "recording_tf1.tfh", "--json"
    ).json
    assert report["versions"][1]["tensorflow"] == "1.15.5"
    assert {1e-5, 1e-4} == set(report["tolerances"].values())
    assert len(report["differences"]) > 80


@pytest.mark.long
def test_diff_finds_a_planted_difference_of_one_op(command, monkeypatch):
    command("tfharness", "record", "good")
    monkeypatch.setattr(tf, "sigmoid", lambda x: tf.nn.sigmoid(1.001 * x))
    command("tfharness", "record", "planted")
    result = command("tfharness", "diff", "good", "planted")
    assert (result.status, result.out.split()[-1]) == (1, "lstm/outputs.")
    assert command("tfharness", "diff", "good", "planted", "--tolerance", 1).status == 0


def test_record_keeps_a_checkpoint(command, tmp_path):
    checkpoint.write("latest.tfh", {"weights": {"w": np.ones(2)}})
    before = (tmp_path / "latest.tfh").read_bytes()
    command("tfharness", "record", "latest.tfh").refused("isn't a recording")
    with pytest.raises(th.FileError, match="isn't a recording"):
        th.Recording().save("latest.tfh")
    assert (tmp_path / "latest.tfh").read_bytes() == before


@pytest.mark.parametrize("other", [{"x": [np.nan]}, {"x": [[2.0]]}, {"y": [2.0]}])
def test_nan_another_shape_or_a_missing_tensor_never_passes(scope, other):
    x = scope.placeholder("x", [1])
    scope.initialize()
    ours, theirs = th.Recording(), th.Recording()
    ours.run(scope, {"x": x}, {"x": [2.0]})
    theirs.add("", other)
    assert (ours.compare(ours).ok, ours.compare(theirs, 1e9).first_departure) == (True, "x")
