"""Python imports this before the program, in each process under `tfharness run`."""

import importlib.machinery
import importlib.util
import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _import_from(folders: "list[str]", name: str) -> None:
    spec = importlib.machinery.PathFinder.find_spec(name, folders)
    if spec is not None and spec.loader is not None:
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _FOLDER]
# The program may start some other Python, which has no TensorFlow and needs nothing of ours.
if all(map(importlib.util.find_spec, ("tensorflow", "lazy_loader", "wrapt"))):
    _import_from([os.path.normpath(os.path.join(_FOLDER, "..", "..", ".."))], "tfharness")
    from tfharness.tf1.installation import install

    install()
_import_from(sys.path, "sitecustomize")  # the one that this module hides, if there is one
