"""Helpers that many tests share."""

import contextlib
import importlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
CHILD_ENV = {**os.environ, "PYTHONPATH": str(ROOT)}
#: For `deepmimic train`, where a test is about something else.
BRIEF_EVALUATION = "--set eval_episodes=1 --set eval_seconds=0.1"


class Output(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refused(self, *phrases):
        """Asserts one short message with these phrases, and exit status 2."""
        assert (self.status, self.out) == (2, ""), self
        assert "Traceback" not in self.err
        assert self.err.count("error: ") == 1
        assert all(phrase in self.err for phrase in phrases), self.err


def run_in_process(words, capfd):
    main = importlib.import_module(f"{words[0]}.cli").main
    capfd.readouterr()
    try:
        status = main([str(word) for word in words[1:]])
    except SystemExit as exit:
        status = exit.code
    return Output(status, *capfd.readouterr())


def start_python(*words, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, *map(str, words)], **{"env": CHILD_ENV, **pipes, **options}
    )


def python(*words, **options):
    with start_python(*words, **options) as child:
        try:
            out, err = child.communicate(timeout=600)
        finally:
            child.kill()
    return Output(child.returncode, out, err)


def wait_until(condition, seconds=180):
    """A guard against hanging, and no measure of speed."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def has_ended(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def assert_identical(ours, theirs):
    assert list(ours) == list(theirs)
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name)


def saved_variants(text):
    """One text as people's editors really save it."""
    return {
        "bom": text.encode("utf-8-sig"),
        "utf16": text.encode("utf-16"),
        "utf16be": text.encode("utf-16-be"),
        "crlf": text.replace("\n", "\r\n").encode(),
        "cr": text.replace("\n", "\r").encode(),
        "tabs": text.replace(" ", "\t").encode(),
        "blank_lines": ("\n" + text.replace("\n", " \n\n")).encode(),
        "no_final_newline": text.rstrip().encode(),
        "lower": text.lower().encode(),
        "upper": text.upper().encode(),
        "comment": ("# saved by hand\n" + text).encode(),
    }
