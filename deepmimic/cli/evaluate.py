"""`deepmimic eval`."""

from __future__ import annotations

import argparse
import dataclasses

from deepmimic.cli.common import add_skill_and_policy, skill_and_policy
from tfharness.errors import check_integer
from tfharness.system.machine import usable_cores
from tfharness.system.progress import progress_bar
from tfharness.toolkit import Commands, Result, add_command, count

#: Each as a force of one newton, forward and to the right.
PUSH_DIRECTIONS = {"forward": (1, 0), "sideways": (0, 1), "backward": (-1, 0), "left": (0, -1)}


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
    add(
        "--push",
        type=float,
        default=0.0,
        metavar="NEWTONS",
        help="shove the pelvis for 0.2 s in mid-cycle",
    )
    add(
        "--push-direction",
        choices=list(PUSH_DIRECTIONS),
        default="forward",
        help="default: forward",
    )
    add("--workers", type=count, metavar="N", help="default: all cores")


def evaluate(args: argparse.Namespace) -> Result:
    """Score a policy over episodes from evenly spaced phases."""
    from deepmimic import evaluation
    from deepmimic.sim.rules import Rules

    check_integer("--episodes", args.episodes, 1, evaluation.MAX_EPISODES)
    forward, right = PUSH_DIRECTIONS[args.push_direction]
    rules = Rules(push=(args.push * forward, args.push * right))  # checked before the slow imports
    skill, policy = skill_and_policy(args)
    with policy, progress_bar(args.episodes, "episode") as bar:
        score = evaluation.evaluate(
            skill,
            policy,
            args.episodes,
            phase_offset=args.phase_offset,
            workers=usable_cores() if args.workers is None else args.workers,
            progress=bar.update,
            push=rules.push,
        )
    return Result({"skill": skill.name, **dataclasses.asdict(score)}, f"{skill.name}: {score}")
