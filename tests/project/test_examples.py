import os
import re
import sys

import pytest
from jupyter_client.manager import start_new_kernel

from tests.support import CHILD_ENV, ROOT, python

EXAMPLES = ROOT / "examples"


@pytest.mark.long
def test_ddpg_is_restored_again_and_again_in_a_jupyter_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path))
    setup, eager, train, restore = (EXAMPLES / "restore_ddpg.py").read_text().split("\n# %%")
    with_workers = """
from tests.toys import Drift
class InNotebook(Drift): pass
with th.PPO(lambda: InNotebook(), th.PPOConfig(rollout_steps=4), workers=2) as ppo:
    print("steps:", ppo.learn(32).steps)
"""
    cells = [
        setup,
        *(f"#{cell}" for cell in (eager, train, restore, restore, train, restore)),
        with_workers,
    ]
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    manager, client = start_new_kernel(
        env={**CHILD_ENV, "PATH": path, "IPYTHONDIR": str(tmp_path), "TMPDIR": str(tmp_path)}
    )
    printed = []
    try:
        for cell in cells:
            reply = client.execute_interactive(
                cell,
                timeout=300,
                output_hook=lambda m: printed.append(m["content"].get("text", "")),
            )
            assert reply["content"]["status"] == "ok", reply["content"].get("evalue")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert "".join(printed).count("identical: True") == 3
    assert "steps: 32" in "".join(printed)


@pytest.mark.long
def test_the_hybrid_agent_learns_to_change_lanes():
    result = python(EXAMPLES / "lane_change.py")
    assert float(re.search(r"mean return: (\S+)", result.out).group(1)) > 17, result
    (actor_lane, actor_q), (grid_lane, grid_q) = re.findall(r"(\d)\)+, Q (\S+)", result.out)
    assert actor_lane == grid_lane == "2"
    assert float(actor_q) == pytest.approx(float(grid_q), abs=0.1)


def test_the_trading_rule_earns_the_same_with_any_workers_and_no_noise():
    program = """
import runpy, sys
runpy.run_path(sys.argv[1], run_name="__main__")
assert "tensorflow" not in sys.modules
"""
    result = python("-c", program, EXAMPLES / "trading_rule.py")
    assert (result.status, result.err) == (0, "")
    alone, helped = (line.partition(":")[2] for line in result.out.splitlines())
    assert alone == helped
    assert float(alone.split()[-1]) > 10
