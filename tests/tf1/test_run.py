"""`tfharness run`. Only one test imports TensorFlow in the program, since that takes seconds."""

import json
import os
import signal
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import tfharness as th
from tests.support import CHILD_ENV, python, start_python
from tfharness.graph.compat import IS_TF1
from tfharness.recording import Recording
from tfharness.tf1 import advice

PROGRAMS = Path(__file__).parent / "programs"
RUN = ("-m", "tfharness", "run")


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text):
        (tmp_path / "old.py").write_text(text)
        return "old.py"

    return write


@pytest.mark.smoke
def test_a_tf_1_program_gives_the_numbers_that_it_gave_on_tf_1_15(command):
    program = (PROGRAMS / "actor_critic.py", "--rate", 0.01, "--worker")
    result = python(*RUN, "--seed", 3, "--record", "here.tfh", *program)
    # A worker's seed is derived from the program's, which would draw 708158.
    assert result.out.endswith("worker 903076 1.0\n"), result.err
    assert "rnn/multi_rnn_cell/cell_0/basic_lstm_cell/kernel" in result.out
    last_line = "cannot import name" if IS_TF1 else "tf.contrib.rnn.Missing is gone from TF 2"
    assert (result.status, last_line in result.err.splitlines()[-1]) == (1, True)

    report = command("tfharness", "diff", "here.tfh", PROGRAMS / "actor_critic_tf1.tfh", "--json")
    assert report.json["versions"][1]["tensorflow"] == "1.15.5"
    assert len(report.json["differences"]) == 20 * 3 + 17
    assert max(report.json["differences"].values()) < 1e-4

    planted = Recording.load("here.tfh")
    planted.tensors["run 7, value 2"] += 2e-4
    planted.save("planted.tfh")
    result = command("tfharness", "diff", "here.tfh", "planted.tfh")
    assert result.status == 1
    assert result.out.endswith("the first to depart is run 7, value 2 (action:0).\n")


ECHO = """
import json, os, sys
print(json.dumps([sys.argv, sys.path, __name__, input(), os.environ.get("OPENBLAS_NUM_THREADS")]))
def fail():
    raise KeyError("mine")
sys.exit(7) if "exit" in sys.argv else fail()
"""


@pytest.mark.parametrize("start", [["old.py", "exit"], ["-m", "old"]])
def test_arguments_streams_status_and_tracebacks_are_those_of_plain_python(script, start):
    script(ECHO)
    words = [*start, "--seed", "x", "-m", "--", "--help", "--json", "a b", ""]
    environment = {k: v for k, v in CHILD_ENV.items() if k != "OPENBLAS_NUM_THREADS"}
    results = []
    for launcher in ((), RUN):
        with start_python(*launcher, *words, stdin=-1, env=environment) as child:
            results.append((*child.communicate("typed\n"), child.returncode))
    assert results[0] == results[1]
    assert results[1][2] == (7 if "exit" in start else 1)


@pytest.mark.parametrize(
    ("handler", "status"), [("signal.SIG_DFL", -15), ("lambda *_: exit(9)", 9)]
)
def test_a_signal_reaches_the_program(script, handler, status):
    text = f"import signal, time; signal.signal(15, {handler}); print(flush=True); time.sleep(99)"
    with start_python(*RUN, script(text)) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGTERM)
        assert child.wait() == status


OLD_NAMES = """
import collections, copy, inspect, json, random, subprocess, sys, time
import numpy as np
from mpi4py import MPI
import gym
total = np.zeros(2, np.float)
MPI.COMM_WORLD.Allreduce(np.ones(2, np.int), [total, MPI.DOUBLE], op=MPI.SUM)
assert total.tolist() == [1, 1] and MPI.COMM_WORLD.allgather(3) == [3]
assert np.asscalar(np.product(np.asfarray([2, 3]))) == 6 < np.Inf
assert np.array([1], copy=False).shape == (1,) and np.array(total, copy=False) is total
assert isinstance({}, collections.Mapping) and time.clock() > 0 and gym.logger.MIN_LEVEL == 30
assert inspect.getargspec(lambda a, **k: 0).keywords == "k"
space = gym.spaces.Discrete(10**9)
space.sample()
assert copy.deepcopy(space).sample() == space.sample()
samples = [int(gym.spaces.Discrete(10**9).sample()) for _ in range(2)]
first = [random.random(), np.random.rand()]
random.seed(), np.random.seed(None)
print(json.dumps([*first, sys.mine, *samples, random.random(), np.random.rand()]), flush=True)
if len(sys.argv) == 1:
    subprocess.check_call([sys.executable, __file__, "child"])
"""


def test_a_program_and_its_child_get_old_names_and_the_seed(script, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("import sys; sys.mine = 'kept'")
    path = os.pathsep.join([CHILD_ENV["PYTHONPATH"], str(tmp_path / "site")])
    result = python(*RUN, "--seed", 5, script(OLD_NAMES), env={**CHILD_ENV, "PYTHONPATH": path})
    assert result.status == 0, result.err
    parent, child = map(json.loads, result.out.splitlines())
    assert parent == child
    assert parent[:3] == [0.6229016948897019, np.random.RandomState(5).rand(), "kept"]
    assert parent[3] != parent[4]


@pytest.mark.skipif(np.__version__ < "2.4", reason="needs current NumPy")
@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("import numpy as np; np.zeros(2)[0] = np.ones(1)", 'pip install "numpy>=2,<2.3"'),
        ("import numpy as np; np.ones(2).ptp()", "`tfharness run --tf 1.15`."),
        ("import marshal; marshal.loads(b'~')", "`tfharness import`."),
    ],
)
def test_a_clash_gets_one_line_after_the_traceback(script, text, cure):
    result = python(*RUN, script(text))
    assert (result.status, result.err.count("tfharness: ")) == (1, 1)
    assert 'old.py", line 1' in result.err
    assert result.err.endswith(f"{cure}\n")


def test_an_error_gets_no_advice_from_a_library_that_is_old_enough(monkeypatch):
    error = ValueError("too many values to unpack (expected 4)")
    for version, advised in (("0.23.1", False), ("0.26.2", True)):
        monkeypatch.setitem(sys.modules, "gym", types.SimpleNamespace(__version__=version))
        assert (advice.cure_for(error) is not None) == advised


def test_bad_arguments_are_refused_before_the_program_starts(command, script):
    script("open('started', 'w')")
    command("tfharness", "run").refused("Name the program")
    command("tfharness", "run", "nope.py").refused("no script nope.py")
    command("tfharness", "run", "--seed", 2**32, "old.py").refused("--seed")
    command("tfharness", "run", "--record", "old.py", "old.py").refused("it is an input")
    assert os.listdir() == ["old.py"]


# A stand-in for TensorFlow keeps these quick. Its sessions return what they are asked for.
SESSIONS = """
class BaseSession:
    def run(self, fetches, feed_dict=None):
        return fetches
    def _make_callable_from_options(self, options): ...
"""
RECORDED = """
import os, signal, sys, numpy as np
from tfharness.tf1.probe import recorder, settings
module = sys.modules["tensorflow.python.client.session"] = type(sys)("session")
exec({sessions!r}, vars(module))
recorder.MAX_VALUES = 301
asked = settings.Settings(record=os.path.abspath("a.tfh"), python=sys.executable)
recorder.Recorder(asked).watch_sessions()
run = module.BaseSession().run
{rest}
"""


def record(script, rest):
    return python(script(RECORDED.format(sessions=SESSIONS, rest=rest)))


def test_a_recording_ends_at_its_limit_and_diff_says_so(command, script):
    rest = "for n in range(200): run({'b': np.full(2, n + 1), 'a': [np.int32(1), None]})"
    assert "holds only the first 150 runs" in record(script, rest).err
    assert th.Recording.load("a.tfh").tensors["run 3, value 2"].tolist() == [3, 3]
    result = command("tfharness", "diff", "a.tfh", "a.tfh")
    assert "reached its limit" in result.out
    assert len(result.out.splitlines()) < 30


@pytest.mark.parametrize("rest", ["run(np.zeros(1)); 1 / 0", "sys.exit(2)"])
def test_a_failed_or_empty_run_leaves_the_earlier_recording(script, rest):
    record(script, "run(np.ones(1))")
    assert "is left as it was" in record(script, rest).err
    assert th.Recording.load("a.tfh").tensors["run 1, value 1"] == 1


def test_nothing_compared_is_a_failure(command, script):
    assert "is empty" in record(script, "").err
    result = command("tfharness", "diff", "a.tfh", "a.tfh")
    assert (result.status, "nothing was compared" in result.out) == (1, True)


@pytest.mark.parametrize(
    "rest",
    [
        "run(np.ones(1)); os.kill(os.getpid(), signal.SIGINT); input()",
        # Ctrl-C while the recording is being written, at its limit.
        "save = np.savez; np.savez = lambda *a, **k: (os.kill(os.getpid(), 2), save(*a, **k))\n"
        "while True: run(np.ones(1))",
    ],
)
def test_ctrl_c_ends_the_program_as_it_would_and_leaves_the_recording(script, rest):
    # A shell's background job, as in CI, starts with Ctrl-C ignored.
    heed = "import os, signal, time; signal.signal(2, signal.default_int_handler)\n"
    plain = python("-c", heed + "os.kill(os.getpid(), 2); time.sleep(9)")
    assert record(script, heed + rest).status == plain.status
    assert th.Recording.load("a.tfh").tensors["run 1, value 1"] == 1
