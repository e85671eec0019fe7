"""Stops a training command again and again, and compares its folder with an unbroken run's."""

import contextlib
import os
import signal
import time
from pathlib import Path

import psutil

from tests.support import has_ended, start_python, wait_until
from tfharness.graph.compat import v1
from tfharness.runs.metrics import read_metrics

#: Each way to stop a run: the signal, and whether the run's workers get it too.
STOPS = {
    "kill -9": (signal.SIGKILL, False),
    "SIGTERM": (signal.SIGTERM, False),
    "SIGTERM to all": (signal.SIGTERM, True),
    "Ctrl-C": (signal.SIGINT, False),  # workers aren't in the terminal's process group
}
_TIMINGS = ("steps_per_second",)


def outcome(folder):
    """All that a run leaves behind, apart from timings."""
    folder = Path(folder)
    events = [
        (event.step, {v.tag: v.simple_value for v in event.summary.value if v.tag not in _TIMINGS})
        for path in sorted((folder / "tensorboard").iterdir())
        for event in v1.train.summary_iterator(str(path))
        if event.summary.value
    ]
    return {
        "files": sorted(path.name for path in folder.iterdir() if path.name != ".lock"),
        "latest.tfh": (folder / "latest.tfh").read_bytes(),
        "best.tfh": (folder / "best.tfh").read_bytes(),
        "metrics": [
            {name: value for name, value in row.items() if name not in _TIMINGS}
            for row in read_metrics(folder)
        ],
        "tensorboard": events,
    }


def differences(folder, expected):
    return [part for part, value in outcome(folder).items() if value != expected[part]]


def arguments(words, folder):
    """The words that start the run in `folder`, or go on with it."""
    resume = ["--resume"] if (folder / "latest.tfh").exists() else []
    return [*words, "--out", folder, *resume]


def run_until(words, folder, is_time, stop=None):
    """Run until `is_time(process)`, and then send `stop`. Returns False if the run ended first."""
    with start_python("-m", *arguments(words, folder), preexec_fn=_heed_ctrl_c) as run:
        try:
            process = psutil.Process(run.pid)
            while run.poll() is None and not is_time(process):
                time.sleep(0.005)
            workers, number = [], 0
            if run.poll() is None:
                workers = process.children(recursive=True)
                number, to_all = STOPS[stop]
                for target in [process, *workers] if to_all else [process]:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        target.send_signal(number)
            out, err = run.communicate(timeout=600)
        finally:
            run.kill()
    wait_until(lambda: all(has_ended(worker.pid) for worker in workers))
    assert "Traceback" not in err and "error:" not in err and "warning:" not in err, err
    if run.returncode == 0:
        return False
    # Python gives up its handlers as it exits, by when the result has been printed.
    killed = number == signal.SIGKILL or out
    assert run.returncode == 128 + number or (killed and run.returncode == -number), (stop, err)
    if number != signal.SIGKILL:
        assert not list(folder.glob("**/.partial-*"))
    return True


def while_training(folder, rng, iteration_seconds):
    """A moment in one of the next few iterations or evaluations."""
    known = _event_files(folder)
    delay = rng.uniform(0, 3 * iteration_seconds)
    began = []

    def is_time(process):
        if not began and _event_files(folder) - known:
            began.append(time.monotonic())
        return bool(began) and time.monotonic() > began[0] + delay

    return is_time


def while_starting(rng):
    """A moment while TensorFlow loads, the workers start or the checkpoint is read."""
    cpu_seconds = rng.uniform(0.5, 3)
    return lambda process: sum(process.cpu_times()[:2]) > cpu_seconds


def _event_files(folder):
    """Each start of a run adds one, just before it trains."""
    with contextlib.suppress(FileNotFoundError):
        return {name for name in os.listdir(folder / "tensorboard") if name.startswith("events")}
    return set()


def _heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits it as ignored
