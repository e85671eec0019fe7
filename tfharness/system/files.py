"""Writing files so that none is left half-written, and none is replaced by mistake."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import time
import uuid
import warnings
from pathlib import Path
from typing import Callable, Iterable, Iterator, Union

from tfharness.errors import FileError, HarnessError

PathLike = Union[str, "os.PathLike[str]"]
TEMPORARY_PREFIX = ".partial-"
#: The first bytes of every checkpoint.
CHECKPOINT_MAGIC = b"TFHARNES"
#: Windows won't replace a file that a reader or a virus scanner has open, so we wait this long.
_READER_SECONDS = 30 if os.name == "nt" else 0


def check_output(
    path: PathLike,
    kind: str,
    recognise: Callable[[Path], object] | None = None,
    *,
    inputs: Iterable[object] = (),
) -> None:
    """Refuse, before any work is done, to write over an input or a file of another kind.

    Args:
        path: The file that is to be written.
        kind: What it will hold, such as "a clip".
        recognise: Tells whether an existing file is of that kind, by returning False or raising
            one of our errors if it isn't. So a reader will do. Leave it out where the name's suffix
            settles the kind: then any file but a checkpoint may be replaced.
        inputs: What the work reads. Those that aren't paths of files are ignored.

    Raises:
        FileError: `path` can't name a file, or names one that must be kept.
    """
    if not os.fspath(path):
        raise FileError(f"The name to write {kind} to is empty.")
    with _writing(path):
        _check_replaceable(path)
        if not os.path.exists(path):
            return
        if any(is_same_file(path, source) for source in inputs):
            raise FileError(f"Won't write over {path}: it is an input. Give another name.")
        if os.path.getsize(path) and not _passes(recognise or _is_no_checkpoint, Path(path)):
            raise FileError(
                f"Won't write over {path}: it isn't {kind}. Remove it, or give another name."
            )


def check_unused(path: PathLike, overwrite: bool, *, inputs: Iterable[object] = ()) -> None:
    """Refuse to write where the user may have data of their own, such as a table or a graph.

    Args:
        path: The file that a command is to write.
        overwrite: Whether --overwrite was given. Even then, an input or a checkpoint stays.
        inputs: What the command reads, as for `check_output`.

    Raises:
        FileError: `path` can't name a file, or names one that must be kept.
    """
    check_output(path, "this kind of file", inputs=inputs)
    if not overwrite and os.path.exists(path) and os.path.getsize(path):
        raise FileError(f"{path} exists already. Give --overwrite to replace it, or another name.")


def is_same_file(path: PathLike, other: object) -> bool:
    """Tell whether `other` is a path too, and leads to the same existing file or folder."""
    with contextlib.suppress(OSError):
        return isinstance(other, (str, os.PathLike)) and os.path.samefile(path, other)
    return False


def starts_with(path: PathLike, prefix: bytes) -> bool:
    """Tell whether `path` is a readable file that begins with these bytes."""
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(len(prefix)) == prefix
    return False


@contextlib.contextmanager
def atomic_path(path: PathLike, *, private: bool = False) -> Iterator[Path]:
    """Yield a temporary file that is synced and renamed to `path` if the block succeeds.

    A file that it replaces passes on its permissions, and a link is written through. Only its
    owner can read a `private` file.
    """
    with _writing(path):
        _check_replaceable(path)
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        # The suffix stays, since writers of pictures and videos choose their format by it.
        temporary = target.parent / f"{_temporary_name()}{Path(path).suffix}"
        try:
            temporary.touch(0o600 if private or target.exists() else 0o666)
            yield temporary
            _fsync(temporary, os.O_RDWR)
            if not private:
                _copy_permissions(target, temporary)
            _replace(temporary, target)
        finally:
            with contextlib.suppress(OSError):
                temporary.unlink()


@contextlib.contextmanager
def atomic_folder(path: PathLike) -> Iterator[Path]:
    """Yield an empty folder that becomes `path` if the block succeeds. It replaces nothing."""
    if not os.fspath(path):
        raise FileError("The name of the folder to write is empty.")
    with _writing(path):
        target = Path(os.path.realpath(path))
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise FileError(f"{path} exists already. Remove it, or give another name.")
        temporary = target.parent / _temporary_name()
        try:
            temporary.mkdir(parents=True)
            yield temporary
            if target.exists():
                target.rmdir()  # Windows can't rename over a folder, even an empty one
            _replace(temporary, target)
        finally:
            shutil.rmtree(temporary, ignore_errors=True)


def rename(source: Path, target: Path) -> None:
    """Give a file another name in its folder, in place of any file that has it."""
    with _writing(target):
        _copy_permissions(target, source)
        _replace(source, target)


def remove(path: Path) -> None:
    """Delete a file if it is there."""
    with _writing(path), contextlib.suppress(FileNotFoundError):
        path.unlink()


def sync(path: Path) -> None:
    """Wait until what was written to a file is on the disk. A missing file is made."""
    with _writing(path):
        _fsync(path, os.O_RDWR | os.O_CREAT)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8, whole or not at all."""
    with atomic_path(path) as temporary:
        temporary.write_bytes(text.encode())


def _check_replaceable(path: PathLike) -> None:
    """Refuse anything but a free name or a regular file."""
    try:
        mode = Path(path).stat().st_mode
    except FileNotFoundError:
        return
    if not stat.S_ISREG(mode):
        found = "a folder" if stat.S_ISDIR(mode) else "a device or a pipe"
        raise FileError(f"Can't write {path}: it is {found}. Give a file name.")


def _copy_permissions(old: Path, new: Path) -> None:
    if old.exists():
        shutil.copymode(old, new)
        with contextlib.suppress(OSError, AttributeError):  # only root may, and not on Windows
            os.chown(new, old.stat().st_uid, old.stat().st_gid)


def _is_no_checkpoint(path: Path) -> bool:
    return not starts_with(path, CHECKPOINT_MAGIC)


def _passes(recognise: Callable[[Path], object], path: Path) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they would be about a file that is about to go
            return recognise(path) is not False
    except HarnessError:
        return False


@contextlib.contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"Can't write {path}: {error.strerror or error}.") from None


def _temporary_name() -> str:
    return f"{TEMPORARY_PREFIX}{uuid.uuid4().hex[:12]}"


def _replace(source: Path, target: Path) -> None:
    """Rename, and wait until the new name is on the disk."""
    deadline = time.monotonic() + _READER_SECONDS
    while True:
        try:
            os.replace(source, target)
            break
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.1)
    with contextlib.suppress(OSError):  # Windows and some network disks can't sync a folder
        _fsync(target.parent, os.O_RDONLY)


def _fsync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags, 0o666)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
