"""A worker in a fresh Python process.

`multiprocessing.Process` would import the user's main module again and leave a helper process
behind. So only its connections are used, and scripts need no `__main__` guard.
"""

from __future__ import annotations

import contextlib
import json
import multiprocessing.connection
import os
import subprocess
import sys
import threading
import time
from typing import Any, Sequence

import cloudpickle
import psutil

from tfharness.errors import WorkerError
from tfharness.rollout.workers.protocol import Host, Reply, Request, Worker
from tfharness.system import signals
from tfharness.system.quiet import STDERR

if sys.platform == "win32":
    from multiprocessing.connection import PipeConnection as Connection
else:
    from multiprocessing.connection import Connection

_CLOSING_SECONDS = 3
_GOODBYE = b""
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_PROGRAM = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]);"
    f"from {__name__} import serve; serve(int(sys.argv[2]), int(sys.argv[3]))"
)


class ProcessWorker(Worker):
    """Starts a process that holds what the pickled function makes."""

    def __init__(self, pickled_maker: bytes) -> None:
        self._connection, far_end = multiprocessing.Pipe()
        with far_end, signals.stops_blocked():  # until `serve` is ready for them
            self._process = _launch(far_end.fileno())
        # It is sent with the first request, so that all workers start up side by side.
        self._unsent_maker: bytes | None = pickled_maker
        self._busy = False

    def send(self, request: Request) -> None:
        """Start a request. If the process has died, `receive` says so."""
        self._busy = True
        with contextlib.suppress(OSError):
            if self._unsent_maker is not None:
                self._connection.send_bytes(self._unsent_maker)
                self._unsent_maker = None
            self._connection.send_bytes(cloudpickle.dumps(request))

    def receive(self) -> Reply:
        """Wait for the reply, and raise WorkerError if the process dies first."""
        try:
            data = self._connection.recv_bytes()
        except (EOFError, OSError):
            self._busy = False
            self.close()
            code = self._process.returncode
            how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            raise WorkerError(
                f"Worker process {self._process.pid} {how}. If memory ran out, use fewer "
                "environments. A run goes on from its last checkpoint with --resume."
            ) from None
        self._busy = False
        return cloudpickle.loads(data)

    def close(self) -> None:
        """Hang up. An idle process gets a moment to close its environments before it is killed."""
        if not self._busy:
            # Closing alone would go unnoticed while a forked child has the connection too.
            with contextlib.suppress(OSError):
                self._connection.send_bytes(_GOODBYE)
        self._connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(0 if self._busy else _CLOSING_SECONDS)
        self._process.kill()
        self._process.wait()

    @classmethod
    def first_ready(cls, workers: Sequence[ProcessWorker]) -> int:
        """Wait until one of these busy workers has replied or died, and return its position."""
        connections = [worker._connection for worker in workers]
        ready = multiprocessing.connection.wait(connections)
        return [connection in ready for connection in connections].index(True)

    def take_core_of(self, other: ProcessWorker) -> None:
        """Move to the core that `other` last ran on. The system may move it again at any time."""
        if sys.platform == "linux":
            with contextlib.suppress(OSError, psutil.Error):
                allowed = os.sched_getaffinity(self._process.pid)
                core = psutil.Process(other._process.pid).cpu_num()
                os.sched_setaffinity(self._process.pid, allowed & {core})
                os.sched_setaffinity(self._process.pid, allowed)


def _launch(handle: int) -> subprocess.Popen[bytes]:
    """Start a worker that inherits `handle`."""
    options: dict[str, Any]
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, True)
        options = {
            "startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]}),
            "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP,  # which Ctrl-C doesn't reach
        }
    else:
        options = {"pass_fds": [handle]}
    arguments = json.dumps([str(entry) for entry in sys.path]), str(handle), str(os.getpid())
    return subprocess.Popen(
        [sys.executable, "-c", _PROGRAM, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=STDERR,  # what an environment prints must stay out of a command's result
        env={**_ONE_THREAD, **os.environ},
        **options,
    )


def serve(handle: int, parent: int) -> None:
    """Answer requests on the inherited connection until the parent hangs up or dies."""
    connection = Connection(handle)
    # If an environment's own child kept the connection open, our death would go unnoticed.
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, False)
    else:
        os.set_inheritable(handle, False)
        os.register_at_fork(after_in_child=connection.close)
        # Leave Ctrl-C to the parent. A whole new session would also escape the parent's `nice`.
        os.setpgrp()
    threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()
    # A scheduler signals every process of a job, and the parent needs us until it has saved.
    with signals.Deferral(*signals.STOP_SIGNALS), connection:
        signals.unblock_stops()
        with contextlib.suppress(EOFError, ConnectionError):
            _answer_requests(connection)


def _answer_requests(connection: Connection) -> None:
    messages = iter(connection.recv_bytes, _GOODBYE)
    with contextlib.closing(Host(next(messages, _GOODBYE))) as host:
        for message in messages:
            connection.send_bytes(host.answer_pickled(message))


def _exit_after(parent: int) -> None:
    """End this process once `parent` has ended, even in the middle of a request."""
    if sys.platform == "win32":  # where a process keeps its parent's id for ever
        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
    else:
        while os.getppid() == parent:
            time.sleep(0.5)
    os._exit(0)
