"""Writing files so that a failure never leaves half of one."""

from __future__ import annotations

import contextlib
import os
import shutil
import uuid
from pathlib import Path
from typing import Iterator, Union

from tfharness.errors import FileError

PathLike = Union[str, "os.PathLike[str]"]
TEMPORARY_PREFIX = ".partial-"


@contextlib.contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary file that is synced and renamed to `path` if the block succeeds."""
    target = Path(path).absolute()
    # The suffix stays, since writers of pictures and videos choose their format by it.
    temporary = target.parent / f"{TEMPORARY_PREFIX}{uuid.uuid4().hex[:12]}{target.suffix}"
    try:
        if target.is_dir():
            raise FileError(f"Can't write {path}: it is a folder. Give a file name.")
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch()
        yield temporary
        _sync(temporary, os.O_RDWR)
        os.replace(temporary, target)
        if os.name == "posix":
            _sync(target.parent, os.O_RDONLY)
    except OSError as error:
        raise FileError(f"Can't write {path}: {error.strerror or error}.") from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


@contextlib.contextmanager
def atomic_folder(path: PathLike) -> Iterator[Path]:
    """Yield an empty folder that becomes `path` if the block succeeds. It replaces nothing."""
    target = Path(path).absolute()
    temporary = target.parent / f"{TEMPORARY_PREFIX}{uuid.uuid4().hex[:12]}"
    try:
        if target.exists() and (target.is_file() or any(target.iterdir())):
            raise FileError(f"{path} exists already. Remove it, or give another name.")
        temporary.mkdir(parents=True)
        yield temporary
        os.replace(temporary, target)
    except OSError as error:
        raise FileError(f"Can't write {path}: {error.strerror or error}.") from None
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def write_text(path: PathLike, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(text.encode())


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
