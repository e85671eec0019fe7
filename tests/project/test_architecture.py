import ast

import pytest

import deepmimic
import tfharness as th
from tests.support import ROOT, python

SOURCES = [
    path for package in ("tfharness", "deepmimic") for path in (ROOT / package).rglob("*.py")
]
LAYERS = [
    "tfharness.rollout",
    "tfharness.graph",
    "tfharness.policies",
    "tfharness.agents",
    "deepmimic",
]


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer(name):
    return next((index for index, prefix in enumerate(LAYERS) if name.startswith(prefix)), None)


def test_imports_run_one_way():
    for path in SOURCES:
        own = layer(module_name(path))
        ceiling = LAYERS.index("tfharness.agents") if own is None else own
        assert [name for name in imports(path) if (layer(name) or 0) > ceiling] == [], path


@pytest.mark.parametrize(
    ("library", "homes"),
    [
        ("tensorflow", ["tfharness.graph.compat"]),
        ("pybullet", ["deepmimic.sim.bullet"]),
        ("pybullet_envs", []),
        ("pickle", []),
    ],
)
def test_a_library_is_imported_in_one_place(library, homes):
    assert [
        module_name(p) for p in SOURCES if any(name.split(".")[0] == library for name in imports(p))
    ] == homes


def test_help_imports_and_the_simulator_need_no_tensorflow_and_set_no_variable():
    program = """
import os, sys
before = set(os.environ)
import deepmimic.cli, tfharness.cli, tfharness as th
deepmimic.cli.build_parser(), tfharness.cli.build_parser()
assert "pybullet" not in sys.modules
th.WorkerPool, th.ReplayBuffer, th.GaussianNoise, th.PPOConfig, th.testing
deepmimic.DeepMimicEnv("walk").reset()
assert "tensorflow" not in sys.modules
assert set(os.environ) - before <= {"PYGAME_HIDE_SUPPORT_PROMPT", "SDL_AUDIODRIVER"}  # gym's own
"""
    assert python("-c", program) == (0, "", "")


@pytest.mark.parametrize("package", [th, deepmimic])
def test_every_public_name_loads_and_is_in_the_reference(package):
    reference = (ROOT / "docs" / "api.md").read_text()
    assert all(getattr(package, name) for name in package.__all__)
    assert [name for name in package.__all__ if f"`{name}" not in reference] == []
