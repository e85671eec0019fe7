"""`deepmimic eval`."""

from __future__ import annotations

import argparse
import dataclasses

from deepmimic.cli.common import (
    add_skill_and_policy,
    played_rules,
    skill_and_policy,
    training_advice,
)
from tfharness.errors import check_integer
from tfharness.system.machine import usable_cores
from tfharness.system.progress import progress_bar
from tfharness.toolkit import Commands, Result, add_command, count


def add_to(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "eval", evaluate)
    add_skill_and_policy(parser)
    add = parser.add_argument
    add("--episodes", type=count, default=32, metavar="N", help="default: 32")
    add(
        "--phase-offset",
        type=float,
        default=0.0,
        metavar="X",
        help="start episode k at phase (k + X) / N",
    )
    add("--workers", type=count, metavar="N", help="default: all cores")


def evaluate(args: argparse.Namespace) -> Result:
    """Score a policy over episodes from evenly spaced phases."""
    from deepmimic import evaluation

    check_integer("--episodes", args.episodes, 1, evaluation.MAX_EPISODES)
    rules = played_rules(args)
    skill, policy = skill_and_policy(args)
    with policy, progress_bar(args.episodes, "episode") as bar:
        score = evaluation.evaluate(
            skill,
            policy,
            args.episodes,
            phase_offset=args.phase_offset,
            workers=usable_cores() if args.workers is None else args.workers,
            progress=bar.update,
            **rules,
        )
    lines = [f"{skill.name}: {score}", *training_advice(args, skill, score)]
    return Result({"skill": skill.name, **dataclasses.asdict(score)}, "\n".join(lines))
