"""One file of JSON and named arrays, with a format version and a checksum. No pickle.

The layout: `MAGIC`, the version and the header's length (little-endian, 4 and 8 bytes), the JSON
header, each array's bytes in the header's order, and the SHA-256 of all that.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import itertools
import json
import operator
import os
import struct
from pathlib import Path
from typing import Any, Dict, Iterator, Mapping

import numpy as np

from tfharness.errors import CheckpointError
from tfharness.migrations import migrate
from tfharness.system.files import CHECKPOINT_MAGIC, PathLike, atomic_path
from tfharness.system.machine import available_bytes
from tfharness.system.text import check_not_pointer

MAGIC = CHECKPOINT_MAGIC
FORMAT_VERSION = 3
MAX_HEADER_BYTES = 64 * 2**20
LATEST = "latest.tfh"
BEST = "best.tfh"

#: What a checkpoint holds: nested dicts, lists and tuples of arrays, numbers, strings and None.
Content = Dict[str, Any]

_PREFIX = struct.Struct("<8sIQ")
_DIGEST_BYTES = 32
_CHUNK_BYTES = 2**20
_KINDS = "biufU"  # NumPy's codes for booleans, integers, floats and text


def write(path: PathLike, content: Mapping[str, object], *, private: bool = False) -> None:
    """Save `content`, whole or not at all.

    Args:
        path: The file to write. Missing folders are made.
        content: Nested dicts, lists and tuples of arrays, numbers, strings and None.
        private: Whether only its owner may read it.

    Raises:
        CheckpointError: `content` holds anything else.
        FileError: The file can't be written.
    """
    arrays: list[tuple[str, np.ndarray]] = []
    tree = _encode(content, "", arrays)
    table = [{"name": name, "dtype": a.dtype.str, "shape": a.shape} for name, a in arrays]
    header = json.dumps({"content": tree, "arrays": table}).encode()
    if len(header) > MAX_HEADER_BYTES:
        raise CheckpointError(f"Can't save {path}: over 64 MB of it is plain values. Use arrays.")
    digest = hashlib.sha256()
    with atomic_path(path, private=private) as temporary, temporary.open("wb") as file:
        prefix = _PREFIX.pack(MAGIC, FORMAT_VERSION, len(header))
        for chunk in (memoryview(prefix + header), *(_bytes_of(array) for _, array in arrays)):
            digest.update(chunk)
            file.write(chunk)
        file.write(digest.digest())


def read(path: PathLike, *, replay: bool = True) -> Content:
    """Return what `write` saved, once the whole file is verified, in today's form.

    Args:
        path: The file.
        replay: Whether to load an agent's replay buffer. If not, it is None and takes no memory.

    Raises:
        CheckpointError: The file is missing, damaged, too new or larger than the free memory.
    """
    try:
        with open(path, "rb") as file, parsing(path):
            return migrate(_read(file, path, replay))
    except OSError as error:
        raise CheckpointError(f"Can't read {path}: {error.strerror}.") from None


def holds_only_policy(path: PathLike) -> bool:
    """Tell a saved policy from an agent's checkpoint or a recording."""
    content = read(path, replay=False)
    return "policy" in content and "agent" not in content


def is_damaged(path: PathLike) -> bool:
    """Tell whether a file that `read` refuses is of no use to a newer tfharness or another user."""
    try:
        with open(path, "rb") as file:
            magic, version, _ = _PREFIX.unpack(file.read(_PREFIX.size).ljust(_PREFIX.size, b"\0"))
    except OSError:
        return False
    return magic != MAGIC or version <= FORMAT_VERSION


def can_hold(value: object) -> bool:
    """Tell whether `write` can save this value."""
    try:
        _encode(value, "", [])
    except CheckpointError:
        return False
    return True


def locate(path: PathLike, prefer: str = LATEST) -> Path:
    """Return `path` itself or, if it is a run folder, its checkpoint called `prefer`."""
    if not os.path.isdir(path):
        return Path(path)
    try:
        for name in (prefer, LATEST, BEST):
            if (Path(path) / name).is_file():
                return Path(path) / name
    except OSError as error:
        raise CheckpointError(f"Can't read {path}: {error.strerror}.") from None
    raise CheckpointError(f"{path} is a folder with no {LATEST} or {BEST}. Give a run's folder.")


@contextlib.contextmanager
def parsing(path: PathLike) -> Iterator[None]:
    """Report content that lacks a part, or has one of the wrong type, as a damaged file."""
    try:
        yield
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        RecursionError,
        OverflowError,
    ) as error:
        cause = f"{type(error).__name__}: {error}"[:200]
        raise CheckpointError(
            f"{path} is damaged, or isn't what is needed here ({cause})."
        ) from None


def _read(file: io.BufferedReader, path: PathLike, replay: bool) -> Content:
    size = os.fstat(file.fileno()).st_size
    check_not_pointer(file.peek(64), path)
    prefix = file.read(_PREFIX.size)
    header_bytes = file.read(_header_size(prefix, size, path))
    header = json.loads(header_bytes)
    table = header["arrays"]
    expected = len(prefix) + len(header_bytes) + sum(map(_array_size, table)) + _DIGEST_BYTES
    if size != expected:
        problem = "truncated" if size < expected else "oversized"
        raise CheckpointError(
            f"{path} is {problem}: it has {size:,} bytes and should have {expected:,}."
        )
    wanted = [replay or not entry["name"].startswith("agent/replay/") for entry in table]
    needed = sum(map(_array_size, itertools.compress(table, wanted)))
    if needed > available_bytes():
        raise CheckpointError(f"{path} holds {needed:,} bytes, more than the free memory.")

    digest = hashlib.sha256(prefix + header_bytes)
    arrays = {}
    for index, entry in enumerate(table):
        if wanted[index]:
            arrays[index] = np.empty(entry["shape"], entry["dtype"])
            file.readinto(_bytes_of(arrays[index]))
            digest.update(_bytes_of(arrays[index]))
        else:
            for left in range(_array_size(entry), 0, -_CHUNK_BYTES):
                digest.update(file.read(min(left, _CHUNK_BYTES)))
    if file.read() != digest.digest():
        raise CheckpointError(f"{path} was altered or damaged: its checksum is wrong.")
    if not replay and "replay" in header["content"].get("agent", ()):
        header["content"]["agent"]["replay"] = None
    return dict(_decode(header["content"], arrays))


def _header_size(prefix: bytes, file_size: int, path: PathLike) -> int:
    """Check the start of a file, and return the length of the header that follows it."""
    if not prefix or not MAGIC.startswith(prefix[: len(MAGIC)]):
        raise CheckpointError(
            f"{path} isn't a tfharness checkpoint. If another library wrote it, use "
            "`tfharness import` first."
        )
    _, version, header_size = _PREFIX.unpack(prefix.ljust(_PREFIX.size, b"\0"))
    if version > FORMAT_VERSION:
        raise CheckpointError(
            f"{path} has format version {version}, and this tfharness reads up to "
            f"{FORMAT_VERSION}. Upgrade tfharness."
        )
    if header_size > MAX_HEADER_BYTES:
        raise CheckpointError(f"{path} claims a header larger than the limit of 64 MB.")
    if file_size < _PREFIX.size + header_size + _DIGEST_BYTES:
        raise CheckpointError(f"{path} is truncated. Use another copy.")
    return header_size


def _array_size(entry: Mapping[str, Any]) -> int:
    """Count an array's bytes in Python's integers, which can't overflow."""
    dtype, shape = np.dtype(entry["dtype"]), entry["shape"]
    if dtype.kind not in _KINDS or min(shape, default=0) < 0:
        raise ValueError("an array has an impossible dtype or shape")
    return functools.reduce(operator.mul, map(int, shape), dtype.itemsize)


def _bytes_of(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _encode(value: object, name: str, arrays: list[tuple[str, np.ndarray]]) -> object:
    """Turn `value` into JSON's types, moving its arrays to `arrays`."""
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in _KINDS:
        arrays.append((name.lstrip("/"), np.asarray(value)))
        return {"$array" if isinstance(value, np.ndarray) else "$scalar": len(arrays) - 1}
    if isinstance(value, Mapping):
        items = {key: _encode(item, f"{name}/{key}", arrays) for key, item in value.items()}
        if all(isinstance(key, str) and not key.startswith("$") for key in items):
            return items
        return {"$dict": [[_encode(key, name, arrays), item] for key, item in items.items()]}
    if isinstance(value, (list, tuple)):
        parts = [_encode(item, f"{name}/{index}", arrays) for index, item in enumerate(value)]
        return parts if isinstance(value, list) else {"$tuple": parts}
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    raise CheckpointError(
        f"Can't save {name.lstrip('/')!r}, a {type(value).__name__}. A checkpoint holds arrays, "
        "numbers, strings and None, in dicts, lists and tuples."
    )


def _decode(value: Any, arrays: Mapping[int, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "$array" in value:
        return arrays[value["$array"]]
    if "$scalar" in value:
        return arrays[value["$scalar"]][()]
    if "$tuple" in value:
        return tuple(_decode(value["$tuple"], arrays))
    if "$dict" in value:
        return dict(_decode(value["$dict"], arrays))
    return {key: _decode(item, arrays) for key, item in value.items()}
