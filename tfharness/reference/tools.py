"""Running uv with the user's index settings, and finding a Python for it."""

from __future__ import annotations

import ast
import asyncio
import glob
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tfharness.errors import HarnessError
from tfharness.system.output import say

#: For each setting of pip, the variable that tells uv the same.
_PIP_SETTINGS = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}
#: These would aim uv at the user's own environment, or bring that into the new one.
_FOREIGN = ("VIRTUAL_ENV", "PYTHONPATH", "PYTHONHOME", "UV_SYSTEM_PYTHON", "UV_EXCLUDE_NEWER")


class BuildError(HarnessError):
    """An environment can't be made."""


class UvError(BuildError):
    """uv failed. The message is its own."""


class Uv:
    """uv, keeping its downloads in `folder`."""

    def __init__(self, folder: Path) -> None:
        try:
            import uv
        except ImportError:
            raise BuildError(
                "Making an environment needs uv, and so Python 3.8 or later: pip install uv"
            ) from None
        self._program = uv.find_uv_bin()
        self._folder = folder
        self._environment = {
            "UV_CACHE_DIR": str(folder / "downloads"),
            **_pip_settings(),
            **{name: value for name, value in os.environ.items() if name not in _FOREIGN},
            "UV_PYTHON_DOWNLOADS": "never",
        }

    def __call__(self, *words: object, given: str = "") -> str:
        """Run it with `given` as its input, and return its output."""
        done = subprocess.run(
            [self._program, "--color", "never", *map(str, words)],
            input=given,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            cwd=self._folder,  # away from any uv.toml that came with the program
            env=self._environment,
        )
        if done.returncode:
            raise UvError(done.stderr.strip())
        return done.stdout

    def python(self, version: str) -> Path:
        """A Python of this version: the machine's own, or else conda-forge's."""
        prefix = self._folder / "pythons" / version
        fetched = prefix / ("python.exe" if os.name == "nt" else "bin/python")
        if (prefix / "complete").exists():
            return fetched
        pyenv = os.environ.get("PYENV_ROOT", os.path.expanduser("~/.pyenv"))
        for request in (version, *glob.glob(f"{glob.escape(pyenv)}/versions/{version}.*")):
            try:
                return Path(self("python", "find", "--system", "--no-project", request).strip())
            except UvError:
                continue
        say(f"Fetching Python {version} from conda-forge...")
        shutil.rmtree(prefix, ignore_errors=True)
        _fetch_python(version, prefix, self._folder / "conda")
        (prefix / "complete").touch()
        return fetched


def _fetch_python(version: str, prefix: Path, cache: Path) -> None:
    way_out = f"Install Python {version} so that `python{version}` is on the PATH."
    try:
        import rattler
    except ImportError:
        raise BuildError(
            f"Fetching a Python needs py-rattler, on Python 3.10 or later. {way_out}"
        ) from None

    async def fetch() -> None:
        alias = os.environ.get("CONDA_CHANNEL_ALIAS", "").rstrip("/")
        records = await rattler.solve(
            [f"{alias}/conda-forge" if alias else "conda-forge"],
            [f"python {version}.* *_cpython"],
            gateway=rattler.Gateway(cache_dir=cache / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)

    try:
        asyncio.run(fetch())
    except Exception as error:  # rattler's errors have no common class
        cause = str(error).strip().partition("\n")[0]
        raise BuildError(
            f"Can't get Python {version} from conda-forge: {cause}. {way_out}"
        ) from None


def _pip_settings() -> dict[str, str]:
    """What pip was told about indexes, in uv's terms. uv reads none of that by itself."""
    command = [sys.executable, "-m", "pip", "config", "list"]
    config = subprocess.run(command, capture_output=True, text=True).stdout
    lines = [line.partition("=") for line in config.splitlines()]
    listed = {key: ast.literal_eval(value) for key, _, value in lines}
    settings = {}
    for name, variable in _PIP_SETTINGS.items():
        value = os.environ.get(f"PIP_{name.upper().replace('-', '_')}")
        value = value or listed.get(f"install.{name}") or listed.get(f"global.{name}")
        if value:
            settings[variable] = ("," if name == "find-links" else " ").join(value.split())
    if "UV_EXTRA_INDEX_URL" in settings:
        settings["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # pip's own way with several indexes
    return settings
