"""What pip is asked for on each system, and what `tfharness doctor` makes of an install."""

import runpy
import sys

import pytest
from packaging.requirements import Requirement

from tests.support import CHILD_ENV, ROOT, python
from tfharness.diagnostics import doctor
from tfharness.diagnostics.known_faults import diagnose

TF1, TF2_3, TF2 = ("tf1", "3.7"), ("tf2.3", "3.8"), ("tf2", "3.11")


def pins(stack, python_version):
    text = (ROOT / "constraints" / f"{stack}.txt").read_text().lower().replace("_", "-")
    pairs = (line.split("==") for line in text.splitlines() if "==" in line)
    return {"python": python_version, **dict(pairs)}


@pytest.fixture
def requirements(monkeypatch):
    """The version ranges that setup.py asks for, on a system and a Python."""
    options = {}
    monkeypatch.setattr("setuptools.setup", options.update)
    runpy.run_path(str(ROOT / "setup.py"))

    def on(system, python_version, machine="x86_64"):
        environment = dict(
            sys_platform=system, python_version=python_version, platform_machine=machine
        )
        ranges = {}
        for wanted in map(Requirement, options["install_requires"]):
            if not wanted.marker or wanted.marker.evaluate(environment):
                ranges[wanted.name] = wanted.specifier & ranges.get(wanted.name, "")
        return ranges

    return on


@pytest.mark.parametrize(
    ("system", "version", "machine", "has_wheel"),
    [
        ("linux", "3.7", "x86_64", True),
        ("linux", "3.11", "x86_64", True),
        ("linux", "3.12", "x86_64", False),
        ("linux", "3.11", "aarch64", False),
        ("darwin", "3.11", "x86_64", False),
        ("win32", "3.11", "AMD64", False),
    ],
)
def test_pybullet_is_asked_for_only_where_it_has_a_wheel(
    requirements, system, version, machine, has_wheel
):
    asked = requirements(system, version, machine)
    assert ("pybullet" in asked, "mujoco" in asked) == (has_wheel, True)


@pytest.mark.parametrize("stack", [TF1, TF2_3, ("tf2.13", "3.8"), TF2])
def test_each_stack_pins_every_dependency_within_its_range(requirements, stack):
    pinned = pins(*stack)
    ranges = requirements("linux", stack[1])
    assert [name for name in ranges if pinned.get(name, "0") not in ranges[name]] == []
    assert set(ranges) <= set(pinned)


@pytest.mark.parametrize(
    ("stack", "change", "cure"),
    [
        (TF1, {"numpy": "1.21.6"}, "pip install numpy==1.18.5"),
        (TF1, {"pybullet": "3.2.7"}, "pip install pybullet==3.2.5"),
        (TF1, {"tensorflow": "1.13.2"}, "pip install tensorflow==1.15.5"),
        (TF1, {"pygame": None}, "pip install pygame"),
        (TF2_3, {"protobuf": "4.24.4"}, 'pip install "protobuf<3.21"'),
        (TF2, {"tensorflow": "2.14.1"}, 'pip install "numpy<2"'),
        (TF2, {"numpy": "1.26.4"}, 'pip install "numpy==2.*,<2.6"'),
        (TF2, {"numpy": "2.6.0", "python": "3.13.0"}, 'pip install "numpy<2.6"'),
        (TF2, {"tf-keras": None}, 'pip install "tf-keras==2.22.*"'),
        (TF2, {"tensorflow-cpu": "2.22.0"}, "pip uninstall -y tensorflow-cpu"),
        (TF2, {"gymnasium": None, "gym": None}, "pip install gymnasium"),
        (TF2, {"pybullet": None}, "pip install pybullet"),
        (TF2, {"pybullet": None, "python": "3.13.0"}, "conda install -c conda-forge pybullet"),
    ],
)
def test_doctor_cures_each_broken_combination(stack, change, cure):
    assert diagnose(pins(*stack), "linux") == []
    versions = {name: version for name, version in {**pins(*stack), **change}.items() if version}
    (finding,) = diagnose(versions, "linux")
    assert finding.cure.startswith(cure)


def test_an_install_without_pybullet_is_sound(monkeypatch):
    versions = pins(*TF2)
    del versions["pybullet"]
    monkeypatch.setattr(doctor, "installed_versions", lambda: versions)
    monkeypatch.setattr(doctor, "_probe", lambda program: "ok")
    report = doctor.examine()
    assert (report["ok"], report["smoke_tests"]["pybullet"]) == (True, "not installed")


@pytest.mark.long
@pytest.mark.smoke
def test_doctor_passes_here(command):
    report = command("tfharness", "doctor", "--json").json
    assert report["smoke_tests"] == {"tensorflow": "ok", "mujoco": "ok", "pybullet": "ok"}


@pytest.mark.long
def test_doctor_catches_a_tensorflow_that_runs_graphs_but_cannot_train():
    fault = "import tensorflow as tf\ntf.gradients = None\n"
    assert "TypeError" in doctor._probe(fault + doctor._PROBES["tensorflow"])


def test_doctor_runs_where_nothing_imports(tmp_path):
    for name in ("tensorflow", "mujoco", "pybullet", "numpy"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('planted')")
    result = python("-m", "tfharness", "doctor", env=CHILD_ENV, cwd=tmp_path)
    assert (result.status, result.err, result.out.count("ImportError: planted")) == (1, "", 3)
    assert "pip install --force-reinstall --no-deps pybullet==3.2" in result.out


@pytest.mark.parametrize(("version", "warns"), [((3, 11, 9), False), ((3, 12, 0), True)])
def test_make_says_when_it_is_about_to_compile_pybullet(version, warns, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", version)
        patch.setattr(sys, "platform", "linux")
        patch.setattr("platform.machine", lambda: "x86_64")
        runpy.run_path(str(ROOT / "scripts" / "warn-of-compiling"))
    notice = capsys.readouterr().err
    assert [word in notice for word in ("compile", "minutes", "environment.yml")] == [warns] * 3
