"""Checks of an install. Whatever may be broken is imported only in child processes."""

from __future__ import annotations

import re
import subprocess
import sys
from typing import Any, Mapping

from tfharness.diagnostics.known_faults import Finding, diagnose
from tfharness.system.tables import format_table
from tfharness.system.versions import installed_versions

_PASSED = "ok"
_PROBE_SECONDS = 300

# For each package, a program that fails if it is broken. TensorFlow's goes the way that
# `tfharness train` does, since a release can break a gradient or a summary and still run a graph.
_PROBES = {
    "tensorflow": """
import tempfile
import numpy as np
import tensorflow
import tfharness as th
from tfharness.cli import main

with th.GraphScope() as scope:
    with scope.build():
        x = scope.placeholder("x", [None, 1])
        norm = th.Normalizer(scope, "norm", 1)
        whiten = scope.function({"x": x}, norm.normalize(x))
    scope.initialize()
    norm.update([[1.0], [5.0]])
    assert np.allclose(whiten(x=[[7.0]]), 2), "a graph gave a wrong result"

RUNS = [
    "--lstm 2 --set max_seq_len=2 --set num_envs=1 --set rollout_steps=8",
    "--algo td3 --set warmup_steps=4 --set replay_capacity=8",
]
for flags in RUNS:
    with tempfile.TemporaryDirectory() as folder:
        status = main(["train", "CartPole-v1", "--out", folder, "--steps", "8", *flags.split()])
    if status:
        raise SystemExit(status)
""",
    "mujoco": """
import mujoco
model = mujoco.MjModel.from_xml_string("<mujoco/>")
mujoco.mj_step(model, mujoco.MjData(model))
""",
    "pybullet": """
import pybullet
client = pybullet.connect(pybullet.DIRECT)
pybullet.stepSimulation(client)
""",
}


def examine() -> dict[str, Any]:
    """Check this install.

    Returns:
        What `tfharness doctor --json` prints: `ok`, `versions`, `smoke_tests` and `findings`.
    """
    versions = installed_versions()
    findings = diagnose(versions)
    results = {
        package: _probe(program)
        for package, program in _PROBES.items()
        if package != "pybullet" or package in versions
    }
    if not any(finding.fatal for finding in findings):
        for package, result in results.items():
            if result != _PASSED:
                findings.append(_failed_probe(package, versions))
    return {
        "ok": not any(finding.fatal for finding in findings),
        "versions": versions,
        "smoke_tests": {package: results.get(package, "not installed") for package in _PROBES},
        "findings": [finding._asdict() for finding in findings],
    }


def format_report(report: Mapping[str, Any]) -> str:
    """What `examine` found, as text."""
    sections = [
        format_table(("package", "version"), list(report["versions"].items())),
        format_table(("smoke test", "result"), list(report["smoke_tests"].items())),
    ]
    for finding in report["findings"]:
        label = "Problem" if finding["fatal"] else "Note"
        sections.append(f"{label}: {finding['problem']}\n    {finding['cure']}")
    if report["ok"]:
        sections.append("This install works.")
    return "\n\n".join(sections)


def _failed_probe(package: str, versions: Mapping[str, str]) -> Finding:
    pin = f"=={versions[package]}" if package in versions else ""
    return Finding(
        f"{package} fails its smoke test. If installing it again doesn't help, use a tested stack.",
        f"pip install --force-reinstall --no-deps {package}{pin}",
    )


def _probe(program: str) -> str:
    """Run a program in a new Python, and return `_PASSED` or why it failed."""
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
    if child.returncode == 0:
        return _PASSED
    errors = re.findall(r"(?m)^[\w.]*(?:Error|Exception|error): .*", child.stderr)
    return errors[-1][:200] if errors else f"exit status {child.returncode}"
