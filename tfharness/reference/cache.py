"""Building environments, and keeping them.

An environment counts only once its description is written, which comes last. A plan's file points
to its environment, and plans that come to the same versions share one.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Iterator, Mapping, NamedTuple, Sequence

import filelock
import platformdirs

from tfharness.errors import FileError
from tfharness.reference.plan import Plan, name_of
from tfharness.reference.resolution import BUILD_TOOLS, Resolver
from tfharness.reference.tools import BuildError, Uv, UvError
from tfharness.system.files import write_text
from tfharness.system.output import say

_DESCRIPTION = "environment.json"
_LIST_MODULES = """
import os, pkgutil, sys, sysconfig
print(*sys.builtin_module_names, *os.listdir(sysconfig.get_path("purelib")))
print(*(module.name for module in pkgutil.iter_modules()))
"""


class Environment(NamedTuple):
    """A Python with an old TensorFlow.

    Attributes:
        path: its folder.
        python_version: such as "3.7".
        requirements: every package in it, with its exact version.
        modules: every name that can be imported at the top level.
    """

    path: Path
    python_version: str
    requirements: list[str]
    modules: list[str]

    @property
    def python(self) -> Path:
        """Its interpreter."""
        return _python_in(self.path)

    def version_of(self, package: str) -> str | None:
        """The version of a package, if it is installed."""
        pins = (pin for pin in self.requirements if name_of(pin) == package)
        return next((pin.partition("==")[2] for pin in pins), None)

    def activate(self, variables: Mapping[str, str]) -> dict[str, str]:
        """The variables with which `python`, in a child process, means this one."""
        path = os.pathsep.join([str(self.python.parent), variables.get("PATH", os.defpath)])
        active = {**variables, "PATH": path, "VIRTUAL_ENV": str(self.path)}
        # Importing TF 2 sets the last two, and they would change an older TensorFlow.
        for name in ("PYTHONHOME", "TF2_BEHAVIOR", "TF_USE_LEGACY_KERAS"):
            active.pop(name, None)
        return active


def folder() -> Path:
    """Where everything is kept. It is a folder of its own, since clearing it removes it whole."""
    base = os.environ.get("TFHARNESS_CACHE") or platformdirs.user_cache_dir("tfharness", False)
    return Path(base).expanduser().absolute() / "reference-stacks"


def environments() -> list[Environment]:
    """Those that are complete."""
    found = map(_load, sorted(folder().glob("environments/*")))
    return [environment for environment in found if environment]


def environment_for(plan: Plan) -> Environment:
    """Find the plan's environment, or build it and say what was chosen.

    Raises:
        BuildError: it can't be built.
        FileError: the cache can't be written.
    """
    pointer = folder() / "plans" / _digest(plan.era.version, plan.day, plan.wanted, plan.demanded)
    environment = _follow(pointer)
    if environment is None:
        with _locked():
            environment = _follow(pointer) or _build(plan)
            write_text(pointer, environment.path.name)
    return environment


def clear() -> None:
    """Remove every environment and download."""
    if folder().exists():
        with _locked():
            # First those that say an environment is complete, in case this is interrupted.
            for pattern in (f"environments/*/{_DESCRIPTION}", "pythons/*/complete"):
                for marker in folder().glob(pattern):
                    marker.unlink()
            for part in folder().iterdir():
                if part.is_dir():
                    shutil.rmtree(part)


def size_of(path: Path) -> int:
    """The bytes under a folder, counting linked files once."""
    found = (os.lstat(os.path.join(top, name)) for top, _, names in os.walk(path) for name in names)
    return sum({status.st_ino: status.st_size for status in found}.values())


@contextlib.contextmanager
def _locked() -> Iterator[None]:
    try:
        folder().mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(str(folder() / "lock"))
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            say("Waiting for another tfharness, which is using the cache...")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
    except OSError as error:
        raise FileError(
            f"Can't use {folder()}: {error.strerror}. TFHARNESS_CACHE names another place."
        ) from None


def _build(plan: Plan) -> Environment:
    uv = Uv(folder())
    say(f"Choosing packages for TensorFlow {plan.era.version} as of {plan.day}...")
    for note in plan.notes:
        say(f"  {note}")
    python = uv.python(plan.era.python)
    resolver = Resolver(plan, uv, python)
    pins = resolver.resolve()
    named = {"tensorflow", "numpy", *map(name_of, (*plan.wanted, *plan.demanded))}
    chosen = [pin.replace("==", " ") for pin in pins if name_of(pin) in named]
    for note in (*resolver.notes, f"Python {plan.era.python}, {', '.join(chosen)}."):
        say(f"  {note}")

    home, prefix = folder() / "environments", f"tf{plan.era.version}-{_digest(pins)}-"
    home.mkdir(exist_ok=True)
    for path in home.iterdir():
        environment = _load(path)
        if environment is None:
            shutil.rmtree(path, ignore_errors=True)
        elif path.name.startswith(prefix):
            return environment

    say(f"Installing {len(pins)} packages in {home}...")
    # A new name each time, since the uv of a build that was killed may still be writing.
    path = Path(tempfile.mkdtemp(prefix=prefix, dir=home))
    uv("venv", "--no-project", "--python", python, path)
    installed = _install(uv, path, pins, plan)
    listing = subprocess.check_output([_python_in(path), "-I", "-c", _LIST_MODULES], text=True)
    modules = sorted({name for name in listing.split() if name.isidentifier()})
    description = {"python_version": plan.era.python, "requirements": installed, "modules": modules}
    write_text(path / _DESCRIPTION, json.dumps(description))
    return Environment(path, plan.era.python, installed, modules)


def _install(uv: Uv, path: Path, pins: Sequence[str], plan: Plan) -> list[str]:
    """Install the pins, leaving out any that doesn't compile and wasn't demanded."""
    build_tools = path / "build-tools.txt"
    build_tools.write_text("\n".join(BUILD_TOOLS))
    install = ("pip", "install", "--python", _python_in(path), "--no-deps", "-r", "-")
    remaining = list(pins)
    while True:
        try:
            uv(*install, "--build-constraints", build_tools, given="\n".join(remaining))
            return remaining
        except UvError as error:
            text = str(error)
            failed = next((pin for pin in remaining if f"build `{pin}`" in text), None)
            if failed is None or name_of(failed) in map(name_of, plan.demanded):
                lines = [line for line in text.splitlines() if not line.startswith("warning:")]
                raise BuildError("The packages don't install:\n" + "\n".join(lines[-20:])) from None
            say(f"  Left out {failed}, which doesn't compile here. `--with {failed}` shows why.")
            remaining.remove(failed)


def _follow(pointer: Path) -> Environment | None:
    with contextlib.suppress(OSError, ValueError):
        return _load(folder() / "environments" / pointer.read_text())
    return None


def _load(path: Path) -> Environment | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        if _python_in(path).exists():  # the Python that it links to may have gone
            return Environment(path, **json.loads((path / _DESCRIPTION).read_text()))
    return None


def _python_in(path: Path) -> Path:
    return path / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:12]
