"""What `import tensorflow` gives a program on TF 2: TF 1's names, with TF 1's behaviour."""

from __future__ import annotations

import copyreg
import importlib.machinery
import sys
import warnings
from types import ModuleType
from typing import Any

from tensorflow.python.util import deprecation

from tfharness.tf1 import contrib, internal_names, keras_names

_VERSION = "1.15.5"
#: Packages that were installed to match the real TensorFlow, and check its version.
_ADD_ONS = ("tensorflow", "tensorboard", "tf_keras", "tf_slim", "keras", "tfharness")
#: Parts of the package that are the same for TF 1's names and for TF 2's.
_SHARED_PARTS = ("compat", "compiler", "core", "lite", "python", "tools")


def install(tf: ModuleType) -> None:
    """Turn off TF 2's behaviour, and put TF 1's names in the place of the real module, `tf`."""
    # Nearly every line of a TF 1 program would get a notice that it is deprecated.
    deprecation._PRINT_DEPRECATION_WARNINGS = False
    warnings.filterwarnings("ignore", r"`(tf|layer|Model)\..*` .*will be removed", UserWarning)
    tf.compat.v1.disable_v2_behavior()
    internal_names.put_back(tf.compat.v1)
    if hasattr(tf.compat.v1.layers, "Dense"):  # it has none with Keras 3 alone
        keras_names.put_back(tf.compat.v1)
    for kind in (_TensorFlow1, contrib.Part):
        # cloudpickle meets these in the globals of a function that is saved or sent to a worker.
        copyreg.pickle(kind, lambda module: (importlib.import_module, (module.__name__,)))
    sys.modules["tensorflow"] = _TensorFlow1(tf)
    sys.meta_path.insert(0, _SubmoduleFinder())


class _TensorFlow1(ModuleType):
    """`compat.v1` and `contrib`, with the real module behind them for any other name."""

    def __init__(self, tf: ModuleType) -> None:
        super().__init__("tensorflow", tf.__doc__)
        self._real = tf
        self.__file__ = tf.__file__
        self.__path__ = tf.__path__
        self.__spec__ = tf.__spec__
        self.compat = tf.compat
        self.contrib = contrib.package()
        self.VERSION = _VERSION

    @property
    def __version__(self) -> str:
        """TF 1's, so that a program which serves both versions takes its TF 1 branch."""
        asker = sys._getframe(1).f_globals.get("__name__", "")
        return self._real.__version__ if asker.startswith(_ADD_ONS) else _VERSION

    def __getattr__(self, name: str) -> Any:
        try:
            return getattr(self.compat.v1, name)
        except AttributeError:
            return getattr(self._real, name)

    def __dir__(self) -> list[str]:
        return sorted({*dir(self.compat.v1), "contrib"})


class _SubmoduleFinder:
    """Makes `import tensorflow.a.b` give the module that `tensorflow.a.b` names."""

    def find_spec(self, name: str, *args: object) -> importlib.machinery.ModuleSpec | None:
        package, *parts = name.split(".")
        if package != "tensorflow" or not parts or parts[0].startswith(("_", *_SHARED_PARTS)):
            return None
        try:
            module = getattr(sys.modules[name.rpartition(".")[0]], parts[-1])
        except contrib.MissingPartError as error:
            raise ImportError(str(error)) from None
        except AttributeError:
            return None
        if not isinstance(module, ModuleType):
            return None
        return importlib.machinery.ModuleSpec(name, self, loader_state=module)  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, empty: Any) -> None:
        sys.modules[empty.__name__] = empty.__spec__.loader_state
