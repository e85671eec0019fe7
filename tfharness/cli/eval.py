"""`tfharness eval`."""

from __future__ import annotations

import argparse

from tfharness.cli.arguments import count, importable
from tfharness.cli.command import Commands, Result, add_command
from tfharness.cli.startup import load_tensorflow


def evaluate(args: argparse.Namespace) -> Result:
    """Play a checkpoint's policy with no noise."""
    from tfharness import checkpoint
    from tfharness.rollout.evaluation import evaluate

    path = checkpoint.locate(args.checkpoint, checkpoint.BEST)
    content = checkpoint.read(path, replay=False)
    load_tensorflow()
    from tfharness.agents.saved import saved_env
    from tfharness.policies.loading import restore_policy

    env = importable(args.env or saved_env(content.get("agent", {"env": None}), path))
    with restore_policy(content, path) as policy:
        result = evaluate(policy, env, args.episodes, args.seed)
    data = {"mean_return": result.mean_return, "episodes": args.episodes}
    return Result(
        {**data, "returns": result.returns.tolist(), "lengths": result.lengths.tolist()},
        f"Mean return {result.mean_return:.5g} (std {result.returns.std():.3g}) over "
        f"{args.episodes} episodes.",
    )


def add_to(commands: Commands) -> None:
    """Add the command and its arguments."""
    add = add_command(commands, "eval", evaluate).add_argument
    add("checkpoint", metavar="CHECKPOINT", help="a checkpoint or a run folder")
    add("--env", metavar="ENV", help="default: the id that it was trained on")
    add("--episodes", type=count, default=10, metavar="N", help="default: 10")
    add("--seed", type=count, default=0, metavar="N", help="default: 0")
