"""Reading a program without running it: its imports, its day, its cells and its missing names."""

import datetime
import importlib.util
import json
import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import python
from tfharness.tf1.probe import notebook
from tfharness.tf1.program import Program


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)

    return write


def notebook_of(*cells):
    code = [{"cell_type": "code", "source": cell.splitlines(True)} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "# A title"}, *code]})


def test_imports_are_followed_through_the_programs_own_modules(write):
    write(
        {
            "app/old.py": "import sys; sys.path.append('lib')\nimport helper, gym, pack.a",
            "app/gym/results.txt": "a folder of data hides no library",
            "app/pack/__init__.py": "",
            "app/pack/a.py": "from . import b\ntry:\n import cv2\nexcept ImportError: pass",
            "app/pack/b.py": "from keras.layers import Dense",
            "app/unused.py": "import torch",
            "lib/helper.py": "def f():\n import scipy.misc",
        }
    )
    imports = dict(Program(["app/old.py"]).read()[1])
    needed = dict.fromkeys(["sys", "gym", "keras.layers.Dense"], False)
    assert imports == {**needed, "cv2": True, "scipy.misc": True}


def test_the_day_is_that_of_the_last_commit_to_a_file_that_the_program_uses(write):
    subprocess.run(["git", "init", "-q"], check=True)
    for name, day in (
        ("old.py", "2017-03-01"),
        ("helper.py", "2018-05-02"),
        ("x.py", "2024-01-01"),
    ):
        write({name: "import helper"})
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
        variables = {**os.environ, "GIT_COMMITTER_DATE": f"{day}T12:00:00Z"}
        subprocess.run(["git", "add", name], check=True)
        subprocess.run(["git", *identity, "commit", "-qm", "m"], env=variables, check=True)
    assert Program(["old.py"]).day() == datetime.date(2018, 5, 2)


def test_a_notebook_runs_as_one_program(write):
    cells = (
        "%matplotlib inline\n!pip install tensorflow==1.15\nimport sys, helper\nx = (7\n% 4)",
        "%%time\nfor _ in range(1):\n    !echo shell\n    %time y = x + helper.one",
        "print(y, __name__, sys.argv[1:])\n1 / 0",
    )
    write({"a/old.ipynb": "\ufeff" + notebook_of(*cells), "a/helper.py": "one = 1"})
    result = python("-m", "tfharness", "run", "a/old.ipynb", "--flag")
    assert (result.status, result.out) == (1, "shell\n4 __main__ ['--flag']\n")
    assert "skipped `pip install" in result.err
    assert 'old.ipynb, cell 3", line 2' in result.err


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"cells": [1]}', "print(1)"])
def test_a_file_that_is_no_notebook_is_refused(command, write, text):
    write({"old.ipynb": text})
    command("tfharness", "run", "old.ipynb").refused("isn't a Jupyter notebook")


@given(st.lists(st.sampled_from([*"%!?\n ()='\0", "%%", "time", "env", "cd", "writefile", "x"])))
def test_any_cell_is_read_without_an_error(tmp_path, words):
    (tmp_path / "a.ipynb").write_text(notebook_of("".join(words)))
    assert len(notebook.read_cells(str(tmp_path / "a.ipynb"))) == 1


def test_install_works_from_inside_and_says_when_it_is_too_late():
    late = "import sys, tfharness.tf1; sys.modules['tensorflow'] = sys; tfharness.tf1.install()"
    assert "Restart the kernel" in python("-c", late).err
    early = "import numpy as np, tfharness.tf1 as t; t.install(5); t.install(); print(np.float(2))"
    assert python("-c", early + "; print(np.random.randint(99))") == (0, "2.0\n78\n", "")


OLD = """\
import tensorflow as tf, helper
from tensorflow.contrib import rnn, timeseries
import no_such_package
open("ran", "w")
cells = rnn.LayerNormBasicLSTMCell(3), rnn.GridLSTMCell(3)
try:
    import cPickle
except ImportError:
    pass
def f(rnn):
    return rnn.anything, tf.layers.dense
"""


@pytest.mark.skipif(importlib.util.find_spec("tf_keras") is None, reason="needs current TensorFlow")
def test_check_lists_each_missing_name_and_runs_nothing(command, write):
    write(
        {
            "p/old.py": OLD,
            "p/helper.py": "open('ran', 'w'); print 1",
            "p/a.ipynb": notebook_of("import numpy as np", "np.float\nnp.who"),
        }
    )
    result = command("tfharness", "check", "p", "--json")
    missing = json.loads(result.out)["missing"]
    assert [(one["name"], one["file"], one["line"]) for one in missing] == [
        ("numpy.who", "p/a.ipynb", 2),
        ("(syntax)", "p/helper.py", 1),
        ("tensorflow.contrib.timeseries", "p/old.py", 2),
        ("no_such_package", "p/old.py", 3),
        ("tensorflow.contrib.rnn.GridLSTMCell", "p/old.py", 5),
    ]
    assert (result.status, "--tf 1.15" in missing[-1]["cure"], os.listdir()) == (1, True, ["p"])
    command("tfharness", "check", "nowhere").refused("no file or folder")
