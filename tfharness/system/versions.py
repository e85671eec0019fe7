"""The installed versions of the packages that decide results, found without importing them."""

from __future__ import annotations

import contextlib
import platform
import sys

if sys.version_info >= (3, 8):
    from importlib import metadata
else:
    import importlib_metadata as metadata

_PACKAGES = (
    "tensorflow tensorflow-cpu tensorflow-gpu tf-keras numpy protobuf mujoco pybullet gym "
    "gymnasium pygame"
)


def installed_versions() -> dict[str, str]:
    """The versions of Python, and of those of our dependencies that are installed, by name."""
    versions = {"python": platform.python_version()}
    for package in _PACKAGES.split():
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
