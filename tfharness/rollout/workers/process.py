"""A worker in a fresh Python process, spoken to over its standard input and output.

Unlike `multiprocessing`, this never imports the user's main module again, so scripts need no
`__main__` guard, and it leaves no helper process behind.
"""

from __future__ import annotations

import contextlib
import json
import os
import struct
import subprocess
import sys
import threading
import time
from typing import IO, Any

import cloudpickle

from tfharness.errors import WorkerError
from tfharness.rollout.workers.group import Host, Reply, Request, Worker

_LENGTH = struct.Struct("<Q")
_GRACE_SECONDS = 3
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]);"
    f"from {__name__} import serve; serve(int(sys.argv[2]))"
)


class ProcessWorker(Worker):
    def __init__(self, pickled_maker: bytes) -> None:
        self._process: Any = subprocess.Popen(
            [sys.executable, "-c", _START, json.dumps(list(map(str, sys.path))), str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**_ONE_THREAD, **os.environ},
            start_new_session=True,  # Ctrl-C is the parent's to handle: it saves first
        )
        self._unsent = [pickled_maker]  # sent with the first request, so workers start together
        self._busy = False

    def send(self, request: Request) -> None:
        self._busy = True
        with contextlib.suppress(OSError):  # `receive` reports a dead worker
            while self._unsent:
                _write(self._process.stdin, self._unsent.pop())
            _write(self._process.stdin, request)

    def receive(self) -> Reply:
        try:
            reply = _read(self._process.stdout)
        except EOFError:
            self._busy = False
            self.close()
            code = self._process.returncode
            how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            raise WorkerError(
                f"Worker process {self._process.pid} {how}. If memory ran out, use fewer "
                "environments. A run goes on from its last checkpoint with --resume."
            ) from None
        self._busy = False
        return reply

    def close(self) -> None:
        for pipe in (self._process.stdin, self._process.stdout):
            with contextlib.suppress(OSError):
                pipe.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(0 if self._busy else _GRACE_SECONDS)
        self._process.kill()
        self._process.wait()


def serve(parent: int) -> None:
    """The worker's whole life: answer requests until the parent hangs up or dies."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(2, 1)  # what an environment prints must stay out of the replies
    if os.name == "posix":
        # If an environment's own child kept the pipe open, our death would go unnoticed.
        descriptor = replies.fileno()
        os.register_at_fork(after_in_child=lambda: os.dup2(null, descriptor))
        threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    with contextlib.suppress(EOFError, BrokenPipeError), requests, replies:
        host = Host(_read(requests))
        with contextlib.closing(host):
            while True:
                _write(replies, host.answer(_read(requests)))


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)


def _write(pipe: IO[bytes], message: Any) -> None:
    data = cloudpickle.dumps(message)
    pipe.write(_LENGTH.pack(len(data)) + data)
    pipe.flush()


def _read(pipe: IO[bytes]) -> Any:
    return cloudpickle.loads(
        _read_exactly(pipe, *_LENGTH.unpack(_read_exactly(pipe, _LENGTH.size)))
    )


def _read_exactly(pipe: IO[bytes], size: int) -> bytes:
    data = pipe.read(size)
    if len(data) < size:
        raise EOFError
    return data
