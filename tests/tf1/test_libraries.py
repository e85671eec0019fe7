"""Old programs' ways with each library. One process runs them all, to load TensorFlow once."""

import importlib.util
import json
from pathlib import Path

import pytest

from tests.support import CHILD_ENV, python
from tests.tf1.programs import old_ways
from tfharness.system.versions import installed_versions

PROGRAM = Path(__file__).parent / "programs" / "old_ways.py"


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    no_screen = {**CHILD_ENV, "DISPLAY": "", "WAYLAND_DISPLAY": ""}
    result = python("-m", "tfharness", "run", "--seed", 0, PROGRAM, cwd=folder, env=no_screen)
    assert result.status == 0, result.err
    return json.loads((folder / "outcomes.json").read_text())


@pytest.mark.parametrize("name", old_ways.WAYS)
def test_an_old_way_works(name, outcomes):
    if name.startswith("gym") and installed_versions().get("gym") != "0.23.1":
        pytest.skip("needs gym 0.23")
    if name.startswith("tf2") and importlib.util.find_spec("tf_keras") is None:
        pytest.skip("needs current TensorFlow")
    assert outcomes[name] is None
