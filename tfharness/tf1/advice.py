"""One line after the traceback of a program that has met a library too new for it."""

from __future__ import annotations

import re
import sys
from types import TracebackType
from typing import NamedTuple

from tfharness.system.output import say

_OLD_GYM = "pip install gym==0.23.1"
_FOR_OLD_GYM = f"This program was written for an older gym: {_OLD_GYM}"
_OLD_STACK = "run it on Python 3.7 with tensorflow==1.15.5"


class _Clash(NamedTuple):
    """An error that matches `pattern` has this `cure`, if the program has imported `library`."""

    library: str
    since: tuple[int, ...]
    pattern: str
    cure: str


_CLASHES = [
    _Clash("gym", (0, 24), r"no attribute 'env_specs'", _FOR_OLD_GYM),
    _Clash(
        "gym",
        (0, 26),
        r"no attribute 'seed'|too many values to unpack \(expected 4|(from|module) 'gym|"
        r"not enough values to unpack \(expected 5|unexpected keyword argument '(mode|seed)'|"
        # The pair that `reset` now returns, taken for an observation.
        r"'tuple' object|tuple indices|detected shape was \((1, )?2,?\) \+ inhomogeneous",
        _FOR_OLD_GYM,
    ),
    _Clash(
        "gym",
        (0, 20),
        r"DeprecatedEnv|(VersionNotFound|cannot import name 'Monitor')",
        "This program was written for an older gym. Use the environment's newer version, or: "
        "pip install gym==0.17.3",
    ),
    _Clash(
        "numpy",
        (1, 24),
        r"inhomogeneous shape",
        "NumPy no longer makes an array from rows of unequal length. Add dtype=object to that "
        f"call, or {_OLD_STACK}.",
    ),
    _Clash(
        "numpy",
        (2, 3),
        r"setting an array element with a sequence|only 0-dimensional arrays can be converted|"
        r"no attribute 'tostring'|binary mode of fromstring|argument 'newshape'",
        'This program was written for an older NumPy: pip install "numpy>=2,<2.3"',
    ),
    _Clash(
        "numpy",
        (2,),
        r"Unable to avoid copy|NumPy [12]\.|Python integer .* out of bounds|numpy\.core|"
        r"(module|named|from) 'numpy|no attribute '(ptp|itemset)'|numpy\.dtype size changed",
        "This program needs NumPy 1, and so a TensorFlow that works with it: "
        'pip install "numpy<2" "tensorflow==2.16.*" "tf-keras==2.16.*"',
    ),
    _Clash(
        "numpy",
        (),
        r"ndarray was 0 bytes but TF_Tensor was",
        'This TensorFlow needs NumPy 2: pip install "numpy>=2,<2.3"',
    ),
    _Clash(
        "tensorflow",
        (),
        r"'tensorflow\.python\.keras",
        "TF 2 has only a part of tensorflow.python.keras. Import from tensorflow.keras instead.",
    ),
    _Clash(
        "tensorflow",
        (),
        r"not available with Keras 3",
        "tf.layers and rnn_cell need tf-keras: pip install tf-keras",
    ),
    _Clash(
        "tensorflow",
        (),
        r"no attribute 'estimator'|named 'tensorflow[._](estimator|examples)",
        f"This TensorFlow has no estimators or bundled examples: {_OLD_STACK}.",
    ),
    _Clash("sys", (), r"No module named 'gym'", f"This program needs gym: {_OLD_GYM}"),
    _Clash("sys", (), r"No module named 'mpi4py'", "Several ranks need MPI: pip install mpi4py"),
]


def install() -> None:
    """Follow the traceback of an uncaught exception with its cure, if there is a known one."""
    print_traceback = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        print_traceback(kind, error, trace)
        cure = cure_for(error)
        if cure is not None:
            say(f"tfharness: {cure}")

    sys.excepthook = hook


def cure_for(error: BaseException) -> str | None:
    """What to do about `error`, if it is a known clash with the version of a library."""
    text = f"{type(error).__name__}: {error}"
    for clash in _CLASHES:
        if clash.library in sys.modules and re.search(clash.pattern, text):
            version = getattr(sys.modules[clash.library], "__version__", "")
            if tuple(map(int, re.findall(r"\d+", version))) >= clash.since:
                return clash.cure
    return None
