import os
import sys

import pytest
from hypothesis import HealthCheck, settings

# One thread each, since the tests run side by side.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.pop("DISPLAY", None)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def outside_a_notebook(monkeypatch):
    """Starting a kernel in one test imports this, and the next would take itself for a notebook."""
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)


@pytest.fixture
def scope():
    import tfharness as th

    with th.GraphScope(seed=0) as scope:
        yield scope


@pytest.fixture
def command(capfd, tmp_path, monkeypatch):
    """Runs `deepmimic ...` or `tfharness ...` in this process, in an empty folder."""
    from tests.support import run_in_process

    monkeypatch.chdir(tmp_path)
    return lambda *words: run_in_process(words, capfd)
