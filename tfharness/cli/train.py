"""`tfharness train`."""

from __future__ import annotations

import argparse
import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfharness.cli.arguments import add_env_arguments, assignments, importable
from tfharness.cli.command import Commands, Result, add_command
from tfharness.cli.startup import load_tensorflow
from tfharness.cli.training import add_training_flags, settings_from, training_result
from tfharness.errors import ConfigError

if TYPE_CHECKING:
    from tfharness.agents.base import Agent

_DEFAULT_STEPS = {"ppo": 100_000, "td3": 20_000, "ddpg": 20_000, "sac": 20_000, "dqn": 50_000}
_EVALUATIONS_PER_DEFAULT_RUN = 5
#: The key of `agent.metadata` for the `env` and the `env_kwarg_names` that a run is scored on.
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
    eval_env_kwargs = assignments("--eval-env-arg", args.eval_env_arg)
    options = {
        "seed": args.seed or 0,
        "workers": args.workers or 0,
        "ray": args.ray,
        "env_kwargs": assignments("--env-arg", args.env_arg),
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
        if eval_env_kwargs or args.eval_env not in (None, args.env):
            env = None if args.eval_env in (None, args.env) else importable(args.eval_env)
            # A mistake should show before training.
            agent.evaluate(1, max_steps=1, env=env, env_kwargs=eval_env_kwargs)
            agent.metadata[_SCORED_ON] = {"env": env, "env_kwarg_names": list(eval_env_kwargs)}
            agent.eval_env_kwargs = eval_env_kwargs
        on_failure.pop_all()
    return agent


def _resume(args: argparse.Namespace, path: Path) -> Agent:
    from tfharness.runs.loop import check_unchanged

    settings = settings_from(args)
    env_kwargs, eval_env_kwargs = _same_environments(args, path)
    load_tensorflow()
    from tfharness.agents.loading import load_agent

    agent = load_agent(
        path, args.env, workers=args.workers or 0, ray=args.ray, env_kwargs=env_kwargs
    )
    agent.eval_env_kwargs = eval_env_kwargs
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(agent)
        check_unchanged(agent, settings, algorithm=args.algo, seed=args.seed)
        on_failure.pop_all()
    return agent


def _score(agent: Agent) -> dict[str, float]:
    from tfharness.system.seeding import derive_seed

    evaluation = agent.evaluate(
        # The best checkpoint was lucky in these episodes, so no later evaluation may play them.
        seed=derive_seed(agent.seed, "choosing the best"),
        env=agent.metadata.get(_SCORED_ON, {}).get("env"),
        env_kwargs=agent.eval_env_kwargs,
    )
    info = {f"eval_info/{name}": mean for name, mean in evaluation.mean_info.items()}
    return {"score": evaluation.mean_return, **info}


def _same_environments(args: argparse.Namespace, path: Path) -> list[dict[str, Any]]:
    """Return the arguments for training and for scoring, which a resumed run can't change."""
    from tfharness import checkpoint
    from tfharness.agents.arguments import require_all, saved_values
    from tfharness.agents.saved import agent_section

    content = checkpoint.read(path, replay=False)
    with checkpoint.parsing(path):
        saved = agent_section(content, path)
        scored_on = content["policy"]["metadata"].get(_SCORED_ON, {})
        eval_env = scored_on.get("env") or args.env
    _require_same("environment", saved["env"] or args.env, args.env)
    _require_same("--eval-env", eval_env, args.eval_env or eval_env)
    # Such a name imports a module, and opening a file must never run code.
    if ":" in eval_env and eval_env not in (args.env, args.eval_env):
        raise ConfigError(f"This run is scored on {eval_env}. Give --eval-env again.")
    importable(eval_env)
    arguments = []
    for group, flag, words, names in (
        ("env_kwargs", "--env-arg", args.env_arg, saved["env_kwarg_names"]),
        (
            "eval_env_kwargs",
            "--eval-env-arg",
            args.eval_env_arg,
            scored_on.get("env_kwarg_names", []),
        ),
    ):
        values = saved_values(content, path, group)
        for name, value in assignments(flag, words).items():
            began_with = repr(values.setdefault(name, value)) if name in names else "not set"
            _require_same(f"{flag} {name}", began_with, repr(value))
        require_all(names, values, path, flag)
        arguments.append({name: values[name] for name in names})
    return arguments


def _require_same(what: str, began_with: str, asked: str) -> None:
    if began_with != asked:
        raise ConfigError(
            f"This run's {what} is {began_with}, and resuming can't make it {asked}. Start a new "
            "run from it with --init-from."
        )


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
