"""One line after the traceback of a program that has met a library too new for it."""

from __future__ import annotations

import re
import sys
from types import TracebackType
from typing import NamedTuple

from tfharness.system.output import say
from tfharness.tf1.modules import ON_THE_REFERENCE

_EXTRA = "pip install '.[old-programs]' in tfharness's folder"
_FOR_OLD_GYM = "This program was written for an older gym: pip install gym==0.23.1"
_IN_THE_EXTRA = (
    "gym|pygame|scipy|pandas|sklearn|networkx|cv2|gin|Box2D|tensorflow_probability|seaborn"
)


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
        (0, 24),
        r"no attribute 'seed'|too many values to unpack \(expected 4|(from|module|named) 'gym|"
        r"not enough values to unpack \(expected 5|unexpected keyword argument '(mode|seed)'|"
        r"DeprecatedEnv|VersionNotFound|"
        # The pair that `reset` now returns, taken for an observation.
        r"'tuple' object|tuple indices|with a sequence",
        _FOR_OLD_GYM,
    ),
    _Clash(
        "gym",
        (0, 20),
        r"DeprecatedEnv|VersionNotFound|NameNotFound|(from|module|named) 'gym[.']",
        f"This part of an older gym isn't put back. Instead, {ON_THE_REFERENCE}.",
    ),
    _Clash(
        "numpy",
        (1, 24),
        r"inhomogeneous shape",
        "NumPy no longer makes an array from rows of unequal length here. Make one with "
        f"dtype=object first, or {ON_THE_REFERENCE}.",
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
        r"Unable to avoid copy|in (the )?NumPy [12]\.|Python integer .* out of bounds|numpy\.core|"
        r"(module|named|from) 'numpy|no attribute '(ptp|itemset)'|numpy\.dtype size changed|"
        r"RuntimeWarning: overflow encountered in scalar",
        f"This program needs NumPy 1. Instead, {ON_THE_REFERENCE}.",
    ),
    _Clash(
        "numpy",
        (),
        r"ndarray was 0 bytes but TF_Tensor was",
        'This TensorFlow needs NumPy 2: pip install "numpy>=2,<2.3"',
    ),
    _Clash(
        "sys",
        (),
        r"bad marshal data|unknown opcode|code expected at (least|most) \d+ arguments|"
        r"code\(\) (argument|takes)|'bytes' object cannot be interpreted as an integer",
        "The file holds a function that another Python saved as bytecode. Instead, "
        f"{ON_THE_REFERENCE}, or convert a model with `tfharness import`.",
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
        r"(module|named|from) 'tensorflow[._](python|core|estimator|examples|models)",
        f"TF 2 lacks this inner part of TF 1. Instead, {ON_THE_REFERENCE}.",
    ),
    _Clash("sys", (), r"No module named 'mpi4py'", "Several ranks need MPI: pip install mpi4py"),
    _Clash("sys", (), r"No module named 'gym'", "This program needs gym: pip install gym==0.23.1"),
    _Clash("sys", (), rf"No module named '({_IN_THE_EXTRA})'", f"To get that, run {_EXTRA}."),
    _Clash(
        "sys",
        (),
        r"(module|named|from) '(scipy|sklearn|pandas|matplotlib|networkx)[.']|"
        r"'(DataFrame|Series)' object has no attribute",
        f"That library has changed since the program was written. Instead, {ON_THE_REFERENCE}.",
    ),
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
    if "--tf" in text:  # it is ours, and holds its cure
        return None
    for clash in _CLASHES:
        if clash.library in sys.modules and re.search(clash.pattern, text):
            version = getattr(sys.modules[clash.library], "__version__", "")
            if tuple(map(int, re.findall(r"\d+", version))) >= clash.since:
                return clash.cure
    return None
