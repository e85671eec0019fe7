"""What users learn of our names from `help()`, the reference, an editor and mypy."""

import dataclasses
import inspect
import re
import runpy

import jedi
import pytest

from tests.support import ROOT, python

SCRIPT = runpy.run_path(str(ROOT / "scripts" / "write-reference"))
NAMES = SCRIPT["public_names"]()


def test_the_reference_and_the_settings_are_those_of_the_code():
    for path, text in SCRIPT["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "Run `make reference`."


def test_the_reference_marks_keyword_only_arguments():
    assert "`GraphScope(seed=0, *, threads=1)`" in (ROOT / "docs" / "api.md").read_text("utf-8")


@pytest.mark.parametrize("kind", sum(SCRIPT["SETTINGS"].values(), list(SCRIPT["TRAINING"])))
def test_help_explains_every_setting(kind):
    explained = SCRIPT["attributes"](kind)
    assert [field.name for field in dataclasses.fields(kind) if field.name not in explained] == []


@pytest.mark.parametrize("name", NAMES)
def test_help_names_every_argument(name):
    value = NAMES[name]
    if inspect.isclass(value) and (issubclass(value, BaseException) or value in SCRIPT["RETURNED"]):
        assert value.__doc__
        return
    words = set(re.findall(r"\w+", inspect.getdoc(value)))
    assert [p.name for p in SCRIPT["parameters_of"](value) if p.name not in words] == []


#: Each line that ends in a comment has a typo, which the comment corrects.
USER_PROGRAM = """
import deepmimic
import tfharness as th
from tfharness import PPO
from tfharness import PP0  # PPO

with th.PPO("CartPole-v1", th.PPOConfig(lstm_size=8)) as agent:
    mean: float = agent.learn(10).evaluate().mean_return
    agent.lern(10)  # learn
with th.load_policy("agent.tfh") as policy:
    policy.actr()  # actor
th.PPOO  # PPO
th.PPOConfig(lstm_sizes=8)  # lstm_size
PPO.load("agent.tfh").policy.sav("policy.tfh")  # save
seconds: float = deepmimic.load_skill("walk").clip.duration
deepmimic.load_skil("walk")  # load_skill
deepmimic.load_skill("walk").clp  # clip
deepmimic.load_skill("walk").clip.duraton  # duration
"""


def test_mypy_flags_each_typo_in_a_users_program_and_nothing_else(tmp_path):
    pytest.importorskip("mypy", reason="mypy runs on the tf2 stack")
    program = tmp_path / "program.py"
    program.write_text(USER_PROGRAM)
    report = python("-m", "mypy", program, cwd=ROOT).out
    flagged = {int(line) for line in re.findall(r"program\.py:(\d+): error", report)}
    assert flagged == {n for n, line in enumerate(USER_PROGRAM.split("\n"), 1) if "#" in line}, (
        report
    )


@pytest.mark.parametrize(
    ("code", "typo", "found"),
    [
        ("import tfharness as th\nth.PPO", "O", "tfharness.agents.ppo.PPO"),
        ("from tfharness import PPO\nPPO", "O", "tfharness.agents.ppo.PPO"),
        ("import deepmimic\ndeepmimic.load_skill('walk').clip", "p", "deepmimic.motion.clip.Clip"),
    ],
)
def test_jedi_resolves_a_name_and_not_its_typo(code, typo, found, tmp_path, monkeypatch):
    monkeypatch.setattr(jedi.settings, "cache_directory", str(tmp_path))

    def infer(source):
        script = jedi.Script(
            source, project=jedi.Project(ROOT), environment=jedi.InterpreterEnvironment()
        )
        return [name.full_name for name in script.infer()]

    assert (infer(code), infer(code + typo)) == ([found], [])
