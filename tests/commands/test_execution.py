"""What every command does about signals, standard streams and errors."""

import errno
import math
import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.support import CHILD_ENV, FIXTURES, python, wait_until
from tfharness.cli import build_parser
from tfharness.cli.command import Parser, Result, add_command
from tfharness.cli.execution import execute
from tfharness.cli.training import settings_from
from tfharness.system import signals
from tfharness.system.files import atomic_path
from tfharness.system.progress import progress_bar

AS_PROCESS_1 = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
INSPECT = ["-m", "tfharness", "inspect", FIXTURES / "format1" / "run", "--json"]


def run(handler):
    parser = Parser()
    add_command(parser.add_subparsers(), "it", handler)
    return execute(lambda: parser.parse_args(["it"]), parser)


def hang():
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(600)


def test_sigterm_leaves_no_partial_file(tmp_path, capfd):
    def handler(args):
        with atomic_path(tmp_path / "video.mp4"):
            hang()

    assert (run(handler), list(tmp_path.iterdir()), capfd.readouterr()) == (143, [], ("", ""))
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_library_can_neither_swallow_a_stop_nor_make_it_an_error(monkeypatch, capfd):
    def handler(args):
        try:
            hang()
        except KeyboardInterrupt:
            try:
                time.sleep(600)
            except KeyboardInterrupt:
                raise ImportError("initialization failed") from None

    monkeypatch.setattr(signals, "_RETRY_SECONDS", 0.2)
    assert (run(handler), capfd.readouterr()) == (143, ("", ""))


def test_a_command_may_take_ctrl_c_as_its_normal_end(capfd):
    def handler(args):
        try:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(600)
        except KeyboardInterrupt as stop:
            return Result({}, type(stop).__name__)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert (run(handler), capfd.readouterr().out) == (0, "KeyboardInterrupt\n")
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_forked_child_still_ends_on_sigterm():
    with signals.Deferral(signal.SIGTERM):
        child = os.fork()
        if not child:
            os.kill(os.getpid(), signal.SIGTERM)
            os._exit(0)
    assert os.WTERMSIG(os.waitpid(child, 0)[1]) == signal.SIGTERM


@pytest.mark.parametrize("program", ["tfharness plot pipe", "deepmimic motion info pipe"])
def test_a_command_stops_as_process_1(program, tmp_path):
    if not shutil.which("unshare") or subprocess.run([*AS_PROCESS_1, "true"]).returncode:
        pytest.skip("needs the right to make a PID namespace")
    os.mkfifo(tmp_path / "pipe")
    words = [*AS_PROCESS_1, sys.executable, "-m", *program.split()]
    ends = []

    def is_reading():
        assert unshare.poll() is None
        try:
            ends.append(os.open(tmp_path / "pipe", os.O_WRONLY | os.O_NONBLOCK))
        except OSError:
            return False
        return True

    with subprocess.Popen(words, cwd=tmp_path, env=CHILD_ENV) as unshare:
        try:
            wait_until(is_reading)
            psutil.Process(unshare.pid).children()[0].terminate()
            assert unshare.wait(180) == 143
        finally:
            unshare.kill()
    os.close(ends[0])


def test_a_broken_pipe_of_the_users_own_is_shown():
    def handler(args):
        raise BrokenPipeError(errno.EPIPE, "the simulator has gone")

    with pytest.raises(BrokenPipeError, match="simulator"):
        run(handler)


def test_an_empty_result_prints_nothing(capfd):
    assert (run(lambda args: Result({}, "", 3)), capfd.readouterr()) == (3, ("", ""))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_standard_output_gets_one_message():
    with open("/dev/full", "w") as full:
        result = python(*INSPECT, stdout=full)
    assert result == (1, None, "error: Can't write to standard output: No space left on device.\n")


def test_a_closed_standard_output_is_no_error_and_a_reader_that_left_needs_no_message():
    assert python(*INSPECT, preexec_fn=lambda: os.close(1)) == (0, "", "")
    reading, writing = os.pipe()
    os.close(reading)
    assert python(*INSPECT, stdout=writing) == (1, None, "")
    os.close(writing)


def test_a_bar_that_is_shown_in_a_log_is_seldom_redrawn(capfd):
    with progress_bar(3, show=True) as bar:
        for _ in range(3):
            time.sleep(0.11)
            bar.update()
    assert capfd.readouterr().err.count("/3") == 2


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("inf", math.inf),
        ("-Infinity", -math.inf),
        ("[1e-3, Infinity, null]", [0.001, math.inf, None]),
        ("True", True),
        ("leaky_relu", "leaky_relu"),
        ("information", "information"),
    ],
)
def test_a_setting_is_read_as_people_write_it(text, value):
    args = build_parser().parse_args(["train", "x", "--out", "a", "--set", f"name={text}"])
    assert settings_from(args) == {"name": value}
