"""What `import tensorflow` gives a program on TF 2: TF 1's names, with TF 1's behaviour."""

from __future__ import annotations

import importlib.machinery
import sys
import warnings
from types import ModuleType
from typing import Any

from tensorflow.python.framework import ops
from tensorflow.python.util import deprecation

from tfharness.tf1 import contrib, modules
from tfharness.tf1.keras import tf_keras_1
from tfharness.tf1.tensorflow import internals, messages

_VERSION = "1.15.5"
#: Packages that were installed to match the real TensorFlow, and check its version.
_ADD_ONS = (
    "keras",
    "tensorboard",
    "tensorflow",
    "tensorflow_datasets",
    "tensorflow_estimator",
    "tensorflow_hub",
    "tensorflow_probability",
    "tf_keras",
    "tf_slim",
    "tfharness",
)
#: Parts of the package that are the same for TF 1's names and for TF 2's.
_SHARED_PARTS = ("compat", "compiler", "core", "lite", "python", "tools")


def install(tf: Any) -> None:
    """Turn off TF 2's behaviour, and put TF 1's names in the place of the real module, `tf`."""
    # Nearly every line of a TF 1 program would get a notice that it is deprecated.
    deprecation._PRINT_DEPRECATION_WARNINGS = False
    warnings.filterwarnings("ignore", r"`(tf|layer|Model)\..*` .*will be removed", UserWarning)
    v1 = tf.compat.v1
    v1.disable_v2_behavior()
    modules.pickle_by_name(_TensorFlow1)
    sys.modules["tensorflow"] = _TensorFlow1(tf)
    sys.meta_path.insert(0, _SubmoduleFinder())
    internals.put_back(v1)
    messages.put_back(v1)
    contrib.put_back()
    # Programs that were written for both versions try `compat.v1` first.
    vars(v1)["contrib"] = sys.modules["tensorflow"].contrib
    modules.provide("tensorflow.compat.v1.contrib", "tensorflow.contrib")
    if hasattr(v1.layers, "Dense"):  # it has none with Keras 3 alone
        tf_keras_1.put_back(v1.keras)


class _TensorFlow1(ModuleType):
    """`compat.v1`, with the real module behind it for any other name."""

    def __init__(self, tf: ModuleType) -> None:
        super().__init__("tensorflow", tf.__doc__)
        self._real = tf
        self.__file__ = tf.__file__
        self.__path__ = tf.__path__
        self.__spec__ = tf.__spec__
        self.compat = tf.compat
        self.VERSION = _VERSION
        self.python = sys.modules["tensorflow.python"]
        self.pywrap_tensorflow = importlib.import_module("tensorflow.python.pywrap_tensorflow")

    @property
    def __version__(self) -> str:
        """TF 1's, so that a program which serves both versions takes its TF 1 branch."""
        return self._real.__version__ if _is_asked_by_add_on() else _VERSION

    @property
    def Tensor(self) -> type:
        """The very class of a graph's tensors, since programs ask `type(x) is tf.Tensor`."""
        if _is_asked_by_add_on() or ops.executing_eagerly_outside_functions():
            return self._real.Tensor
        return getattr(ops, "SymbolicTensor", self._real.Tensor)

    def __getattr__(self, name: str) -> Any:
        try:
            return getattr(self.compat.v1, name)
        except AttributeError:
            return getattr(self._real, name)

    def __dir__(self) -> list[str]:
        return sorted({*dir(self.compat.v1), "contrib", "estimator"})


def _is_asked_by_add_on() -> bool:
    asker = sys._getframe(2).f_globals.get("__name__", "")
    return asker.partition(".")[0] in _ADD_ONS


class _SubmoduleFinder:
    """Makes `import tensorflow.a.b` give the module that `tensorflow.a.b` names."""

    def find_spec(self, name: str, *args: object) -> importlib.machinery.ModuleSpec | None:
        package, *parts = name.split(".")
        if package != "tensorflow" or not parts or parts[0].startswith(("_", *_SHARED_PARTS)):
            return None
        module = getattr(sys.modules[name.rpartition(".")[0]], parts[-1], None)
        return modules.alias_spec(name, module) if isinstance(module, ModuleType) else None
