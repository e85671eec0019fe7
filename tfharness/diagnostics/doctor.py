"""Checks of an install. It imports nothing that may be broken: that happens in child processes."""

from __future__ import annotations

import re
import subprocess
import sys
from typing import Any, Mapping

from tfharness.system.tables import format_table
from tfharness.system.versions import installed_versions

_PROBE_SECONDS = 300
#: For each package, a program that fails if it is broken.
_PROBES = {
    "tensorflow": """
import numpy as np, tfharness as th
with th.GraphScope() as scope:
    with scope.build():
        x = scope.placeholder("x", [None, 1])
        norm = th.Normalizer(scope, "norm", 1)
        whiten = scope.function({"x": x}, norm.normalize(x))
    scope.initialize()
    norm.update([[1.0], [5.0]])
    assert np.allclose(whiten(x=[[7.0]]), 2), "a graph gave a wrong result"
""",
    "pybullet": """
import pybullet
client = pybullet.connect(pybullet.DIRECT)
pybullet.stepSimulation(client)
""",
}


def diagnose(versions: Mapping[str, str]) -> list[dict[str, Any]]:
    """The known broken combinations among these versions. Not all of them are `fatal`."""
    findings = []

    def of(*packages: str) -> tuple[int, ...]:
        found = next((versions[name] for name in packages if name in versions), "")
        return tuple(map(int, re.findall(r"\d+", found)[:3]))

    def report(
        condition: Any, problem: str, install: str, first: str = "", fatal: bool = True
    ) -> None:
        if condition:
            findings.append(
                {"problem": problem, "cure": f"{first}pip install {install}", "fatal": fatal}
            )

    tf, numpy = of("tensorflow", "tensorflow-cpu", "tensorflow-gpu"), of("numpy")
    old_tf = tf and tf < (2, 4)
    wanted = "tensorflow==1.15.5" if of("python") < (3, 8) else "tensorflow tf-keras"
    report(not tf, "TensorFlow isn't installed.", wanted)
    report(
        tf and tf < (1, 15), "TensorFlow is older than 1.15, and aborts on our sessions.", wanted
    )
    report(
        old_tf and numpy >= (1, 20),
        "This TensorFlow breaks with NumPy 1.20 or later.",
        "numpy==1.18.5",
    )
    report(
        old_tf and of("protobuf") >= (3, 21),
        "This TensorFlow doesn't import with protobuf 3.21 or later.",
        '"protobuf<3.21"',
    )
    if tf >= (2, 16):
        series = f"{tf[0]}.{tf[1]}.*"
        report(
            of("tf-keras")[:2] != tf[:2],
            "Keras layers in a graph need the tf-keras that matches TensorFlow.",
            f'"tf-keras=={series}"',
        )
        report(
            "tensorflow-cpu" in versions and "tf-keras" in versions,
            "tf-keras requires tensorflow, whose files clash with those of tensorflow-cpu.",
            f'--force-reinstall "tensorflow=={series}"',
            first="pip uninstall -y tensorflow-cpu && ",
        )
    old_numpy = old_tf or (numpy and numpy < (1, 20))
    report(
        not of("pybullet"),
        "pybullet isn't installed. Past Python 3.11 it needs a C++ compiler.",
        "pybullet" + "==3.2.5" * bool(old_numpy),
    )
    report(
        old_numpy and of("pybullet") >= (3, 2, 6),
        "pybullet 3.2.6 and later don't import with the NumPy 1.18 that this stack needs.",
        "pybullet==3.2.5",
    )
    report(
        not (of("gym") or of("gymnasium")),
        "Neither gymnasium nor gym is installed.",
        "gym==0.23.1" if old_tf else "gymnasium",
    )
    report(
        of("gym")[:2] == (0, 23) and "pygame" not in versions,
        "gym 0.23's CartPole needs pygame.",
        "pygame",
        fatal=False,
    )
    report(
        of("gym") >= (0, 24) and numpy >= (2,) and "gymnasium" not in versions,
        "gym's environment checker fails under NumPy 2 (np.bool8).",
        "gymnasium",
        fatal=False,
    )
    return findings


def examine() -> dict[str, Any]:
    versions = installed_versions()
    findings = diagnose(versions)
    smoke = {package: _probe(program) for package, program in _PROBES.items()}
    if not any(finding["fatal"] for finding in findings):
        for package in (package for package, result in smoke.items() if result != "ok"):
            pin = f"=={versions[package]}" if package in versions else ""
            cure = f"pip install --force-reinstall --no-deps {package}{pin}"
            findings.append(
                {"problem": f"{package} fails its smoke test.", "cure": cure, "fatal": True}
            )
    ok = not any(finding["fatal"] for finding in findings)
    return {"ok": ok, "versions": versions, "smoke_tests": smoke, "findings": findings}


def format_report(report: Mapping[str, Any]) -> str:
    sections = [
        format_table(("package", "version"), list(report["versions"].items())),
        format_table(("smoke test", "result"), list(report["smoke_tests"].items())),
    ]
    for finding in report["findings"]:
        label = "Problem" if finding["fatal"] else "Note"
        sections.append(f"{label}: {finding['problem']}\n    {finding['cure']}")
    return "\n\n".join(sections + ["This install works."] * report["ok"])


def _probe(program: str) -> str:
    try:
        child = subprocess.run(
            [sys.executable, "-c", program],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return f"no answer in {_PROBE_SECONDS} s"
    errors = re.findall(r"(?m)^[\w.]*(?:Error|Exception): .*", child.stderr)
    return (
        "ok"
        if child.returncode == 0
        else errors[-1][:200]
        if errors
        else f"exit status {child.returncode}"
    )
