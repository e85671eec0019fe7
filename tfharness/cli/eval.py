"""`tfharness eval`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any, Mapping

from tfharness.cli.arguments import add_env_arguments, assignments, count, importable
from tfharness.cli.command import Commands, Result, add_command
from tfharness.cli.startup import load_tensorflow
from tfharness.errors import ConfigError, check_integer


def evaluate(args: argparse.Namespace) -> Result:
    """Play a checkpoint's policy, and report its returns."""
    from tfharness import checkpoint
    from tfharness.agents.arguments import env_kwargs_for
    from tfharness.rollout.evaluation import MAX_EPISODES, evaluate
    from tfharness.system.seeding import derive_seed

    check_integer("--episodes", args.episodes, 1, MAX_EPISODES)
    path = checkpoint.locate(args.checkpoint, checkpoint.BEST)
    content = checkpoint.read(path, replay=False)
    env = importable(_default_env(content, path) if args.env is None else args.env)
    env_kwargs = env_kwargs_for(content, path, env, assignments("--env-arg", args.env_arg))
    load_tensorflow()
    from tfharness.policies.loading import restore_policy

    seed = derive_seed(args.seed, "eval")  # other episodes than any that chose a best checkpoint
    with restore_policy(content, path) as policy:
        result = evaluate(
            policy, env, args.episodes, seed, env_kwargs=env_kwargs, sample=args.sample
        )
    data = {
        "mean_return": result.mean_return,
        "episodes": args.episodes,
        "returns": result.returns.tolist(),
        "lengths": result.lengths.tolist(),
        "info": {name: values.tolist() for name, values in result.info.items()},
    }
    lines = [
        f"Mean return {result.mean_return:.5g} (std {result.returns.std():.3g}) over "
        f"{args.episodes} episodes.",
        *(f"Mean info/{name} {mean:.5g}." for name, mean in result.mean_info.items()),
    ]
    return Result(data, "\n".join(lines))


def _default_env(content: Mapping[str, Any], path: Path) -> str:
    from tfharness.agents.saved import saved_env

    origin = content.get("agent") or content.get("policy", {}).get("metadata", {}).get("imported")
    if "agent" not in content and not (origin and origin.get("env")):
        raise ConfigError(f"{path} doesn't say which environment it is for. Give one with --env.")
    return saved_env(origin, path)


def add_to(commands: Commands) -> None:
    """Add the command and its arguments."""
    command = add_command(commands, "eval", evaluate)
    add = command.add_argument
    add("checkpoint", metavar="CHECKPOINT", help="a checkpoint, a run folder or an imported policy")
    add("--env", metavar="ENV", help="default: the id that it was trained on")
    add_env_arguments(command, "--env-arg", "an argument for making ENV, in place of training's")
    add("--episodes", type=count, default=10, metavar="N", help="default: 10")
    add("--seed", type=count, default=0, metavar="N", help="default: 0")
    add("--sample", action="store_true", help="draw each action, in place of the likeliest")
