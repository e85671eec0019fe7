"""`tfharness compare`."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from tfharness.reference.comparison import Side, Verdict
from tfharness.reference.workspace import Workspace
from tfharness.tf1.program import Program
from tfharness.tf1.traces import Entry, Run, Trace

OLD = """\
import os, sys, numpy as np, tensorflow as tf
open("data.txt", "a").write("changed"); open(os.path.expanduser("~/left"), "w")
x = tf.placeholder(tf.float32, [None, 3], "x")
loss = tf.reduce_mean(tf.layers.dense(tf.nn.dropout(x, 0.9), 1) ** 2)
step = tf.train.AdamOptimizer(0.1).minimize(loss)
planted = tf.add(loss, float(sys.version_info > (3, 8)), "planted")
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for n in range(10**9):
        session.run([planted if n == 20 else loss, step], {x: np.random.randn(4, 3)})
"""


def test_a_real_environment_is_built_from_nothing_and_compared(command, tmp_path, monkeypatch):
    pytest.importorskip("rattler")  # as well as uv, it needs a current Python
    monkeypatch.setenv("TFHARNESS_CACHE", str(tmp_path / "cache"))
    Path("old.py").write_text(OLD)
    Path("data.txt").write_text("mine")
    result = command("tfharness", "compare", "--json", "--runs", 25, "old.py")
    report = json.loads(result.out)
    assert (result.status, report["runs"], report["failures"]) == (1, 25, {})
    assert report["versions"]["reference"]["tensorflow"] == "1.15.5"
    assert report["first_departure"] == "run 21, value 1 (planted:0)"
    assert (Path(report["file"]), report["line"], report["fed"]) == (tmp_path / "old.py", 6, False)
    assert report["repeatable"] is True
    assert (Path("data.txt").read_text(), (Path.home() / "left").exists()) == ("mine", False)
    assert command("tfharness", "cache", "--clear").status == 0


def side(*runs, failure=None):
    """Each run is the number that it was fed and the one that it returned."""
    entries = [Run([Entry(np.array(a), "x:0")], [Entry(np.array(b), "y:0")]) for a, b in runs]
    return Side(Trace(entries, "ended", 0.0, {}), 1.0, failure)


@pytest.mark.parametrize(
    ("here", "ok", "departure"),
    [
        (side((1, 2), (3, 4.00001)), True, None),
        (side((1, 2), (3, 5)), False, "run 2, value 1 (y:0)"),
        (side((0, 2), (3, 5)), False, "run 1, feed 1 (x:0)"),
        (side((1, np.nan), (0, 4)), False, "run 1, value 1 (y:0)"),
        (side((1, 2)), False, "run 2, value 1 (y:0)"),
        (side((1, 2), (3, 4), failure="It failed."), False, None),
        (side(failure="It ran nothing."), False, None),
    ],
)
def test_the_verdict_names_the_first_thing_to_differ(here, ok, departure):
    verdict = Verdict(side((1, 2), (3, 4)), here)
    report = verdict.to_dict()
    assert (report["ok"], report["first_departure"]) == (ok, departure)
    assert ("outside TensorFlow" in str(verdict)) == ("feed" in str(departure))
    assert ("All 2 runs agree" in str(verdict)) == ok


def test_a_reference_that_departs_from_itself_is_said_to():
    verdict = Verdict(side((1, 2), (3, 4)), side((1, 2), (3, 5)), again=side((1, 2), (3, 6)))
    assert (verdict.to_dict()["ok"], verdict.to_dict()["repeatable"]) == (False, False)
    assert "departs from itself at run 2, value 1" in str(verdict)


def test_a_write_through_a_link_stays_in_the_copy(tmp_path, monkeypatch):
    for folder in ("project", "data"):
        (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / "project")
    Path("old.py").touch()
    Path("../data/a.txt").write_text("mine")
    os.symlink("../data", "data")
    os.symlink(".", "circle")
    workspace = Workspace(Program(["old.py"]), tmp_path / "work" / "side")
    (workspace.copy_of(Path.cwd()) / "data" / "a.txt").write_text("changed")
    assert Path("data/a.txt").read_text() == "mine"
