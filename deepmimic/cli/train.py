"""`deepmimic train`."""

from __future__ import annotations

import argparse

from deepmimic.cli.character import add_character_flags, clip_options
from deepmimic.cli.common import POLICY_HELP, add_engine_flag
from tfharness.toolkit import (
    Commands,
    Result,
    add_command,
    add_training_flags,
    load_tensorflow,
    settings_from,
    training_result,
)


def add_to(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "train", train)
    parser.add_argument(
        "skill",
        nargs="?",
        metavar="SKILL",
        help="a skill, a clip, a BVH file, or a folder or list of clips (default: with --resume, "
        "the run's own)",
    )
    add_character_flags(parser)
    add_engine_flag(parser, "bullet for a stock skill, and mujoco for a clip of your own")
    add_training_flags(parser, workers="all cores")
    parser.add_argument("--init-from", metavar="P", help=f"start from {POLICY_HELP}")
    parser.add_argument(
        "--from-scratch", action="store_true", help="start from random weights, not the base model"
    )
    parser.set_defaults(settings={})  # an arg file's, which --set overrides


def train(args: argparse.Namespace) -> Result:
    """Train a policy: a rehearsal in a learned model, and then PPO."""
    from deepmimic.episodes import describe_whole_clip
    from deepmimic.skills.catalogue import load_skills
    from deepmimic.training import train as training

    options = clip_options(args)
    if args.resume and args.skill and options.character is None:
        options = options._replace(character=training.character_of_run(args.out))
    skill = load_skills(args.skill, **options._asdict()) if args.skill else None
    settings = {**args.settings, **settings_from(args)}
    load_tensorflow()
    summary = training.train(
        skill,
        args.out,
        steps=args.steps,
        minutes=args.minutes,
        workers=args.workers,
        ray=args.ray,
        seed=args.seed,
        settings=settings,
        init_from=args.init_from,
        eval_every=args.eval_every,
        resume=args.resume,
        overwrite=args.overwrite,
        from_scratch=args.from_scratch,
        character=options.character,
        engine=args.engine,
    )
    result = training_result(summary)
    verdict = describe_whole_clip(summary["whole_clip"], summary["fall_time"])
    return result._replace(text=f"{result.text}\n{verdict}".rstrip())
