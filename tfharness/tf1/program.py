"""A user's program, read and never run: its own source files, their imports, and its day."""

from __future__ import annotations

import ast
import contextlib
import datetime
import os
import subprocess
import warnings
from pathlib import Path
from typing import Iterator, NamedTuple, Sequence

from tfharness.errors import FileError
from tfharness.tf1.probe import notebook

_MAX_SOURCE_BYTES = 8 * 2**20


class Source(NamedTuple):
    """A file or a notebook's cell. `tree` is None if this Python can't parse it."""

    path: Path
    cell: int | None
    text: str
    tree: ast.Module | None
    error: SyntaxError | None = None


class Import(NamedTuple):
    """A module that isn't the program's own. It is optional in a `try`, `if` or function."""

    module: str
    optional: bool


class Program:
    """A script, a notebook or a module, with the arguments for it.

    Args:
        words: its name, then its arguments.
        is_module: whether the name is a module's, as for `python -m`.

    Attributes:
        path: its file, or None for a module that is installed.
        roots: the folders in which its own modules lie.

    Raises:
        FileError: there is no such script, or a notebook can't be read.
    """

    def __init__(self, words: Sequence[str], is_module: bool = False) -> None:
        self.name, *self.arguments = words
        self.is_module = is_module
        self._read: tuple[list[Source], list[Import]] | None = None
        given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        on_path = [Path(folder).absolute() for folder in given]
        self.path: Path | None
        if is_module:
            self.roots = [Path.cwd(), *on_path]
            self.path = self._find(f"{self.name}.__main__") or self._find(self.name)
        elif os.path.exists(self.name):
            self.path = Path(os.path.abspath(self.name))
            if self.path.is_dir():
                self.path /= "__main__.py"
            self.roots = [self.path.resolve().parent, *on_path]
        else:
            raise FileError(
                f"There is no script {self.name}. To run a module, put -m before its name."
            )
        if self.path is not None and is_notebook(self.path):
            read_sources(self.path)

    @property
    def folder(self) -> Path:
        """The folder that holds it."""
        return self.path.parent if self.path else Path.cwd()

    def python_arguments(self, name: str | None = None) -> list[str]:
        """What follows `python` to run it, or to run a copy that is called `name`."""
        if self.is_module:
            return ["-m", self.name, *self.arguments]
        runner = [notebook.__file__] if is_notebook(Path(self.name)) else []
        return ["--", *runner, name or self.name, *self.arguments]

    def day(self) -> datetime.date | None:
        """When its repository was last changed in any Python file that it uses, if it has one."""
        top = repository(self.folder)
        if top is None or self.path is None:
            return None
        paths = {source.path.resolve() for source in self.read()[0]}
        inside = [f":(literal){path}" for path in paths if top in path.parents]
        day = _git(top, "log", "-1", "--format=%ct", "--", *inside[:200]) if inside else ""
        return (
            datetime.datetime.fromtimestamp(int(day), datetime.timezone.utc).date() if day else None
        )

    def read(self) -> tuple[list[Source], list[Import]]:
        """Its own sources, found by following its imports, and its imports of anything else."""
        if self._read is None:
            self._read = self._follow_imports()
        return self._read

    def is_own(self, module: str, beside: Path) -> bool:
        """Tell whether a module that the file `beside` imports is part of the program."""
        top = module.partition(".")[0]
        in_package = (beside.parent / "__init__.py").exists()
        folders = self.roots if in_package else [*self.roots, beside.parent]
        return any((up / f"{top}.py").is_file() or _holds_python(up / top) for up in folders)

    def _follow_imports(self) -> tuple[list[Source], list[Import]]:
        sources: list[Source] = []
        foreign: dict[str, bool] = {}
        seen: set[Path] = set()
        waiting = [(self.path, False)] if self.path else []
        if self.is_module:
            waiting += [(path, False) for path in self._files_of(self.name)]
            if self.path is None:
                foreign[self.name] = False
        while waiting:
            path, optional = waiting.pop()
            if path in seen:
                continue
            seen.add(path)
            for source in read_sources(path):
                sources.append(source)
                self._add_roots(source)
                for module, level, guarded in _imports(source.tree):
                    skippable = optional or guarded
                    if level or self.is_own(module, path):
                        folders = list(path.parents)[level - 1 : level] if level else None
                        files = self._files_of(module, folders or [*self.roots, path.parent])
                        for file in files:  # those that are surely needed are read first
                            waiting.insert(0 if skippable else len(waiting), (file, skippable))
                    else:
                        foreign[module] = skippable and foreign.get(module, True)
        return sources, [Import(*item) for item in sorted(foreign.items())]

    def _add_roots(self, source: Source) -> None:
        """Guess where a change to `sys.path` points: at a folder that it names, or one above."""
        for node in ast.walk(source.tree) if source.tree else ():
            if isinstance(node, ast.Call) and dotted_name(node.func).startswith("sys.path."):
                named = [text for part in ast.walk(node) for text in _text(part)]
                bases = (source.path.parent, Path.cwd())
                folders = [base / name for base in bases for name in named]
                top = repository(source.path.parent) or source.path.parent.parent
                folders += [up for up in source.path.parents if up == top or top in up.parents]
                for folder in map(os.path.abspath, filter(os.path.isdir, folders)):
                    if Path(folder) not in self.roots:
                        self.roots.append(Path(folder))

    def _files_of(self, module: str, roots: Sequence[Path] | None = None) -> list[Path]:
        """The files that importing `module` runs: its packages', and its own."""
        parts = module.split(".")
        found = (self._find(".".join(parts[:end]), roots) for end in range(1, len(parts) + 1))
        return [path for path in found if path]

    def _find(self, module: str, roots: Sequence[Path] | None = None) -> Path | None:
        for root in roots or self.roots:
            stem = root.joinpath(*module.split("."))
            for path in (stem / "__init__.py", Path(f"{stem}.py")):
                if os.path.isfile(path):
                    return path
        return None


def is_notebook(path: Path) -> bool:
    """Tell whether `path` names a notebook."""
    return path.suffix.lower() == ".ipynb"


def read_sources(path: Path) -> list[Source]:
    """Parse a Python file, or each code cell of a notebook."""
    try:
        if is_notebook(path):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                cells = notebook.read_cells(str(path))
            return [_parse(path, number, cell) for number, cell in enumerate(cells, 1)]
        if not path.is_file() or path.stat().st_size > _MAX_SOURCE_BYTES:
            return []  # a pipe can be read only once, and Python needs it
        return [_parse(path, None, path.read_bytes())]
    except OSError as error:
        raise FileError(f"Can't read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise FileError(str(error)) from None


def repository(folder: Path) -> Path | None:
    """The top of the git repository that `folder` lies in."""
    folder = folder.resolve()
    return next((up for up in (folder, *folder.parents) if os.path.exists(up / ".git")), None)


def dotted_name(node: ast.AST) -> str:
    """`a.b.c` for such an expression, and "" for any other."""
    if isinstance(node, ast.Attribute):
        base = dotted_name(node.value)
        return base and f"{base}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _parse(path: Path, cell: int | None, code: str | bytes) -> Source:
    text = code if isinstance(code, str) else code.decode(errors="replace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return Source(path, cell, text, ast.parse(code))
    except SyntaxError as error:
        return Source(path, cell, text, None, error)
    except (ValueError, RecursionError, MemoryError) as error:
        return Source(path, cell, text, None, SyntaxError(str(error)))


def _imports(node: ast.AST | None, guarded: bool = False) -> Iterator[tuple[str, int, bool]]:
    """Each imported name, the dots before it, and whether the program may run without it."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, 0, guarded) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        prefix = f"{node.module}." if node.module else ""
        yield from ((prefix + alias.name, node.level, guarded) for alias in node.names)
    elif node is not None and not isinstance(node, ast.expr):
        is_main = (
            isinstance(node, ast.If) and dotted_name(getattr(node.test, "left", node)) == "__name__"
        )
        branches = (ast.Try, ast.If, ast.FunctionDef, ast.AsyncFunctionDef)
        for child in ast.iter_child_nodes(node):
            yield from _imports(child, guarded or (isinstance(node, branches) and not is_main))


def _text(node: ast.AST) -> list[str]:
    value = vars(node).get("value", vars(node).get("s"))  # Python 3.7 calls it `s`
    return [value] if isinstance(value, str) and "\0" not in value else []


def _holds_python(folder: Path) -> bool:
    """A folder of data or logs that is called `gym` doesn't hide the library."""
    return os.path.isdir(folder) and any(
        next(folder.glob(pattern), None) for pattern in ("*.py", "*/__init__.py")
    )


def _git(folder: Path, *words: str) -> str:
    # A repository's own settings can name a program that checks signatures.
    command = ["git", "-C", str(folder), "-c", "log.showSignature=false", *words]
    with contextlib.suppress(OSError):
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()
    return ""
