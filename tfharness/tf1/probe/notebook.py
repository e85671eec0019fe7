"""A notebook's cells as plain Python. `python notebook.py NOTEBOOK ARGS` runs them in order."""

from __future__ import annotations

import builtins
import json
import linecache
import os
import re
import sys
import types

_INSTALLERS = re.compile(r"\b(pip3?|conda|mamba|apt|apt-get)\s+(-\S+\s+)*(un)?install\b")
#: Magics that only measure or hide what their Python does.
_TRANSPARENT = ("time", "timeit", "capture", "prun")
_SPECIAL_LINE = re.compile(r"(\s*)(?:!(.*)|%(\w+)\s*(.*)|\?[\w.?]+|[\w.]+\?\??)\s*$")


def read_cells(path: str) -> list[str]:
    """The code cells as Python, line for line.

    Raises:
        ValueError: the file isn't a notebook.
    """
    with open(path, "rb") as file:
        data = file.read()
    try:
        notebook = json.loads(data)
        sheets = notebook.get("worksheets") or [notebook]
        cells = [cell for sheet in sheets for cell in sheet["cells"] if cell["cell_type"] == "code"]
        return [_as_python("".join(cell.get("source", cell.get("input", "")))) for cell in cells]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ValueError(f"{path} isn't a Jupyter notebook.") from None


def cell_name(path: str, number: int) -> str:
    """What a traceback calls a code cell. They count from 1."""
    return f"{path}, cell {number}"


def split_cell_name(name: str) -> tuple[str, int | None]:
    """The file, and the number of the cell if `name` is a cell's."""
    found = re.fullmatch(r"(.*\.ipynb), cell (\d+)", name, re.IGNORECASE)
    return (found[1], int(found[2])) if found else (name, None)


def _as_python(cell: str) -> str:
    magic = re.match(r"\s*%%(\w+)(.*)", cell)
    if magic:
        body = cell[magic.end() :]
        if magic[1] in ("bash", "sh"):
            return _shell(body)
        if magic[1] == "writefile" and magic[2].split():
            mode = "a" if "-a" in magic[2].split() else "w"
            return f"with open({magic[2].split()[-1]!r}, {mode!r}) as _: _.write({body[1:]!r})"
        return _as_python(body) if magic[1] in _TRANSPARENT else _skipped(f"%%{magic[1]}")
    lines = cell.splitlines()
    # Only a line that Python rejects is special: `% (a, b)` may as well continue an expression.
    for _ in range(len(lines)):
        try:
            compile("\n".join(lines), "cell", "exec", dont_inherit=True)
            break
        except (SyntaxError, ValueError) as error:
            index = min(getattr(error, "lineno", None) or 1, len(lines)) - 1
            special = _SPECIAL_LINE.match(lines[index])
            if special is None:
                break
            lines[index] = special[1] + _translate(special[2], special[3], special[4])
    return "\n".join(lines)


def _translate(command: str | None, magic: str | None, rest: str) -> str:
    if command is not None:
        return _shell(command)
    if magic in _TRANSPARENT:
        return re.sub(r"^(-\w ?\d* )*", "", rest) or "pass"
    if magic == "cd":
        return f"__import__('os').chdir({rest.strip()!r})"
    if magic == "env" and re.match(r"\w+[= ]", rest):
        name, value = re.split("[= ]", rest.strip(), maxsplit=1)
        return f"__import__('os').environ[{name!r}] = {value.strip()!r}"
    if magic == "pylab":
        return "from pylab import *; import numpy as np, matplotlib.pyplot as plt"
    if magic == "run":
        return f"globals().update(__import__('runpy').run_path({rest.strip()!r}, None, '__main__'))"
    for_display = (None, "matplotlib", "config", "load_ext", "autoreload", "tensorflow_version")
    return "pass" if magic in for_display else _skipped(f"%{magic} {rest}".strip())


def _shell(command: str) -> str:
    if _INSTALLERS.search(command):  # it would change the user's environment
        return _skipped(command.strip())
    return f"__import__('subprocess').call({command!r}, shell=True)"


def _skipped(what: str) -> str:
    return f"print({f'tfharness: skipped `{what}`'!r}, file=__import__('sys').stderr)"


def main() -> None:
    """Run the notebook as `__main__`, as a script in its place would run."""
    del sys.argv[0]
    path = os.path.abspath(sys.argv[0])
    sys.path[0] = os.path.dirname(path)
    os.environ.setdefault("MPLBACKEND", "Agg")  # a notebook never waits at a window
    vars(builtins).setdefault("display", print)
    program = types.ModuleType("__main__")
    sys.modules["_tfharness_notebook"], sys.modules["__main__"] = sys.modules["__main__"], program
    for number, cell in enumerate(read_cells(path), 1):
        name = cell_name(path, number)
        linecache.cache[name] = (len(cell), None, cell.splitlines(True), name)
        exec(compile(cell, name, "exec", dont_inherit=True), vars(program))


if __name__ == "__main__":
    main()
