"""`deepmimic list`."""

from __future__ import annotations

import argparse

from tfharness import checkpoint
from tfharness.system.tables import format_table
from tfharness.toolkit import Commands, Result, add_command


def add_to(commands: Commands) -> None:
    """Add the command."""
    add_command(commands, "list", list_skills)


def list_skills(args: argparse.Namespace) -> Result:
    """Show the skills, their policies and their scores."""
    from deepmimic.legacy.checkpoint import shipped_prefix
    from deepmimic.skills.catalogue import CATALOGUE, STOCK_PREFIX, load_skill, policy_path

    skills = []
    rows = []
    for name in CATALOGUE:
        clip = load_skill(STOCK_PREFIX + name).clip
        policies = ["ours"] if shipped_prefix(name) is None else ["ours", "pybullet"]
        result = checkpoint.read(policy_path(name))["policy"]["metadata"]["evaluation"]
        figures = [f"{result['score']:.2f}", f"{result['survived']}/{result['episodes']}"]
        skills.append(
            {
                "name": name,
                "duration": clip.duration,
                "loop": clip.loop,
                "policies": policies,
                "score": result["score"],
                "survived": result["survived"],
            }
        )
        length = f"{clip.duration:.1f} s, loops" if clip.loop else f"{clip.duration:.1f} s"
        rows.append([name, length, ", ".join(policies), *figures])
    table = format_table(("skill", "clip", "policy", "our score", "survived"), rows)
    return Result({"skills": skills}, f"{table}\n\nTrain one with: deepmimic train SKILL --out DIR")
