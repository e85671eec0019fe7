"""`run --tf`, `cache` and `pin`, against a small index."""

import datetime
import os
import platform
import signal
from pathlib import Path

import pytest

from tests.support import CHILD_ENV, saved_variants, start_python, wait_until
from tfharness.reference.eras import era_of
from tfharness.reference.plan import make_plan, needs_keras_2_2
from tfharness.tf1.program import Program

VERSIONS = """
import sys, gym, numpy, tensorflow
print(*(one.__version__ for one in (tensorflow, numpy, gym)), sys.version[:3], *sys.argv[1:])
sys.exit(7 + any("tfharness" in name for name in sys.modules))
"""
RUN = ("tfharness", "run", "--tf", "1.15")


@pytest.fixture
def old(command):
    Path("old.py").write_text(VERSIONS)


def test_a_program_gets_the_packages_of_its_day_and_then_needs_no_index(command, index, old):
    first = command(*RUN, "--date", "2018-01-01", "old.py", "--tf", "x")
    assert (first.status, first.out) == (7, "1.15.5 1.16.0 0.9.0 3.7 --tf x\n"), first.err
    assert "gym 0.9.0" in first.err
    assert command(*RUN, "--date", "2025-01-01", "old.py").out == "1.15.5 1.18.0 0.15.0 3.7\n"
    index.requests.clear()
    assert (command(*RUN, "-m", "old"), index.requests) == (
        (7, "1.15.5 1.18.0 0.15.0 3.7\n", ""),
        [],
    )

    assert len(command("tfharness", "cache", "--json").json["environments"]) == 2
    Path("cache/mine.txt").write_text("kept")
    assert command("tfharness", "cache", "--clear", "--json").json["environments"] == []
    assert Path("cache/mine.txt").exists()


def test_requirements_count_and_give_way_to_the_nearest_version(command, index, old):
    Path("requirements.txt").write_text(
        "tensorflow-gpu==1.0\nnumpy==1.12.0\ngym==0.26.0\nnone==1\npybullet\n"
    )
    result = command(*RUN, "old.py")
    assert result.out == "1.15.5 1.16.0 0.26.0 3.7\n", result.err
    assert "numpy==1.12.0 doesn't install here, so it is numpy==1.16.0" in result.err
    assert "Left out none==1" in result.err
    assert "pybullet 3.0" in result.err  # the first with a wheel


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("import scipy.misc\nscipy.misc.imresize", ["pillow", "scipy<1.3"]),
        ("from gym.spaces import prng", ["gym<0.11"]),
        ("import gym  # or Pendulum-v1\ngym.make('LunarLander-v2')", ["box2d", "gym"]),
        ("import keras.backend as K\nK.function([x], [], updates=u)", ["keras<2.3"]),
    ],
)
def test_what_a_program_uses_can_tell_the_version(command, text, wanted):
    Path("old.py").write_text(text)
    assert make_plan(Program(["old.py"]), era_of("1.15"), None).wanted == wanted


@pytest.mark.parametrize(
    ("line", "early"),
    [("Keras==2.2.4", True), ("keras<2", True), ("keras>=2.2", False), ("keras==2.10", False)],
)
def test_a_requirement_can_ask_for_keras_2_2_on_both_sides(command, line, early):
    Path("old.py").write_text("import keras")
    Path("requirements.txt").write_text(line)
    assert make_plan(Program(["old.py"]), era_of("1.15"), None).keras_2_2 == early
    assert needs_keras_2_2(Program(["old.py"])) == early


def test_an_unknown_import_is_named_and_never_installed(command, index):
    Path("old.py").write_text("import squatter, json")
    result = command(*RUN, "old.py")
    assert (result.status, "`--with squatter`" in result.err) == (1, True)
    assert not any("squatter" in request for request in index.requests)
    assert command(*RUN, "--with", "squatter", "old.py").status == 0


def test_what_cannot_be_built_gets_one_message(command, index, old, monkeypatch):
    conflict = ("--with", "squatter", "--with", "gym==0.15.0")
    command(*RUN, *conflict, "old.py").refused("No set of versions", "gym", "--with")
    command(*RUN, "--with", "-e .", "old.py").refused("--with")
    command(*RUN, "--date", "yesterday", "old.py").refused("isn't a day")
    command("tfharness", "run", "--tf", "1.4", "old.py").refused("1.13")
    command("tfharness", "run", "--with", "gym", "old.py").refused("needs --tf")
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/undated")
    command(*RUN, "old.py").refused("no upload dates")
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    command(*RUN, "old.py").refused("only for x86-64")


def test_a_killed_build_and_two_at_once_leave_a_cache_that_works(command, index, old):
    def start():
        variables = {**os.environ, "PYTHONPATH": CHILD_ENV["PYTHONPATH"]}
        return start_python("-m", *RUN, "old.py", env=variables, start_new_session=True)

    with start() as killed:
        wait_until(lambda: list(Path("cache").glob("*/environments/*")))
        os.killpg(killed.pid, signal.SIGKILL)
    for child in [start(), start()]:
        assert child.communicate()[0] == "1.15.5 1.18.0 0.15.0 3.7\n"
    assert len(list(Path("cache").glob("*/environments/*"))) == 1


def test_pin_writes_every_version_and_keeps_the_users_own_files(command, index, old):
    for _ in range(2):
        assert command("tfharness", "pin", "old.py", "--out", "kept").status == 0
    pins = Path("kept/requirements.txt").read_text().splitlines()[1:]
    assert pins == ["gym==0.15.0", "numpy==1.18.0", "setuptools==41.0.0", "tensorflow==1.15.5"]
    assert "python:3.7" in Path("kept/Dockerfile").read_text()
    Path("tiny.py").touch()
    with_arguments = command("tfharness", "pin", "--out", "b", "--", "tiny.py", "--env=Pendulum-v1")
    assert "pygame" in with_arguments.err  # which that id calls for
    Path("requirements.txt").write_text("gym")
    command("tfharness", "pin", "old.py", "--out", ".").refused("Won't write over")


REQUIREMENTS = (
    "gym == 0.10.5  # why\nKeras_RL>=0.4\n-e git+x\n-r requirements.txt\nscipy=1.1.0=py36\n"
)


@pytest.mark.parametrize("variant", sorted(set(saved_variants("")) - {"upper"}))
def test_a_requirements_file_reads_however_it_was_saved(command, old, variant):
    Path("requirements.txt").write_bytes(saved_variants(REQUIREMENTS)[variant])
    plan = make_plan(Program(["old.py"]), era_of("1.15"), datetime.date(2019, 1, 1))
    assert plan.wanted == ["gym==0.10.5", "keras-rl>=0.4", "numpy", "scipy==1.1.0"]
