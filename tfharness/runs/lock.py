"""Having a folder to oneself, even if it is moved."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path

import filelock
import psutil

from tfharness.errors import CheckpointError, warn

_LOCK = ".lock"


class FolderLock:
    """Makes the folder if need be, and locks it until `release` or the end of the process.

    Raises:
        CheckpointError: Another process holds the lock, or the folder can't be made.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            self._is_new = not folder.exists()
            folder.mkdir(parents=True, exist_ok=True)
            self._identity = folder.stat()
            self._lock = filelock.FileLock(str(folder / _LOCK))
            self._lock.acquire(timeout=0)
        except filelock.Timeout:
            raise CheckpointError(
                f"Another run is using {folder}. Stop it, or use another --out."
            ) from None
        except OSError as error:
            raise CheckpointError(
                f"Can't use {folder} as a run folder: {error.strerror}."
            ) from None

    def locate(self) -> Path:
        """Return where the folder is now, or raise CheckpointError if it is gone."""
        if not self._is_at(self._folder):
            # The lock's file is open, so the system knows its present name.
            folders = (Path(file.path).parent for file in psutil.Process().open_files())
            found = next(filter(self._is_at, folders), None)
            if found is None:
                raise CheckpointError(
                    f"{self._folder} was removed, or moved to another disk, during the run. If it "
                    "was moved, go on there with --resume."
                )
            warn(f"The run's folder is now {found}. The run goes on there.")
            self._folder = found
        return self._folder

    def release(self) -> None:
        """Unlock the folder. If we made it and nothing was put in it, remove it."""
        self._lock.release()
        if self._is_new and self._is_at(self._folder) and set(os.listdir(self._folder)) <= {_LOCK}:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _is_at(self, path: Path) -> bool:
        with contextlib.suppress(OSError):
            return os.path.samestat(path.stat(), self._identity)
        return False
