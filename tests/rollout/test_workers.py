"""Worker processes among signals and forks."""

import os
import signal
import sys
from unittest import mock

import pytest

import tfharness as th
from tests import toys
from tests.support import python
from tfharness.rollout.workers.group import WorkerGroup
from tfharness.rollout.workers.pacing import Pacer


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


def test_a_worker_goes_on_while_another_is_busy(tmp_path):
    class Gate:
        def perform(self, order):
            import time

            if order == "open":
                (tmp_path / "open").touch()
            while order == "wait" and not (tmp_path / "open").exists():
                time.sleep(0.01)
            return order

        def close(self):
            pass

    def caller(*orders):
        results = []
        for order in orders:
            results.append((yield order))
        return results

    group = WorkerGroup([Gate] * 2, 2)
    results = group.call_repeatedly("perform", [caller("wait", 1), caller(2, 3, 4, "open")])
    group.close()
    assert results == [["wait", 1], [2, 3, 4, "open"]]


def test_the_last_worker_gets_the_core_of_one_that_keeps_pulling_ahead():
    workers = [mock.Mock(), mock.Mock()]
    pacer = Pacer(workers)

    def moves_after(*replies):
        for index in replies:
            pacer.note_reply(index)
        return [worker.take_core_of.call_count for worker in workers]

    assert moves_after(0, 1, 1, 0, 0) == [0, 0]
    assert moves_after(0) == [0, 1]
    workers[1].take_core_of.assert_called_with(workers[0])
    assert moves_after(1, 0, 1, 1, 1) == [0, 1]  # it is catching up
    assert moves_after(1) == [1, 1]


def test_workers_that_keep_their_own_pace_change_no_bit(tmp_path):
    class Masked(toys.Drift):
        action_space = toys.spaces.Tuple((toys.Drift.action_space, toys.spaces.Discrete(3)))

        def push(self, action):
            assert self.action_masks()[action[1]]
            return float(action[0][0]) + 0.1 * action[1]

        def action_masks(self):
            return [True, self.x > 0, self.x <= 0]

        def step(self, action):
            return (*super().step(action)[:4], {"x": self.x})

    config = th.PPOConfig(
        num_envs=7,
        rollout_steps=15,
        epochs=1,
        lstm_size=5,
        max_seq_len=4,
        use_prev_action=True,
        use_prev_reward=True,
    )
    for workers in (0, 3):
        with th.PPO(Masked, config, workers=workers) as agent:
            for wait in (False, False, True, False):
                agent._collector.workers_wait = wait
                agent.train()
            agent.save(tmp_path / f"{workers}.tfh")
    assert (tmp_path / "0.tfh").read_bytes() == (tmp_path / "3.tfh").read_bytes()
