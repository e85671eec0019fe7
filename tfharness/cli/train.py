"""`tfharness train`."""

from __future__ import annotations

import argparse
from pathlib import Path

from tfharness.cli.arguments import importable
from tfharness.cli.command import Commands, Result, add_command
from tfharness.cli.startup import load_tensorflow
from tfharness.cli.training import add_training_flags, settings_from, training_result
from tfharness.errors import ConfigError

_DEFAULT_STEPS = {"ppo": 100_000, "td3": 20_000, "ddpg": 20_000}
_EVALUATIONS_PER_DEFAULT_RUN = 5


def train(args: argparse.Namespace) -> Result:
    """Train an agent on a gym or gymnasium environment."""
    from tfharness.runs.loop import Run, check_limits, check_unchanged

    check_limits(args.steps, args.minutes, args.eval_every)
    settings, env = settings_from(args), importable(args.env)
    placement = {"workers": args.workers or 0, "ray": args.ray}
    with Run(args.out, resume=args.resume, overwrite=args.overwrite) as run:
        if args.resume:
            _check_same_environment(run.latest, env)
        load_tensorflow()
        from tfharness.agents.loading import ALGORITHMS, load_agent

        if args.resume:
            agent = load_agent(run.latest, env, **placement)
        else:
            algorithm = ALGORITHMS[args.algo or "ppo"]
            agent = algorithm(
                env, algorithm.config_type().replace(**settings), seed=args.seed or 0, **placement
            )
        with agent:
            check_unchanged(agent, settings, algorithm=args.algo, seed=args.seed)
            usual = _DEFAULT_STEPS[agent.algorithm]
            summary = run.train(
                agent,
                lambda: {"score": agent.evaluate().mean_return},
                steps=usual if args.steps is None and args.minutes is None else args.steps,
                minutes=args.minutes,
                evaluate_every=args.eval_every or usual // _EVALUATIONS_PER_DEFAULT_RUN,
            )
    return training_result(summary)


def _check_same_environment(path: Path, env: str) -> None:
    """Refuse to resume in another environment, whose scores couldn't be compared with the run's."""
    from tfharness import checkpoint
    from tfharness.agents.saved import agent_section

    with checkpoint.parsing(path):
        trained_on = agent_section(checkpoint.read(path, replay=False), path)["env"]
    if trained_on not in (None, env):
        raise ConfigError(
            f"This run's environment is {trained_on}, and resuming can't make it {env}. Start a "
            "new run."
        )


def add_to(commands: Commands) -> None:
    """Add the command and its arguments."""
    command = add_command(commands, "train", train)
    command.add_argument("env", metavar="ENV", help="an id, or module:function")
    command.add_argument(
        "--algo", type=str.lower, choices=list(_DEFAULT_STEPS), help="default: ppo"
    )
    add_training_flags(command, workers="none")
