"""Python imports this before the program, in each process under `tfharness run`."""

import importlib.machinery
import importlib.util
import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _import_from(folders: "list[str]", name: str, run: bool = True) -> None:
    spec = importlib.machinery.PathFinder.find_spec(name, folders)
    if spec is not None and spec.loader is not None:
        sys.modules[name] = importlib.util.module_from_spec(spec)
        if run:
            spec.loader.exec_module(sys.modules[name])


def _install() -> None:
    # Only the package's own `__init__` needs lazy-loader, which an old environment lacks.
    complete = importlib.util.find_spec("lazy_loader") is not None
    _import_from([os.path.normpath(os.path.join(_FOLDER, "..", "..", ".."))], "tfharness", complete)
    from tfharness.tf1.installation import install
    from tfharness.tf1.probe.settings import Settings

    install(Settings.current())


sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _FOLDER]
# The program may start some other Python, which has no TensorFlow and needs nothing of ours.
if sys.version_info >= (3, 7) and importlib.util.find_spec("tensorflow"):
    _install()
_import_from(sys.path, "sitecustomize")  # the one that this module hides, if there is one
