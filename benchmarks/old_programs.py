"""TF 1 programs on real TF 1.15 and under `tfharness run`, after start-up.

    python -m benchmarks.old_programs [FOLDER [TEXT ...]]

It times single calls of a small graph and of two large ones. With the FOLDER of checkouts that
`scripts/prove-tf1-programs.py` takes, it times each RL program of that script's list instead, or
those whose name holds a TEXT: on the reference for some seconds, and then here for the same number
of calls.
"""

import json
import os
import runpy
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).absolute().parent.parent
SIDES = {"TF 1.15": ["--tf", "1.15"], "here": []}
CALLS = """
import json, time, numpy as np, tensorflow as tf

def median(session, fetches, feeds, count):
    seconds = []
    for _ in range(7):
        started = time.perf_counter()
        for _ in range(count):
            session.run(fetches, feeds)
        seconds.append((time.perf_counter() - started) / count)
    return np.median(seconds) * 1e6

def dense(x):
    return tf.layers.dense(tf.layers.dense(tf.layers.dense(x, 64, tf.tanh), 64, tf.tanh), 4)

def convolutional(x):
    for filters, size, stride in ((32, 8, 4), (64, 4, 2), (64, 3, 1)):
        x = tf.layers.conv2d(x, filters, size, stride, activation=tf.nn.relu)
    return tf.layers.dense(tf.layers.dense(tf.layers.flatten(x), 512, tf.nn.relu), 4)

def recurrent(x):
    return tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(256), x, dtype=tf.float32)[0]

results = {}
networks = (dense, [8], 500), (convolutional, [84, 84, 4], 5), (recurrent, [50, 32], 3)
for network, shape, count in networks:
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, *shape])
        y = network(x)
        step = tf.train.AdamOptimizer().minimize(tf.reduce_mean(tf.square(y)))
        session.run(tf.global_variables_initializer())
        rows = np.random.randn(32, *shape)
        results[network.__name__ + ", act"] = median(session, y, {x: rows[:1]}, count)
        results[network.__name__ + ", update"] = median(session, step, {x: rows}, count)
print(json.dumps(results))
"""
#: Goes on the program's path. It counts the calls of the graph, from the 20th on.
TIMER = """
import json, os, sys, threading, time
from tfharness.tf1.probe.hooks import after_import, wrap

calls, started, process = 0, 0.0, os.getpid()
first_to_finish = threading.Lock()
limit, seconds = json.loads(os.environ.get("TIMER_LIMITS", "[0, 0]"))

def count():
    global calls, started
    calls += 1
    now = time.perf_counter()
    started = started if calls > 20 else now
    if limit and os.getpid() == process and (calls >= limit or now - started > seconds):
        first_to_finish.acquire()
        with open(os.environ["TIMER_FILE"], "w") as file:
            json.dump([calls, now - started], file)
        os._exit(0)

def watch(tf):
    os.environ.pop("TIMER_LIMITS", None)  # the launcher had to pass it on, but workers don't count
    from tensorflow.python.client.session import BaseSession

    @wrap(BaseSession, "run")
    def _(run, session, fetches, feed_dict=None, *args, **kwargs):
        if "keras" not in sys._getframe(2).f_globals.get("__name__", ""):
            count()
        return run(session, fetches, feed_dict, *args, **kwargs)

    @wrap(BaseSession, "_make_callable_from_options")
    def _(make, *args):
        call = make(*args)
        return lambda *feeds, **options: (count(), call(*feeds, **options))[1]

def film_nothing(monitor):  # as on the reference, which can't without a screen
    monitor.capped_cubic_video_schedule = lambda episode: False

after_import("tensorflow", watch)
after_import("tfharness.tf1.gym.monitor", film_nothing)
"""
SECONDS = 4


def launch(flags, words, **where):
    command = [sys.executable, "-m", "tfharness", "run", *flags, *words]
    streams = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    return subprocess.run(command, text=True, **streams, **where).stdout


def time_calls(folder):
    (folder / "calls.py").write_text(CALLS)
    theirs, ours = (
        json.loads(launch(flags, [str(folder / "calls.py")])) for flags in SIDES.values()
    )
    print("Microseconds a call: TF 1.15, here, and how many times as fast")
    for name in theirs:
        print(f"{name:24}{theirs[name]:9.0f}{ours[name]:9.0f}{theirs[name] / ours[name]:7.2f}")


def time_program(program, proof, checkouts, folder):
    """The calls that were timed, and the seconds of each side."""
    limits, seconds = [10**9, SECONDS], []
    for flags in SIDES.values():
        result = folder / "result.json"
        with proof["working_copy"](program, checkouts) as (cwd, variables):
            variables["PYTHONPATH"] = os.pathsep.join(
                filter(None, [str(folder), variables["PYTHONPATH"]])
            )
            variables.update(TIMER_LIMITS=json.dumps(limits), TIMER_FILE=str(result))
            words = ["run", *flags, *shlex.split(program.flags if flags else ""), "--seed", "0"]
            words += shlex.split(program.timed or program.steps[0].command)
            proof["run_step"](words, None, folder / "log", cwd=cwd, env=variables)
        if not result.exists():
            return None
        calls, spent = json.loads(result.read_text())
        result.unlink()
        limits = [calls, 10 * SECONDS]
        seconds.append(spent / (calls - 20))
    return (calls, *seconds)


def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if len(sys.argv) == 1:
            time_calls(folder)
            return
        (folder / "sitecustomize.py").write_text(TIMER)
        proof = runpy.run_path(str(ROOT / "scripts" / "prove-tf1-programs.py"))
        ratios = []
        print("Calls, microseconds for each with all the work between them, and the ratio")
        for program in proof["AGENTS"]:
            if any(text in program.repository for text in sys.argv[2:] or [""]):
                timing = time_program(program, proof, Path(sys.argv[1]).absolute(), folder)
                if timing is None:
                    print(f"{program.repository:52} made too few calls to be timed", flush=True)
                    continue
                calls, theirs, ours = timing
                ratios.append(theirs / ours)
                row = f"{calls:7}{theirs * 1e6:9.0f}{ours * 1e6:9.0f}{ratios[-1]:7.2f}"
                print(f"{program.repository:52}{row}", flush=True)
        print(
            f"Median of {len(ratios)}: {statistics.median(ratios):.2f}; lowest: {min(ratios):.2f}"
        )


if __name__ == "__main__":
    main()
