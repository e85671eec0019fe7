"""Reading the text files that users bring, however they were saved."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
from pathlib import Path
from typing import Any

import pyjson5

from tfharness.errors import FileError
from tfharness.system.files import PathLike

MEGABYTE = 2**20
MAX_JSON_DEPTH = 32
_DOS_END_OF_FILE = "\x1a"


def decode(data: bytes) -> str:
    """Turn UTF-8, UTF-16 or UTF-32 into text. A byte that fits none becomes U+FFFD."""
    return data.decode(json.detect_encoding(data), errors="replace")


def read_bytes(path: PathLike, max_bytes: int) -> bytes:
    """Return a file's content.

    Raises:
        FileError: The file can't be read, or is larger than `max_bytes`.
    """
    try:
        with open(path, "rb") as file:
            too_large = Path(path).stat().st_size > max_bytes
            # A pipe has no size, and one large read would reserve all the memory that it asks for.
            chunks = iter(lambda: file.read(MEGABYTE), b"")
            data = (
                b"" if too_large else b"".join(itertools.islice(chunks, max_bytes // MEGABYTE + 1))
            )
    except OSError as error:
        raise FileError(f"Can't read {path}: {error.strerror}.") from None
    if too_large or len(data) > max_bytes:
        raise FileError(f"{path} is larger than the limit of {max_bytes // MEGABYTE} MB.")
    check_not_pointer(data, path)
    return data


def read_text(path: PathLike, max_bytes: int) -> str:
    """Return a file's text, with every line end as a newline.

    Raises:
        FileError: The file can't be read, is empty, or is larger than `max_bytes`.
    """
    text = decode(read_bytes(path, max_bytes))
    if not text or text.isspace():
        raise FileError(f"{path} is empty.")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip(_DOS_END_OF_FILE)


def check_not_pointer(start: bytes, path: PathLike) -> None:
    """Raise FileError if a file that begins with these bytes only stands in for one in Git LFS."""
    if start.startswith(b"version https://git-lfs"):
        raise FileError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")


def peek_text(path: PathLike) -> str:
    """Return the start of a regular file's text, or "" if there is no such file."""
    with contextlib.suppress(OSError):
        if Path(path).is_file():
            with open(path, "rb") as file:
                return decode(file.read(256))
    return ""


def read_json_object(path: PathLike, max_bytes: int) -> dict[str, Any]:
    """Return a JSON object with its keys in lower case. It may have comments and trailing commas.

    Raises:
        FileError: The file can't be read, is too large or too deep, or holds no such object.
    """
    text = re.sub(r"(?m)^[ \t]*#.*$", "", read_text(path, max_bytes))
    try:
        content = pyjson5.decode(text, maxdepth=MAX_JSON_DEPTH)
    except pyjson5.Json5NestingTooDeep:
        raise FileError(f"{path} nests deeper than the limit of {MAX_JSON_DEPTH}.") from None
    except pyjson5.Json5DecoderException as error:
        raise JsonSyntaxError(path, text, error) from None
    if not isinstance(content, dict):
        raise FileError(f"{path} must hold a JSON object in braces.")
    return _lower_keys(content, path)


class JsonSyntaxError(FileError):
    """Broken JSON. `partial` is what had been read, so that a caller can say where it broke."""

    def __init__(self, path: PathLike, text: str, error: pyjson5.Json5DecoderException) -> None:
        if isinstance(error, pyjson5.Json5EOF):
            problem = "is cut off"
        else:
            offset = re.search(r"near (\d+)", error.message or "")
            line = text.count("\n", 0, int(offset.group(1))) + 1 if offset else 1
            problem = f"isn't valid JSON near line {line}"
        super().__init__(f"{path} {problem}.")
        partial = error.result if isinstance(error.result, dict) else {}
        self.partial = {key.lower(): value for key, value in partial.items()}


def _lower_keys(content: dict[str, Any], path: PathLike) -> dict[str, Any]:
    lowered: dict[str, Any] = {}
    for key, value in content.items():
        if key.strip().lower() in lowered:
            raise FileError(f"{path} has the key {key!r} twice, in different letter case.")
        lowered[key.strip().lower()] = value
    return lowered
