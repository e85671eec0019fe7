"""A copy of a program's folder, with a home and a temporary folder of its own."""

from __future__ import annotations

import os
import shutil
import site
from pathlib import Path
from typing import Iterator, Mapping

from tfharness.errors import FileError
from tfharness.reference import cache
from tfharness.tf1.program import Program, repository

MAX_BYTES = 2 * 2**30
MAX_FILES = 100_000
_HOME_VARIABLES = (
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "KERAS_HOME",
    "MPLCONFIGDIR",
)


class Workspace:
    """Copies the current folder and the program's into `root`.

    A folder inside a git repository is copied with all of that, so `../data` is there too.

    Raises:
        FileError: they are too large, or can't be copied.
    """

    def __init__(self, program: Program, root: Path) -> None:
        self._root = root.resolve()
        program.read()  # finds the folders that it adds to its path
        folders = {Path.cwd().resolve(), program.folder.resolve()}
        try:
            files = self._list_files({repository(one) or one for one in folders})
        except FileError:  # as when the whole home is a repository
            files = self._list_files(folders)
        try:
            for folder in (self._root / "home", self._root / "tmp", self.copy_of(Path.cwd())):
                folder.mkdir(parents=True, exist_ok=True)
            for path in files:
                if path.is_dir():
                    self._mirror(path).mkdir(parents=True, exist_ok=True)
                else:
                    shutil.copy2(path, self._mirror(path))
        except OSError as error:
            raise FileError(f"Can't copy {error.filename}: {error.strerror}.") from None

    def copy_of(self, path: Path) -> Path:
        """Where a path lies in the copy. One that wasn't copied stays as it is."""
        real = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
        copied = any(original in (real, *real.parents) for original in self._originals)
        return self._mirror(real) if copied else path

    def original_of(self, path: str) -> str:
        """The user's own path for one in the copy."""
        files = str(self._root / "files")
        return (
            os.path.join(Path.cwd().anchor, path[len(files) + 1 :])
            if path.startswith(files)
            else path
        )

    def variables(self, base: Mapping[str, str]) -> dict[str, str]:
        """The variables in `base`, pointing into the copy."""
        variables = {name: value for name, value in base.items() if name not in _HOME_VARIABLES}
        variables.update(dict.fromkeys(("HOME", "USERPROFILE"), str(self._root / "home")))
        variables.update(dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self._root / "tmp")))
        variables["PWD"] = str(self.copy_of(Path.cwd()))
        variables["PYTHONUSERBASE"] = site.getuserbase()  # where `pip install --user` put things
        if base.get("PYTHONPATH"):
            folders = [Path(folder).absolute() for folder in base["PYTHONPATH"].split(os.pathsep)]
            variables["PYTHONPATH"] = os.pathsep.join(str(self.copy_of(one)) for one in folders)
        return variables

    def _mirror(self, path: Path) -> Path:
        return self._root / "files" / path.relative_to(path.anchor)

    def _list_files(self, folders: set[Path]) -> list[Path]:
        self._originals = [one for one in folders if not folders.intersection(one.parents)]
        files, size = [], 0
        for original in self._originals:
            for path in _walk(original, {self._root.parent, cache.folder().resolve()}):
                files.append(path)
                size += path.stat().st_size
                if size > MAX_BYTES or len(files) > MAX_FILES:
                    raise FileError(
                        f"Each side works in a copy of {original}, which is past the limit of "
                        f"{MAX_BYTES // 2**30} GB or {MAX_FILES:,} files. Run from a smaller "
                        "folder, and name large data by its absolute path."
                    )
        return files


def _walk(folder: Path, skipped: set[Path]) -> Iterator[Path]:
    """The folder and all in it. Links are followed, since a write through one would escape."""
    is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
    if folder.resolve() in skipped or folder.name == ".git" or is_environment:
        return
    yield folder
    for path in sorted(folder.iterdir()):
        if os.access(path, os.R_OK) and path.is_dir():
            yield from _walk(path, {*skipped, folder.resolve()})
        elif os.access(path, os.R_OK) and path.is_file():
            yield path
