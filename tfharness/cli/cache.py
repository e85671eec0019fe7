"""`tfharness cache`."""

from __future__ import annotations

import argparse

from tfharness.cli.command import Commands, Result, add_command


def cache(args: argparse.Namespace) -> Result:
    """List the environments that `run --tf` has made, or remove them."""
    from tfharness.reference import cache as store
    from tfharness.system.tables import format_table

    if args.clear:
        store.clear()
    environments, size = store.environments(), store.size_of(store.folder())
    listed = [
        {"path": str(one.path), "python": one.python_version, "requirements": one.requirements}
        for one in environments
    ]
    shown = ("tensorflow", "numpy", "gym", "keras")
    rows = [
        [one.path.name, one.python_version, *(one.version_of(name) or "" for name in shown)]
        for one in environments
    ]
    text = f"{store.folder()} holds no environment."
    if rows:
        table = format_table(("environment", "python", *shown), rows)
        text = f"{table}\nThey take {size / 2**30:.1f} GB in {store.folder()}."
    return Result({"path": str(store.folder()), "bytes": size, "environments": listed}, text)


def add_to(commands: Commands) -> None:
    """Add the command and its arguments."""
    add = add_command(commands, "cache", cache).add_argument
    add("--clear", action="store_true", help="remove every environment and download")
