from deepmimic.assets import HOW_TO_GET_PYBULLET
from tests.motion.rigs import rig_text
from tests.support import BRIEF_EVALUATION, python

PROGRAM = f"""
import sys
sys.modules["pybullet"] = sys.modules["pybullet_data"] = None
from deepmimic.cli import main
for words in [
    "motion convert mine.bvh mine.txt",
    "character info humanoid",
    "train mine.txt --out a --steps 4 --workers 0 --set num_envs=1 --set rollout_steps=4 "
    "{BRIEF_EVALUATION}",
    "run a --seconds 0.1 --video a.gif --size 32x32",
]:
    assert main(words.split()) == 0, words
print("refusals:", file=sys.stderr)
for words in "run", "train walk --out b", "--arg_file a.txt", "eval a --engine bullet --workers 0":
    assert main(words.split()) == 2, words
"""


def test_a_users_own_clip_needs_no_pybullet_and_what_does_says_how_to_get_it(tmp_path):
    (tmp_path / "mine.bvh").write_text(rig_text("cmu"))
    result = python("-c", PROGRAM, cwd=tmp_path)
    assert result.status == 0, result.err
    refusals = result.err.partition("refusals:\n")[2].splitlines()
    assert [HOW_TO_GET_PYBULLET in line for line in refusals] == [True] * 4
