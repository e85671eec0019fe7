"""Files and zip archives within the limits, and errors that name the file."""

from __future__ import annotations

import contextlib
import io
import json
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Iterator

from tfharness import checkpoint
from tfharness.errors import CheckpointError, ConfigError, FileError, SpaceError
from tfharness.importers.reading.limits import MAX_ARRAYS, MAX_BYTES, MAX_SETTINGS_BYTES, LimitError
from tfharness.importers.reading.pickles import read_pickle
from tfharness.importers.reading.records import Data
from tfharness.system.text import decode

ZIP_START = b"PK\x03\x04"
_PEEKED_BYTES = 128
_ZIP_ENTRY = b"PK\x01\x02"


class Unsupported(Exception):
    """A whole file that can't be imported as it is. The message says why, and what to do."""


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever is wrong with a file's content as a `CheckpointError` that names it."""
    with checkpoint.parsing(path):
        try:
            yield
        except LimitError as error:
            raise CheckpointError(f"{path} {error}.") from None
        except (Unsupported, ConfigError, SpaceError) as error:
            raise CheckpointError(f"Can't import {path}: {error}") from None
        except FileError as error:  # from a file beside it
            raise CheckpointError(str(error)) from None
        except OSError as error:
            raise CheckpointError(f"Can't read {path}: {error.strerror or error}.") from None
        except (zlib.error, ArithmeticError) as error:
            raise ValueError(error) from None


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """Return the bytes of a regular file of at most `limit` bytes."""
    with reading(path):
        if path.stat().st_size > limit:
            raise LimitError(f"is larger than the limit of {limit // 2**20:,} MB")
        if not path.is_file():
            raise Unsupported("it isn't a regular file.")
        return path.read_bytes()


def first_bytes(path: Path) -> bytes:
    """Return the start of a regular file, or nothing if there is no such file."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(_PEEKED_BYTES)
    return b""


def load_pickle(path: Path) -> Data:
    """Return the content of a pickle or a joblib file."""
    with reading(path):
        return read_pickle(read_bytes(path))


def parse_json(data: bytes) -> Data:
    """Return the value of JSON that a library wrote."""
    if len(data) > MAX_SETTINGS_BYTES:
        raise LimitError(f"has settings past the limit of {MAX_SETTINGS_BYTES // 2**20} MB")
    try:
        return json.loads(decode(data))
    except RecursionError:
        raise LimitError("has settings that nest too deeply") from None


def unzip(data: bytes) -> dict[str, bytes]:
    """Return an archive's members by name, if they are within the limits when unpacked."""
    if data.count(_ZIP_ENTRY) > 2 * MAX_ARRAYS:  # opening the archive would list them all
        raise LimitError(f"holds more than the limit of {MAX_ARRAYS:,} arrays")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > MAX_BYTES:
                raise LimitError(f"unpacks to more than the limit of {MAX_BYTES // 2**20:,} MB")
            if any(
                m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members
            ):
                raise ValueError("the archive uses a compression other than deflate")
            # With a size, `read` inflates no more than that, whatever the member really holds.
            return {m.filename: archive.open(m).read(m.file_size + 1) for m in members}
    except (zipfile.BadZipFile, EOFError, RuntimeError, struct.error) as error:
        raise ValueError(f"the archive is broken: {error}") from None
