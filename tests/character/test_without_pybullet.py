from deepmimic.assets import HOW_TO_GET_PYBULLET
from tests.support import python

PROGRAM = """
import sys
sys.modules["pybullet"] = sys.modules["pybullet_data"] = None
import deepmimic.cli
assert "usage: deepmimic" in deepmimic.cli.build_parser().format_help()
for words in ["run", "eval walk", "train walk --out a", "motion info walk", "--arg_file a.txt"]:
    assert deepmimic.cli.main(words.split()) == 2, words
"""


def test_help_works_and_each_command_says_in_one_line_how_to_get_it(tmp_path):
    result = python("-c", PROGRAM, cwd=tmp_path)
    assert result.status == 0, result.err
    assert [HOW_TO_GET_PYBULLET in line for line in result.err.splitlines()] == [True] * 5
