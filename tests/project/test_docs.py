"""The code blocks of the docs run. Commands get flags that cut their work short.

A block that needs the reader's own files is marked `py` or `bash`, and isn't run.
"""

import importlib
import re
import shlex

import pytest

from deepmimic.training import imitation
from tests.motion.rigs import rig_text
from tests.support import BRIEF_EVALUATION, ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
TINY_RUN = "--steps 4 --workers 0 --set num_envs=1 --set rollout_steps=4"
SHORTCUTS = {
    "deepmimic run": "--seconds 0.1",
    "deepmimic --arg_file run": "--seconds 0.1",
    "deepmimic eval": "--episodes 1 --workers 0",
    "deepmimic train": f"{TINY_RUN} {BRIEF_EVALUATION}",
    "deepmimic --arg_file train": f"{TINY_RUN} {BRIEF_EVALUATION}",
    "tfharness train Pendulum-v1 --algo": "--steps 4",
    "tfharness train": TINY_RUN,
}
# These are slow, and have tests of their own.
NOT_RUN = re.compile("--ray|tfharness (doctor|record|diff)")


def blocks(page):
    """For each block: the file that the text says to save it as, if any, its language and code."""
    pattern = r"(?:as `(\w+\.py)`:\n\n)?```(python|sh)\n(.*?)```"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_code_blocks_run(page, command, tmp_path, monkeypatch):
    (tmp_path / "walk.bvh").write_text(rig_text("cmu"))
    monkeypatch.setattr(imitation, "ROUNDS", 1)
    names = {"__name__": "__docs__"}
    monkeypatch.syspath_prepend(str(tmp_path))
    for file_name, language, code in blocks(page):
        if file_name:
            (tmp_path / file_name).write_text(code)
            importlib.invalidate_caches()
            continue
        if code.startswith("import gymnasium"):
            pytest.importorskip("gymnasium")
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith(("deepmimic ", "tfharness ")) and not NOT_RUN.search(line):
                shortcut = next(
                    (flags for start, flags in SHORTCUTS.items() if line.startswith(start)), ""
                )
                result = command(*shlex.split(line, comments=True), *shortcut.split())
                assert result.status == 0, (line, result.err)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"[^\"]\]\((?!http)([^)]+)", page.read_text(encoding="utf-8")):
        file_name, _, anchor = link.partition("#")
        target = page.parent / (file_name or page.name)
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
