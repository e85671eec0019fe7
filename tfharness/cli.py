"""The `tfharness` command. Handlers import what they need, so `--help` and `doctor` need little."""

from __future__ import annotations

import argparse
import os
import sys
from typing import Any, Sequence

from tfharness import __version__
from tfharness.commandline import (
    FAILED,
    Parser,
    Result,
    add_command,
    add_training_flags,
    count,
    execute,
    load_tensorflow,
    settings_from,
    training_result,
)
from tfharness.errors import ConfigError

_DEFAULT_STEPS = {"ppo": 100_000, "td3": 20_000, "ddpg": 20_000}
_EVALUATIONS_PER_DEFAULT_RUN = 5


def train(args: argparse.Namespace) -> Result:
    """Train an agent on a gym or gymnasium environment."""
    from tfharness.runs import Run, check_limits, check_unchanged

    check_limits(args.steps, args.minutes, args.eval_every)
    settings, env = settings_from(args), _importable(args.env)
    placement = {"workers": args.workers or 0, "ray": args.ray}
    with Run(args.out, resume=args.resume, overwrite=args.overwrite) as run:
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


def evaluate(args: argparse.Namespace) -> Result:
    """Play a checkpoint's policy with no noise."""
    from tfharness import checkpoint
    from tfharness.rollout.evaluation import evaluate

    path = checkpoint.locate(args.checkpoint, checkpoint.BEST)
    content = checkpoint.read(path)
    load_tensorflow()
    from tfharness.agents.base import saved_env
    from tfharness.policies.loading import restore_policy

    env = _importable(args.env or saved_env(content.get("agent", {"env": None}), path))
    with restore_policy(content, path) as policy:
        result = evaluate(policy, env, args.episodes, args.seed)
    data = {"mean_return": result.mean_return, "episodes": args.episodes}
    return Result(
        {**data, "returns": result.returns.tolist(), "lengths": result.lengths.tolist()},
        f"Mean return {result.mean_return:.5g} (std {result.returns.std():.3g}) over "
        f"{args.episodes} episodes.",
    )


def inspect(args: argparse.Namespace) -> Result:
    """Show what a checkpoint holds, its replay buffer included."""
    from tfharness.inspection import inspect_checkpoint

    return Result(*inspect_checkpoint(args.checkpoint, args.replay))


def plot(args: argparse.Namespace) -> Result:
    """Draw the learning curves of one or more runs."""
    from tfharness import metrics

    first = args.runs[0]
    out = args.out or os.path.join(
        first if os.path.isdir(first) else os.path.dirname(first), "curves.png"
    )
    return Result(
        {"picture": out, "metrics": metrics.plot(args.runs, out, args.metric)}, f"Wrote {out}."
    )


def export(args: argparse.Namespace) -> Result:
    """Write a policy as a SavedModel or a frozen graph."""
    load_tensorflow()
    from tfharness.policies.export import export_policy
    from tfharness.policies.loading import load_policy

    with load_policy(args.checkpoint) as policy:
        written = export_policy(policy, args.out, args.format)
    lines = [
        f"  {side[:-1]} {name}: {spec}"
        for side in ("inputs", "outputs")
        for name, spec in written[side].items()
    ]
    return Result({"path": args.out, **written}, "\n".join([f"Wrote {args.out}.", *lines]))


def doctor(args: argparse.Namespace) -> Result:
    """Check this install, and say how to cure it."""
    from tfharness.doctor import examine, format_report

    report = examine()
    return Result(report, format_report(report), 0 if report["ok"] else FAILED)


def record(args: argparse.Namespace) -> Result:
    """Run a fixed workload and store its tensors, for `diff`."""
    load_tensorflow()
    from tfharness.workload import record_workload

    recording = record_workload()
    recording.save(args.file)
    data = {"path": args.file, "tensors": len(recording.tensors), "versions": recording.versions}
    return Result(data, f"Wrote {len(recording.tensors)} tensors to {args.file}.")


def diff(args: argparse.Namespace) -> Result:
    """Compare two recordings, and exit with 1 if they differ past a tolerance."""
    from tfharness.recording import Recording

    comparison = Recording.load(args.first).compare(Recording.load(args.second), args.tolerance)
    return Result(comparison.to_dict(), str(comparison), 0 if comparison.ok else FAILED)


def _importable(env: str) -> str:
    """`module:function` should find a module in the current folder, as `python -m` would."""
    if not env:
        raise ConfigError("The environment's id is empty.")
    if ":" in env:
        sys.path.append(os.getcwd())
    return env


def build_parser() -> Parser:
    parser = Parser(
        prog="tfharness", description="Graph-mode reinforcement learning on TF 1.15 and TF 2."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    checkpoint: Any = {"metavar": "CHECKPOINT", "help": "a checkpoint or a run folder"}

    command = add_command(commands, "train", train)
    command.add_argument("env", metavar="ENV", help="an id, or module:function")
    command.add_argument(
        "--algo", type=str.lower, choices=list(_DEFAULT_STEPS), help="default: ppo"
    )
    add_training_flags(command, workers="none")

    add = add_command(commands, "eval", evaluate).add_argument
    add("checkpoint", **checkpoint)
    add("--env", metavar="ENV", help="default: the id that it was trained on")
    add("--episodes", type=count, default=10, metavar="N", help="default: 10")
    add("--seed", type=count, default=0, metavar="N", help="default: 0")

    add = add_command(commands, "inspect", inspect).add_argument
    add("checkpoint", **checkpoint)
    add("--replay", metavar="FILE", help="write the replay buffer to this .npz or .csv file")

    add = add_command(commands, "plot", plot).add_argument
    add("runs", nargs="+", metavar="RUN", help="a run folder, or its metrics.jsonl")
    add("--out", metavar="FILE", help="default: curves.png in the first run's folder")
    add("--metric", action="append", metavar="NAME", help="a metric to draw; may be repeated")

    add = add_command(commands, "export", export).add_argument
    add("checkpoint", **checkpoint)
    add("out", metavar="OUT", help="a folder for a SavedModel, or a .pb file for a frozen graph")
    add("--format", choices=["saved_model", "frozen"], help="default: by OUT's suffix")

    add_command(commands, "doctor", doctor)
    add_command(commands, "record", record).add_argument("file", metavar="FILE")

    add = add_command(commands, "diff", diff).add_argument
    add("first", metavar="A")
    add("second", metavar="B")
    add("--tolerance", type=float, metavar="T", help="default: the one recorded with each tensor")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    return execute(lambda: parser.parse_args(argv), parser)
