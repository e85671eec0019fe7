"""`tfharness import`."""

from __future__ import annotations

import argparse
from pathlib import Path

from tfharness.cli.arguments import importable
from tfharness.cli.command import Commands, Result, add_command
from tfharness.cli.startup import load_tensorflow
from tfharness.errors import ConfigError
from tfharness.system.files import check_output


def import_(args: argparse.Namespace) -> Result:
    """Turn another library's checkpoint, or any saved graph, into a policy."""
    from tfharness import checkpoint

    sources = [args.source, args.normalizer]
    if args.out.lower().endswith((".onnx", ".pb", ".zip")):
        raise ConfigError(
            f"import writes a .tfh file. `tfharness export` makes {args.out} of that."
        )
    check_output(args.out, "a policy alone", checkpoint.holds_only_policy, inputs=sources)
    if not args.overwrite:
        check_output(args.out, "an earlier import, and --overwrite wasn't given", _is_import)
    load_tensorflow()
    from tfharness.importers.loading import import_policy

    with import_policy(
        args.source,
        normalizer=args.normalizer,
        env=None if args.env is None else importable(args.env),
        activation=args.activation,
        lstm_gates=args.lstm_gates,
        policy_id=args.policy_id,
        scale_observations=args.scale_observations,
        normalize_actions=args.normalize_actions,
        inputs=args.inputs,
        outputs=args.outputs,
    ) as policy:
        policy.save(args.out)
        facts = {
            **policy.metadata["imported"],
            "observation_space": repr(policy.observation_space),
            "action_space": repr(policy.action_space),
            "state_size": policy.state_size,
        }
    lines = [f"  {name.replace('_', ' ')}: {value}" for name, value in facts.items() if value]
    return Result({"path": args.out, **facts}, "\n".join([f"Wrote {args.out}.", *lines]))


def _is_import(path: Path) -> bool:
    from tfharness import checkpoint

    return checkpoint.read(path)["policy"]["kind"] in ("imported", "graph")


def _yes_or_no(text: str) -> bool:
    if text.lower() not in ("yes", "no", "true", "false"):
        raise argparse.ArgumentTypeError(f"{text!r} is neither yes nor no")
    return text.lower() in ("yes", "true")


def _file_or_none(text: str) -> str | bool:
    return False if text.lower() == "none" else text


def add_to(commands: Commands) -> None:
    """Add the command and its arguments."""
    add = add_command(commands, "import", import_).add_argument
    add(
        "source",
        metavar="SOURCE",
        help="a file or folder of RLlib, Stable-Baselines 2, Baselines or Spinning Up, or a graph",
    )
    add("--out", required=True, metavar="FILE", help="the policy to write")
    add(
        "--normalizer",
        type=_file_or_none,
        metavar="FILE",
        help="VecNormalize's statistics, or none (default: looked for beside the model)",
    )
    add("--env", metavar="ENV", help="an id or module:function, for its spaces and for eval")
    add("--activation", type=str.lower, metavar="NAME", help="where the checkpoint doesn't say")
    add(
        "--lstm-gates",
        type=str.lower,
        choices=["sigmoid", "hard_sigmoid"],
        help="for RLlib's LSTM: sigmoid if trained on TF 2, hard_sigmoid on TF 1",
    )
    add(
        "--scale-observations",
        type=_yes_or_no,
        metavar="yes|no",
        help="whether a custom policy of Stable-Baselines passed scale=True",
    )
    add(
        "--normalize-actions",
        type=_yes_or_no,
        metavar="yes|no",
        help="RLlib's setting, where its params.json is lost",
    )
    add("--policy-id", metavar="ID", help="which policy of a multi-agent RLlib checkpoint")
    add(
        "--inputs",
        nargs="+",
        default=[],
        metavar="TENSOR",
        help="a graph's observation, then its states; also ROLE=TENSOR or TENSOR=NUMBER",
    )
    add(
        "--outputs",
        nargs="+",
        default=[],
        metavar="TENSOR",
        help="a graph's action, then its next states",
    )
    add("--overwrite", action="store_true", help="replace a trained policy in FILE")
