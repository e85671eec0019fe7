import textwrap
import threading

import numpy as np
import psutil
import pytest

import tfharness as th
from tests import toys
from tests.support import assert_identical, has_ended, python, start_python, wait_until


def gather(env, workers):
    with th.WorkerPool(env, toys.Centre, workers=workers, seed=1, num_envs=3) as pool:
        return [
            pool.collect(episodes=5),
            pool.collect(steps=20),
            pool.collect(steps=20),
        ], pool.evaluate(4)


def test_results_do_not_depend_on_workers_or_on_the_step_api():
    batches, evaluation = gather(toys.Drift, 0)
    for env, workers in ((toys.Drift, 2), (lambda: toys.Drift(), 3), (toys.OldDrift, 0)):
        others, other_evaluation = gather(env, workers)
        for ours, theirs in zip(batches, others):
            assert_identical(ours.arrays(), theirs.arrays())
        assert evaluation.returns.tolist() == other_evaluation.returns.tolist()


def test_episodes_are_whole_and_fragments_go_on():
    (episodes, first, second), _ = gather(toys.Drift, 0)
    assert episodes.extras["episode"][episodes.terminated | episodes.truncated].tolist() == [
        0,
        1,
        2,
        3,
        4,
    ]
    assert (episodes.extras["count"] == np.round(episodes.obs[:, 1] * 12)).all()
    assert len(first) == len(second) == 20
    assert first.next_obs[6].tolist() == second.obs[0].tolist()


def test_a_rule_gets_its_keys_and_dtypes():
    class Rule(th.Policy):
        def act(self, obs, state=None, *, rng=None):
            assert self.observation_space.contains(obs)
            assert (obs["cash"].dtype, obs["fixed"].dtype) == (np.float32, np.int16)
            return th.Step({"flags": [0, 1], "fixed": [0], "move": ([0.0], 1)})

    with th.WorkerPool(toys.Nested, Rule) as pool:
        assert pool.collect(steps=9).action["flags"].tolist() == [[0, 1]] * 9


@pytest.mark.parametrize("workers", [0, 2])
def test_a_wrong_shape_is_named_and_values_out_of_bounds_warn_once(workers):
    class Constant(th.Policy):
        def __init__(self, action):
            self.action = action

        def act(self, obs, state=None, *, rng=None):
            return th.Step(self.action)

    with th.WorkerPool(toys.Drift, Constant([1, 2]), workers=workers) as pool:
        with pytest.raises(th.SpaceError, match=r"action has shape \(2,\).*\(1,\)"):
            pool.collect(steps=4)
    with th.WorkerPool(toys.Drift, Constant([2.5]), workers=workers) as pool:
        with pytest.warns(th.HarnessWarning, match="action is outside") as caught:
            pool.collect(steps=50)
    assert sum(w.category is th.HarnessWarning for w in caught) == 1


@pytest.mark.parametrize(
    ("env", "message"),
    [(toys.Raises, r"(?s)toys\.py.*in step.*the toy broke"), (toys.Dies, "killed by signal 9")],
)
def test_a_failing_worker_is_reported_and_none_is_left(env, message):
    before = psutil.Process().children()
    with pytest.raises(th.WorkerError, match=message):
        th.WorkerPool(env, toys.Centre, workers=2).collect(steps=8)
    assert psutil.Process().children() == before


def test_what_cannot_be_sent_is_explained():
    lock = threading.Lock()
    with pytest.raises(th.ConfigError, match="workers=0"):
        th.WorkerPool(lambda: lock and toys.Drift(), toys.Centre, workers=1)


PROGRAM = textwrap.dedent("""
    import sys, time, psutil, tfharness as th
    from tests import toys

    class Stuck(toys.Drift):
        def step(self, action):
            time.sleep(600)

    pool = th.WorkerPool(Stuck if sys.argv[1:] else toys.Drift, toys.Centre, workers=2)
    print(*(child.pid for child in psutil.Process().children()), flush=True)
    pool.collect(steps=8)
    assert "tensorflow" not in sys.modules
""")


def test_a_program_that_forgets_to_close_ends_silently_and_leaves_nothing():
    result = python("-c", PROGRAM)
    assert (result.status, result.err) == (0, "")
    assert [has_ended(int(pid)) for pid in result.out.split()] == [True, True]


def test_busy_workers_end_when_their_parent_is_killed():
    with start_python("-c", PROGRAM, "stuck") as parent:
        workers = [psutil.Process(int(pid)) for pid in parent.stdout.readline().split()]
        wait_until(lambda: all(w.num_threads() > 1 and w.status() == "sleeping" for w in workers))
        parent.kill()
        wait_until(lambda: all(has_ended(worker.pid) for worker in workers))
    assert len(workers) == 2


def test_the_checkers_pass_good_classes_and_name_faults():
    class Forgetful(toys.Centre):
        calls = 0

        def act(self, obs, state=None, *, rng=None):
            self.calls += 1
            return th.Step(np.array([1 / self.calls]))

    for env in (toys.Nested, toys.OldDrift(), toys.CARTPOLE):
        th.testing.check_env(env)
    th.testing.check_policy(toys.Centre, toys.Drift)
    with pytest.raises(th.EnvError, match="same seed"):
        th.testing.check_env(toys.Unseeded)
    with pytest.raises(th.NonFiniteError, match="reward"):
        th.testing.check_env(type("NaN", (toys.GoesNaN,), {"total": 99}))
    with pytest.raises(th.ConfigError, match=r"Step\.state"):
        th.testing.check_policy(Forgetful, toys.Drift)
