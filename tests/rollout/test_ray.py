import importlib.util
import shutil
import subprocess
import sys
import tempfile

import pytest

from tests.support import CHILD_ENV, ROOT

# Ray's defaults report usage and probe cloud metadata, so it only ever sees loopback. The PID
# namespace makes sure that none of its processes outlives the test.
ISOLATED = [
    "unshare",
    "--net",
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
    "sh",
    "-c",
    'ip link set lo up && "$@"',
    "sh",
]


def can_isolate():
    return (
        shutil.which("unshare")
        and subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0
    )


@pytest.mark.long
def test_a_lost_node_changes_no_bit_and_shutdown_is_silent():
    if not (importlib.util.find_spec("ray") and can_isolate()):
        pytest.skip("needs Ray, and the right to make a network namespace")
    with tempfile.TemporaryDirectory() as folder:  # short, since Ray puts sockets in it
        words = [*ISOLATED, sys.executable, "-m", "tests.rollout.ray_scenario", folder]
        env = {**CHILD_ENV, "RAY_TMPDIR": folder, "HOME": folder}
        result = subprocess.run(
            words, env=env, cwd=ROOT, capture_output=True, text=True, timeout=600
        )
    assert result.returncode == 0, result.stderr[-3000:]
    assert [
        line
        for line in result.stderr.partition("SHUTDOWN\n")[2].splitlines()
        if " steps, " not in line
    ] == []
