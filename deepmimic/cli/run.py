"""`deepmimic run`."""

from __future__ import annotations

import argparse
import dataclasses
import math

from deepmimic.cli.common import add_skill_and_policy, skill_and_policy
from tfharness.errors import ConfigError, check_positive
from tfharness.toolkit import Result, add_command, count, say

_HEADLESS_SECONDS, _VIDEO_SECONDS = 20.0, 6.0


def add_to(commands: argparse._SubParsersAction) -> None:
    """Add the command."""
    parser = add_command(commands, "run", run)
    add_skill_and_policy(parser)
    add, display = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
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
    skill, policy = skill_and_policy(args)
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
