"""`tfharness train`."""

from __future__ import annotations

import argparse
import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, Mapping

from tfharness.cli.arguments import add_env_arguments, env_arguments, importable
from tfharness.cli.command import Commands, Result, add_command
from tfharness.cli.startup import load_tensorflow
from tfharness.cli.training import add_training_flags, settings_from, training_result
from tfharness.errors import ConfigError

if TYPE_CHECKING:
    from tfharness.agents.base import Agent

_DEFAULT_STEPS = {"ppo": 100_000, "td3": 20_000, "ddpg": 20_000}
_EVALUATIONS_PER_DEFAULT_RUN = 5
#: The key of `agent.metadata` for the `env` and `env_kwargs` that a run is scored on.
_SCORED_ON = "scored_on"


def train(args: argparse.Namespace) -> Result:
    """Train an agent on a gym or gymnasium environment."""
    from tfharness.runs.loop import Run, check_limits

    check_limits(args.steps, args.minutes, args.eval_every)
    importable(args.env)
    if args.resume and args.init_from is not None:
        raise ConfigError("--init-from starts a new run. Leave it out with --resume.")
    with Run(
        args.out, resume=args.resume, overwrite=args.overwrite, inputs=[args.init_from]
    ) as run:
        with _resume(args, run.latest) if args.resume else _start(args) as agent:
            usual = _DEFAULT_STEPS[agent.algorithm]
            summary = run.train(
                agent,
                lambda: _score(agent),
                steps=usual if args.steps is None and args.minutes is None else args.steps,
                minutes=args.minutes,
                evaluate_every=args.eval_every or usual // _EVALUATIONS_PER_DEFAULT_RUN,
            )
    return training_result(summary)


def _start(args: argparse.Namespace) -> Agent:
    settings = settings_from(args)
    scored_on = _scored_on(args)
    options = {
        "seed": args.seed or 0,
        "workers": args.workers or 0,
        "ray": args.ray,
        "env_kwargs": env_arguments("--env-arg", args.env_arg),
    }
    load_tensorflow()
    from tfharness.agents.loading import ALGORITHMS, algorithm_for

    if args.init_from is None:
        algorithm = ALGORITHMS[args.algo or "ppo"]
        agent = algorithm(args.env, algorithm.config_type().replace(**settings), **options)
    else:
        algorithm = ALGORITHMS[args.algo or algorithm_for(args.init_from)]
        agent = algorithm.from_policy(args.init_from, args.env, settings, **options)
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(agent)
        agent.metadata.pop(_SCORED_ON, None)  # the earlier run's, after --init-from
        if scored_on:
            agent.evaluate(1, max_steps=1, **scored_on)  # a mistake should show before training
            agent.metadata[_SCORED_ON] = scored_on
        on_failure.pop_all()
    return agent


def _resume(args: argparse.Namespace, path: Path) -> Agent:
    from tfharness.runs.loop import check_unchanged

    settings = settings_from(args)
    _check_same_environments(args, path)
    load_tensorflow()
    from tfharness.agents.loading import load_agent

    agent = load_agent(path, args.env, workers=args.workers or 0, ray=args.ray)
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(agent)
        check_unchanged(agent, settings, algorithm=args.algo, seed=args.seed)
        on_failure.pop_all()
    return agent


def _scored_on(args: argparse.Namespace) -> dict[str, Any]:
    """Return the arguments of `Agent.evaluate` that --eval-env and --eval-env-arg ask for."""
    env_kwargs = env_arguments("--eval-env-arg", args.eval_env_arg)
    scored_on: dict[str, Any] = {"env_kwargs": env_kwargs} if env_kwargs else {}
    if args.eval_env not in (None, args.env):
        scored_on["env"] = importable(args.eval_env)
    return scored_on


def _score(agent: Agent) -> dict[str, float]:
    evaluation = agent.evaluate(**agent.metadata.get(_SCORED_ON, {}))
    info = {f"eval_info/{name}": mean for name, mean in evaluation.mean_info.items()}
    return {"score": evaluation.mean_return, **info}


def _check_same_environments(args: argparse.Namespace, path: Path) -> None:
    """Refuse to resume in other environments, whose scores couldn't be compared with the run's."""
    from tfharness import checkpoint
    from tfharness.agents.saved import agent_section

    content = checkpoint.read(path, replay=False)
    with checkpoint.parsing(path):
        saved = agent_section(content, path)
        scored_on = content["policy"]["metadata"].get(_SCORED_ON, {})
        began_with = _as_flags(
            saved["env"] or args.env,
            saved.get("env_kwargs", {}),
            scored_on.get("env", args.env),
            scored_on.get("env_kwargs", {}),
        )
        # Such a name imports a module, and opening a file must never run code.
        needs_naming = ":" in scored_on.get("env", "")
    if needs_naming and args.eval_env is None:
        raise ConfigError(f"This run is scored on {scored_on['env']}. Give --eval-env again.")
    asked = _as_flags(
        args.env,
        env_arguments("--env-arg", args.env_arg),
        args.eval_env,
        env_arguments("--eval-env-arg", args.eval_env_arg),
    )
    for flag, value in asked.items():
        if began_with.get(flag) != value:
            raise ConfigError(
                f"This run's {flag} is {began_with.get(flag, 'not set')}, and resuming can't make "
                f"it {value}. Start a new run from it with --init-from."
            )


def _as_flags(
    env: str,
    env_kwargs: Mapping[str, object],
    eval_env: str | None,
    eval_env_kwargs: Mapping[str, object],
) -> dict[str, str]:
    """Name each value as the command line does."""
    flags = {"environment": env}
    if eval_env is not None:
        flags["--eval-env"] = eval_env
    for flag, values in (("--env-arg", env_kwargs), ("--eval-env-arg", eval_env_kwargs)):
        flags.update({f"{flag} {name}": repr(value) for name, value in values.items()})
    return flags


def add_to(commands: Commands) -> None:
    """Add the command and its arguments."""
    command = add_command(commands, "train", train)
    add = command.add_argument
    add("env", metavar="ENV", help="an id, or module:function")
    add("--algo", type=str.lower, choices=list(_DEFAULT_STEPS), help="default: ppo, or P's own")
    add_training_flags(command, workers="none")
    add("--init-from", metavar="P", help="start from a checkpoint, run folder or imported policy")
    add_env_arguments(command, "--env-arg", "an argument for making ENV")
    add("--eval-env", metavar="ENV", help="score on this environment, such as held-out data")
    add_env_arguments(
        command, "--eval-env-arg", "an argument for --eval-env, or a changed one for scoring on ENV"
    )
