"""Finding the names that a program uses and won't find, without running it.

The sources are only parsed. Their names are then looked up in a Python that the launcher has
prepared, which imports the libraries in `_LIBRARIES` and nothing else.
"""

from __future__ import annotations

import ast
import functools
import importlib
import importlib.util
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Iterator, Mapping, NamedTuple

from tfharness.errors import FileError, HarnessError
from tfharness.tf1 import advice, launch
from tfharness.tf1.modules import ON_THE_REFERENCE, MissingNameError
from tfharness.tf1.probe.settings import Settings
from tfharness.tf1.program import Program, Source, dotted_name, is_notebook, read_sources

#: Those whose names are checked. Of any other library, only that it is installed.
_LIBRARIES = """
    tensorflow tensorflow_probability keras gym numpy scipy sklearn pandas PIL networkx
    base64 collections fractions imp inspect random time
"""
_GYM_ID = "gym.make:"
_CATCHERS = {"ImportError", "ModuleNotFoundError", "AttributeError", "Exception", "BaseException"}


class Missing(NamedTuple):
    """A name that won't be found, where it is used, and what to do."""

    name: str
    file: str
    line: int
    cure: str
    cell: int | None = None


def check(path: Path, variables: Mapping[str, str]) -> tuple[list[Missing], int]:
    """Check a program and the modules of its own that it imports, or every program in a folder.

    Returns:
        What is missing, and the number of files that were read.

    Raises:
        FileError: there is nothing to read at `path`.
    """
    program, sources = _read(path)
    own_names = {part for source in sources for part in source.path.with_suffix("").parts}
    is_own = functools.lru_cache(None)(program.is_own)
    missing, uses = [], []
    for source in sources:
        place = (os.path.relpath(source.path), source.cell)
        if source.error is not None:
            cure = f"This Python can't parse it: {source.error.msg}."
            missing.append(Missing("(syntax)", place[0], source.error.lineno or 1, cure, place[1]))
    for file, cells in itertools.groupby(sources, lambda source: source.path):
        for name, source, line in _uses(list(cells)):
            top = name.partition(".")[0]
            if not (is_own(top, file) or (path.is_dir() and _may_be_own(top, own_names))):
                uses.append((name, os.path.relpath(file), line, source.cell))
    day = program.day()
    cures = _ask_the_launcher(
        sorted({use[0] for use in uses}), variables, str(day) if day else None
    )
    for name, file_name, line, cell in uses:
        if name in cures:
            missing.append(Missing(cures[name][0], file_name, line, cures[name][1], cell))
    ordered = sorted(set(missing), key=lambda one: (one.file, one.cell or 0, one.line, one.name))
    return ordered, len({source.path for source in sources})


def _may_be_own(top: str, own_names: set[str]) -> bool:
    return top in own_names and top not in _LIBRARIES.split()


def _read(path: Path) -> tuple[Program, list[Source]]:
    if not os.path.exists(path):
        raise FileError(f"There is no file or folder {path}.")
    if not path.is_dir():
        program = Program([str(path)])
        return program, program.read()[0]
    files = []
    for folder, inner, names in os.walk(path.absolute()):
        environments = {name for name in inner if Path(folder, name, "pyvenv.cfg").exists()}
        inner[:] = sorted(name for name in set(inner) - environments if not name.startswith("."))
        found = (Path(folder, name) for name in sorted(names))
        files += [file for file in found if file.suffix == ".py" or is_notebook(file)]
    if not files:
        raise FileError(f"{path} holds no Python file or notebook.")
    program = Program([str(next((file for file in files if file.suffix == ".py"), files[0]))])
    program.roots.append(path.absolute())
    return program, [source for file in files for source in _read_or_report(file)]


def _read_or_report(file: Path) -> list[Source]:
    """One file that can't be read doesn't hide what the others miss."""
    try:
        return read_sources(file)
    except FileError as error:
        return [Source(file, None, "", None, SyntaxError(str(error).rstrip(".")))]


def _uses(cells: list[Source]) -> Iterator[tuple[str, Source, int]]:
    """Each dotted name that one file takes from a module, with its cell and line."""
    aliases: dict[str, str] = {}
    for source in cells:
        for node in ast.walk(source.tree) if source.tree else ():
            aliases.update({alias: name for alias, name, _ in _imported(node)})
    for source in cells:
        for name, line in _names_in(source.tree, aliases) if source.tree else ():
            yield name, source, line


def _imported(node: ast.AST) -> Iterator[tuple[str, str, str]]:
    """For each name that an import binds: that name, what it stands for, and what is imported."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name if alias.asname else top, alias.name
    elif isinstance(node, ast.ImportFrom) and not node.level:
        for alias in node.names:
            name = str(node.module) if alias.name == "*" else f"{node.module}.{alias.name}"
            yield alias.asname or alias.name, name, name


def _names_in(node: ast.AST, aliases: Mapping[str, str]) -> Iterator[tuple[str, int]]:
    def full_name(expression: ast.AST) -> str:
        first, dot, rest = dotted_name(expression).partition(".")
        return aliases[first] + dot + rest if first in aliases else ""

    yield from ((name, node.lineno) for _, _, name in _imported(node))  # type: ignore[attr-defined]
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load) and full_name(node):
        yield full_name(node), node.lineno
        return
    if isinstance(node, ast.Call) and full_name(node.func) == "gym.make" and node.args:
        text = getattr(node.args[0], "value", getattr(node.args[0], "s", None))
        if isinstance(text, str):
            yield _GYM_ID + text, node.lineno
    elif isinstance(node, ast.Try) and any(map(_catches_absence, node.handlers)):
        # The program is ready for its imports to fail. Its fallback is only used if they do.
        skipped = (ast.Import, ast.ImportFrom, ast.ExceptHandler)
        children = [child for child in children if not isinstance(child, skipped)]
    elif isinstance(node, (ast.FunctionDef, ast.Lambda)):
        hidden = {argument.arg for argument in (*node.args.args, *node.args.kwonlyargs)}
        stored = (one for one in ast.walk(node) if isinstance(getattr(one, "ctx", None), ast.Store))
        hidden.update(map(dotted_name, stored))
        aliases = {alias: name for alias, name in aliases.items() if alias not in hidden}
    for child in children:
        yield from _names_in(child, aliases)


def _catches_absence(handler: ast.ExceptHandler) -> bool:
    return handler.type is None or any(
        dotted_name(one) in _CATCHERS for one in ast.walk(handler.type)
    )


def _ask_the_launcher(
    names: list[str], variables: Mapping[str, str], day: str | None
) -> dict[str, list[str]]:
    # Away from the program's folder and its path, no file of the program can be imported.
    home = str(Path(__file__).absolute().parents[2])
    variables = launch.environment_for({**variables, "PYTHONPATH": home}, Settings(day=day))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "names.json").write_text(json.dumps(names))
        command = [sys.executable, "-m", "tfharness.tf1.check"]
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
        if done.returncode:
            raise HarnessError(f"The libraries don't load: {done.stderr.strip().splitlines()[-1:]}")
        return json.loads(Path(folder, "cures.json").read_text())


def _look_up(name: str) -> tuple[str, str] | None:
    """The first part of a dotted name that is missing, and the cure."""
    if name.startswith(_GYM_ID):
        return _look_up_environment(name[len(_GYM_ID) :])
    top, *parts = name.split(".")
    path = top
    try:
        if top not in _LIBRARIES.split():
            if top in sys.modules or importlib.util.find_spec(top):
                return None
            raise ModuleNotFoundError(f"No module named {top!r}", name=top)
        found = importlib.import_module(top)
        for part in parts:
            if not isinstance(found, ModuleType):
                break
            path = f"{path}.{part}"
            try:
                found = getattr(found, part)
            except AttributeError as error:
                try:
                    found = importlib.import_module(path)
                except ImportError:
                    raise error from None
    except MissingNameError as error:
        return name, str(error)
    except (ImportError, AttributeError) as error:
        usual = f"Today's {top} lacks it. Instead, {ON_THE_REFERENCE}."
        if path == top:
            usual = "Install the package that provides it, or put its folder on PYTHONPATH."
        return top if path == top else name, advice.cure_for(error) or usual
    return None


def _look_up_environment(id: str) -> tuple[str, str] | None:
    """Only an id of which gym knows other versions counts: a program may register its own."""
    if _look_up("gym") is not None or ":" in id:
        return None
    gym = sys.modules["gym"]
    try:
        gym.spec(id)
    except gym.error.Error as error:
        if type(error).__name__ in ("DeprecatedEnv", "VersionNotFound"):
            return id, f"{error} Or {ON_THE_REFERENCE}."
    return None


if __name__ == "__main__":
    results = {name: _look_up(name) for name in json.loads(Path("names.json").read_text())}
    Path("cures.json").write_text(json.dumps({name: one for name, one in results.items() if one}))
