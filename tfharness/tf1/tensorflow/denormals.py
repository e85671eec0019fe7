"""Having this thread round tiny floats to zero, as TensorFlow's own threads do.

Without that, a graph that runs in the caller's thread gives other bits, and slows down a lot once
an optimizer's averages decay below 1e-38.
"""

from __future__ import annotations

import ctypes
import functools
import platform
import sys
from typing import Callable

#: Where Linux's `fenv_t` holds the control register, in 32-bit words, and the bits that flush.
_CONTROLS = {"x86_64": (7, 0x8040), "aarch64": (0, 1 << 24)}


def _switches() -> tuple[Callable[[], object], Callable[[], object], bool]:
    if sys.platform != "linux" or platform.machine() not in _CONTROLS:
        return int, int, False
    library = ctypes.PyDLL(None)  # which holds on to the interpreter's lock, and so is quick
    if not hasattr(library, "fesetenv"):
        return int, int, False
    word, bits = _CONTROLS[platform.machine()]
    keeping, flushing = (ctypes.c_uint32 * 16)(), (ctypes.c_uint32 * 16)()
    library.fegetenv(keeping)
    library.fegetenv(flushing)
    flushing[word] |= bits
    set_mode = library.fesetenv
    return functools.partial(set_mode, flushing), functools.partial(set_mode, keeping), True


flush, keep, CAN_FLUSH = _switches()
