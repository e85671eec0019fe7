"""Keeping an op's traceback safe to read.

On Python 3.11, TensorFlow points to the code that made an op without holding on to it. Python frees
the code of a module or a notebook's cell once that has run, and reading the traceback, as an error
or a recording does, then crashes the process.
"""

from __future__ import annotations

import sys
from types import CodeType, FrameType
from typing import Any, Callable

from tfharness.tf1.probe.hooks import wrap

_held: dict[int, CodeType] = {}


def hold_code(tf: object) -> None:
    """Hold the code of every frame in which an op is made."""
    if sys.version_info < (3, 11):
        return
    from tensorflow.python.util import tf_stack

    @wrap(tf_stack, "extract_stack")
    def _extract(extract: Callable[..., Any], stacklevel: int = 1) -> Any:
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            _held[id(frame.f_code)] = frame.f_code
            frame = frame.f_back
        return extract(stacklevel + 2)  # without the frames of this wrapper
