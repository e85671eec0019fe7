"""Imports run one way, between packages and between modules, wherever they are written."""

import ast

import pytest

import tfharness as th
from tests.support import ROOT, python

#: From the bottom up. A part may import itself and those before it.
LAYERS = {
    "tfharness": "__init__ errors system schedules spaces migrations checkpoint config rollout "
    "testing graph recording tf1 reference policies agents importers runs diagnostics cli "
    "toolkit __main__",
    "deepmimic": "assets geometry character motion engine viewing skills sim migrations record "
    "legacy policies episodes evaluation playback training cli __init__ __main__",
}
#: All of tfharness that deepmimic may import, besides its public names.
SURFACE = "tfharness.errors", "tfharness.checkpoint", "tfharness.system", "tfharness.toolkit"

MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for package in LAYERS
    for path in (ROOT / package).rglob("*.py")
}


def imported_names(module):
    """Each as a dotted path, from anywhere in the file: functions and type-checking blocks too."""
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def home(name):
    """The module of ours that a dotted path lies in, if any."""
    while name and not {name, f"{name}.__init__"} & set(MODULES):
        name = name.rpartition(".")[0]
    return name if not name or name in MODULES else f"{name}.__init__"


IMPORTS = {module: set(map(home, imported_names(module))) - {""} for module in MODULES}


def in_circles(edges):
    """What is left after removing, again and again, whatever starts or ends a chain."""
    while True:
        imported = set().union(*edges.values())
        kept = {a: bs & set(edges) for a, bs in edges.items() if bs and a in imported}
        if kept == edges:
            return edges
        edges = kept


def test_a_circle_is_found():
    edges = {"a": {"b"}, "b": {"c", "d"}, "c": {"b"}, "d": set()}
    assert in_circles(edges) == {"b": {"c"}, "c": {"b"}}


def test_every_module_imports_only_from_layers_below_its_own():
    layers = [f"{package}.{part}" for package, parts in LAYERS.items() for part in parts.split()]

    def height(module):
        return layers.index(".".join(module.split(".")[:2]))

    assert [(a, b) for a, bs in IMPORTS.items() for b in bs if height(b) > height(a)] == []


@pytest.mark.parametrize("depth", [3, 4, 5])
def test_no_modules_or_subpackages_import_each_other_in_a_circle(depth):
    def part(module):
        return ".".join(module.split(".")[:depth])

    edges = {part(module): set() for module in MODULES}
    for module, imported in IMPORTS.items():
        edges[part(module)] |= set(map(part, imported)) - {part(module)}
    assert in_circles(edges) == {}


def test_deepmimic_keeps_to_the_stated_surface_of_tfharness():
    allowed = (*SURFACE, *(f"tfharness.{name}" for name in (*th.__all__, "__version__")))
    assert [
        (module, name)
        for module in MODULES
        for name in imported_names(module)
        if module.startswith("deepmimic") and name.startswith("tfharness.")
        if ".".join(name.split(".")[:2]) not in allowed
    ] == []


@pytest.mark.parametrize(
    ("library", "homes"),
    [
        ("tensorflow", ("tfharness.graph.compat", "tfharness.graph.op_seeds", "tfharness.tf1.")),
        ("pybullet", ("deepmimic.engine.bullet.client",)),
        ("mujoco", ("deepmimic.character.mjcf", "deepmimic.engine.mujoco.", "deepmimic.viewing.")),
        ("pybullet_envs", ()),
        ("pickle", ("tfharness.importers.", "tfharness.tf1.contrib.text")),
    ],
)
def test_a_library_is_imported_in_one_place(library, homes):
    users = [m for m in MODULES if any(n.split(".")[0] == library for n in imported_names(m))]
    assert [module for module in users if not module.startswith(homes)] == []


def test_a_command_loads_tensorflow_without_keras_which_can_still_be_used():
    program = """
import gc, sys
from tfharness.toolkit import load_tensorflow
load_tensorflow()
assert gc.isenabled() and "keras" not in sys.modules
import tensorflow as tf
assert tf.keras.optimizers.Adam
"""
    assert python("-c", program)[0] == 0


def test_help_imports_and_the_simulator_need_no_tensorflow_and_set_no_variable():
    program = """
import os, sys
before = set(os.environ)
import deepmimic.cli, tfharness.cli, tfharness as th
deepmimic.cli.build_parser(), tfharness.cli.build_parser()
assert not {"pybullet", "mujoco"} & set(sys.modules)
th.WorkerPool, th.ReplayBuffer, th.GaussianNoise, th.PPOConfig, th.testing
deepmimic.DeepMimicEnv("walk").reset()
assert "tensorflow" not in sys.modules
assert set(os.environ) - before <= {"PYGAME_HIDE_SUPPORT_PROMPT", "SDL_AUDIODRIVER"}  # gym's own
"""
    assert python("-c", program) == (0, "", "")
