"""Worker processes among signals and forks."""

import os
import signal
import sys

import pytest

import tfharness as th
from tests.support import python
from tfharness.rollout.workers.group import WorkerGroup


def make_group(size):
    class Thing:  # local, so that a worker needn't import this module
        def pid(self):
            return os.getpid()

        def close(self):
            pass

    return WorkerGroup([Thing] * size, size)


def test_workers_outlast_a_signal_to_the_whole_job_even_while_they_start():
    group = make_group(1)
    pid = group._workers[0]._process.pid
    for number in (signal.SIGTERM, signal.SIGTERM, signal.SIGINT):
        os.kill(pid, number)
        assert group.call("pid") == [pid]
    group.close()
    with pytest.raises(th.WorkerError, match="closed"):
        group.call("pid")


FORKING = """
import os, sys, tfharness as th
from tests import toys

pool = th.WorkerPool(toys.Drift, toys.Centre, workers=1)
pool.collect(steps=8)
if not os.fork():
    try:
        pool.collect(steps=8)
    except th.WorkerError as error:
        print(error)
    pool.close()
    sys.exit()
print(os.wait()[1], len(pool.collect(steps=8)))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
def test_a_forked_child_neither_uses_nor_ends_its_parents_workers():
    result = python("-W", "ignore", "-c", FORKING)
    assert (result.status, result.err) == (0, "")
    assert result.out.startswith("A forked child can't use") and result.out.endswith("\n0 8\n")
