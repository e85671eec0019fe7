"""`deepmimic list`, `run`, `eval` and `train`."""

from __future__ import annotations

import argparse
import dataclasses
import math
from typing import Any

from tfharness.errors import ConfigError, check_integer, check_positive
from tfharness.system.tables import format_table
from tfharness.toolkit import (
    Result,
    add_command,
    add_training_flags,
    count,
    load_tensorflow,
    say,
    settings_from,
    training_result,
)

_DEFAULT_SKILL = "backflip"
_HEADLESS_SECONDS, _VIDEO_SECONDS = 20.0, 6.0
_PUSH_DIRECTIONS = {"forward": (1, 0), "sideways": (0, 1), "backward": (-1, 0), "left": (0, -1)}


def list_skills(args: argparse.Namespace) -> Result:
    """Show the skills, which of them have policies, and their scores."""
    from deepmimic.legacy.checkpoint import shipped_prefix
    from deepmimic.skills.catalogue import CATALOGUE, load_skill, policy_path
    from tfharness import checkpoint

    skills, rows = [], []
    for name in CATALOGUE:
        clip, ours, theirs = (
            load_skill(name).clip,
            policy_path(name).exists(),
            shipped_prefix(name) is not None,
        )
        result = (
            checkpoint.read(policy_path(name))["policy"]["metadata"]["evaluation"] if ours else {}
        )
        policies = ["ours"] * ours + ["pybullet"] * theirs
        facts = {"name": name, "duration": clip.duration, "loop": clip.loop, "policies": policies}
        skills.append({**facts, "score": result.get("score"), "survived": result.get("survived")})
        figures = (
            [f"{result['score']:.2f}", f"{result['survived']}/{result['episodes']}"] if ours else []
        )
        rows.append(
            [
                name,
                f"{clip.duration:.1f} s" + ", loops" * clip.loop,
                ", ".join(policies) or "needs training",
                *figures,
            ]
        )
    table = format_table(("skill", "clip", "policy", "our score", "survived"), rows)
    return Result({"skills": skills}, f"{table}\n\nTrain one with: deepmimic train SKILL --out DIR")


def run(args: argparse.Namespace) -> Result:
    """Play a policy: in a window, as a video, or headless."""
    from deepmimic import playback
    from deepmimic.motion.formats import check_motion_name
    from deepmimic.viewing import video
    from deepmimic.viewing.window import has_display

    if args.seconds is not None:
        check_positive("--seconds", args.seconds, playback.MAX_SECONDS)
    for path, check in (
        (args.video, video.check_video_name),
        (args.save_motion, check_motion_name),
    ):
        if path is not None:
            check(path)
    wants_window = args.gui or not (args.headless or args.video or args.save_motion or args.json)
    window = wants_window and has_display()
    if args.gui and not window:
        raise ConfigError(
            "--gui needs a display, and none can be opened. Use --video FILE, or --headless."
        )
    skill, policy = _skill_and_policy(args)
    seconds = args.seconds or (
        _VIDEO_SECONDS if args.video else math.inf if window else _HEADLESS_SECONDS
    )
    if wants_window:
        hint = f"There is no display, so playing {seconds:g} s unseen. To watch, add --video FILE."
        say("Space pauses, i takes one step, and closing the window ends." if window else hint)
    with policy:
        score = playback.play(
            skill,
            policy,
            seconds,
            seed=args.seed,
            window=window,
            video_path=args.video,
            motion_path=args.save_motion,
        )
    written = {
        key: path for key, path in (("video", args.video), ("motion", args.save_motion)) if path
    }
    lines = [f"{skill.name}: {score}", *(f"Wrote {path}." for path in written.values())]
    return Result({"skill": skill.name, **dataclasses.asdict(score), **written}, "\n".join(lines))


def evaluate(args: argparse.Namespace) -> Result:
    """Score a policy over episodes from evenly spaced phases."""
    from deepmimic import evaluation
    from deepmimic.sim.rules import Rules
    from tfharness.system.machine import usable_cores
    from tfharness.system.progress import progress_bar

    check_integer("--episodes", args.episodes, 1, evaluation.MAX_EPISODES)
    push = Rules(
        push=tuple(args.push * part for part in _PUSH_DIRECTIONS[args.push_direction])
    ).push
    skill, policy = _skill_and_policy(args)
    workers = usable_cores() if args.workers is None else args.workers
    with policy, progress_bar(args.episodes, "episode") as bar:
        score = evaluation.evaluate(
            skill,
            policy,
            args.episodes,
            phase_offset=args.phase_offset,
            workers=workers,
            progress=bar.update,
            push=push,
        )
    return Result({"skill": skill.name, **dataclasses.asdict(score)}, f"{skill.name}: {score}")


def train(args: argparse.Namespace) -> Result:
    """Train a policy: a rehearsal in a learned model, and then PPO."""
    from deepmimic import training
    from deepmimic.skills.catalogue import load_skill

    skill, settings = args.skill and load_skill(args.skill), settings_from(args)
    names = [
        "steps",
        "minutes",
        "workers",
        "ray",
        "seed",
        "init_from",
        "eval_every",
        "resume",
        "overwrite",
    ]
    options = {name: getattr(args, name) for name in names}
    load_tensorflow()
    return training_result(
        training.train(skill, args.out, settings={**args.settings, **settings}, **options)
    )


def _skill_and_policy(args: argparse.Namespace) -> tuple[Any, Any]:
    """With no skill named, it is the one that the policy carries."""
    from deepmimic import policies
    from deepmimic.skills.catalogue import load_skill

    named, source = args.skill, args.policy
    if source is None and policies.is_policy(named):
        named, source = None, named
    skill = load_skill(named or _DEFAULT_SKILL)
    path = policies.find_policy(skill, source)
    load_tensorflow()
    policy = policies.open_policy(path)
    if named is None:
        return policies.trained_skill(policy.metadata) or policies.skill_in_name(
            path
        ) or skill, policy
    policies.warn_if_other_clip(skill, policy)
    return skill, policy


def add_commands(commands: Any) -> None:
    def with_skill(name: str, handler: Any, default: str) -> argparse.ArgumentParser:
        parser = add_command(commands, name, handler)
        parser.add_argument(
            "skill",
            nargs="?",
            metavar="SKILL",
            help=f"a skill, a clip or a BVH file (default: {default})",
        )
        return parser

    add_command(commands, "list", list_skills)
    policy = "a checkpoint, a run folder, a pybullet .ckpt prefix, or the word pybullet"

    parser = with_skill("run", run, f"the policy's own, or {_DEFAULT_SKILL}")
    add, display = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("--policy", metavar="P", help=policy)
    add("--video", metavar="F", help="write an .mp4 or a .gif; needs no display")
    display("--gui", action="store_true", help="open a window (the default, if there is a display)")
    display("--headless", action="store_true", help="open no window")
    add(
        "--seconds",
        type=float,
        metavar="S",
        help="default: 20 headless, 6 of video, no end in a window",
    )
    add(
        "--seed",
        type=count,
        metavar="N",
        help="start at random phases, and not at the clip's start",
    )
    add("--save-motion", metavar="F", help="write the simulated motion as a clip (.txt) or as .bvh")

    add = with_skill("eval", evaluate, f"the policy's own, or {_DEFAULT_SKILL}").add_argument
    add("--policy", metavar="P", help=policy)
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
        choices=list(_PUSH_DIRECTIONS),
        default="forward",
        help="default: forward",
    )
    add("--workers", type=count, metavar="N", help="default: all cores")

    parser = with_skill("train", train, "with --resume, the run's own")
    add_training_flags(parser, workers="all cores")
    parser.add_argument("--init-from", metavar="P", help=f"start from {policy}")
    parser.set_defaults(settings={})
