"""Opening a session whose results don't depend on what the process did before."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import threading
from pathlib import Path
from typing import Iterator

from tfharness.errors import warn
from tfharness.graph import compat
from tfharness.graph.compat import Graph, Session, tf, v1

# TensorFlow's first session or eager op sizes one pool of threads, which all later sessions share
# whatever they ask for. This flag of its C++ library turns the sharing off. So does the variable,
# but only if it is set before that first use.
_SHARING_FLAG = "_ZN10tensorflow11LocalDevice22use_global_threadpool_E"
_NO_SHARING_VARIABLE = "TF_OVERRIDE_GLOBAL_THREADPOOL"
_lock = threading.Lock()


def open_session(graph: Graph, threads: int) -> Session:
    """Open a session that runs each op in the caller's thread, helped by `threads` threads."""
    config = session_config(threads)
    with _lock, _own_thread_pool():
        return v1.Session(graph=graph, config=config)


def session_config(threads: int) -> compat.Message:
    """The `ConfigProto` of a scope's session."""
    config = v1.ConfigProto(
        intra_op_parallelism_threads=threads,
        inter_op_parallelism_threads=-1,  # run in the caller's thread, with no hand-over
        allow_soft_placement=True,
    )
    # What `tf.config` was told about GPUs: which are visible, and how much memory to take.
    chosen = compat.eager_context().config
    config.device_count["GPU"] = chosen.device_count["GPU"]
    config.gpu_options.CopyFrom(chosen.gpu_options)
    devices = config.gpu_options.experimental.virtual_devices
    config.gpu_options.allow_growth = not any(device.memory_limit_mb for device in devices)
    # Fusing ops for oneDNN costs a small network three times what it saves.
    rewrites = config.graph_options.rewrite_options
    rewrites.remapping = rewrites.OFF
    return config


@contextlib.contextmanager
def _own_thread_pool() -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        flags = _sharing_flags()
        for flag in flags:
            undo.callback(setattr, flag, "value", flag.value)
            flag.value = False
        if not flags and _NO_SHARING_VARIABLE not in os.environ:
            _warn_if_too_late()
            undo.callback(os.environ.pop, _NO_SHARING_VARIABLE)
            os.environ[_NO_SHARING_VARIABLE] = "1"
        yield


@functools.lru_cache(maxsize=None)
def _sharing_flags() -> list[ctypes.c_bool]:
    """Every copy of the flag, since several libraries can have one. Windows exports none."""
    folder = Path(tf.sysconfig.get_lib())
    flags = []
    for pattern in ("libtensorflow_*", "python/_pywrap_tensorflow_internal.*"):
        for library in folder.glob(pattern):
            with contextlib.suppress(OSError, ValueError, AttributeError):
                loaded = ctypes.CDLL(str(library), os.RTLD_NOLOAD)
                flags.append(ctypes.c_bool.in_dll(loaded, _SHARING_FLAG))
    return flags


@functools.lru_cache(maxsize=None)  # only the first scope can tell, and one warning is enough
def _warn_if_too_late() -> None:
    if compat.has_run_anything():
        warn(
            "TensorFlow ran before the first scope, so scopes share its threads and results may "
            f"differ in their last bits. Set {_NO_SHARING_VARIABLE}=1 before Python starts."
        )
