"""Values, gradients and variables' names under the launcher, against those of the real libraries.

`scripts/record-tf1-results` makes the expected files, on TF 1.15, Keras 2 and gym 0.15.
"""

import importlib.util
import json
from pathlib import Path

import pytest

from tests.support import python
from tfharness.system.versions import installed_versions

CASES = Path(__file__).parent / "cases"
TOLERANCE = 1e-4


def needs(*modules):
    missing = [module for module in modules if importlib.util.find_spec(module) is None]
    return pytest.mark.skipif(bool(missing), reason=f"needs {missing}")


old_gym = pytest.mark.skipif(installed_versions().get("gym") != "0.23.1", reason="needs gym 0.23")


def differences(expected, found, with_variables=True):
    for name, want in expected.items():
        got = found[name]
        if "error" in want or "error" in got:
            yield name, want.get("error") or got["error"]
        elif with_variables and want["variables"] != got["variables"]:
            yield name, sorted(set(want["variables"]) ^ set(got["variables"]))
        elif len(want["values"]) != len(got["values"]):
            yield name, f"{len(got['values'])} values for {len(want['values'])}"
        else:
            pairs = enumerate(zip(want["values"], got["values"]))
            wrong = [(place, a, b) for place, (a, b) in pairs if not is_close(a, b)]
            if wrong:
                yield name, wrong[:2]


def is_close(a, b):
    if isinstance(a, str) or isinstance(b, str):
        return a == b
    return a[0] == b[0] and a[1:] == pytest.approx(b[1:], rel=TOLERANCE, abs=TOLERANCE)


@pytest.mark.parametrize(
    ("name", "program", "day"),
    [
        pytest.param("contrib", "contrib", "2020-01-01", marks=needs("tensorflow_probability")),
        pytest.param("tf_keras", "tf_keras", "2020-01-01", marks=needs("tf_keras")),
        pytest.param(
            "keras_2_2", "keras_2", "2019-06-01", marks=[needs("tf_keras"), pytest.mark.long]
        ),
        pytest.param("keras_2_3", "keras_2", "2020-06-01", marks=needs("tf_keras")),
        pytest.param("gym", "gym", "2020-01-01", marks=old_gym),
    ],
)
def test_the_numbers_are_those_of_the_real_libraries(name, program, day, tmp_path):
    launch = ("-m", "tfharness", "run", "--seed", 0, "--date", day)
    result = python(*launch, CASES / f"{program}_cases.py", tmp_path / "found.json")
    assert result.status == 0, result.err
    expected = json.loads((CASES / "expected" / f"{name}.json").read_text())
    found = json.loads((tmp_path / "found.json").read_text())
    # Keras 2 saves by layer, in HDF5, so the names of its optimizers' variables don't matter.
    assert dict(differences(expected, found, program != "keras_2")) == {}
