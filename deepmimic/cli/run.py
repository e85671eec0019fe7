"""`deepmimic run`."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import math
import re
from typing import TYPE_CHECKING

from deepmimic.cli.character import clip_options
from deepmimic.cli.clips import part_files
from deepmimic.cli.common import (
    add_skill_and_policy,
    played_rules,
    routine_parts,
    skill_and_policy,
    training_advice,
)
from deepmimic.cli.viewing import add_view_flags
from deepmimic.viewing.view import MAX_SECONDS, View
from tfharness.errors import ConfigError, check_positive, warn
from tfharness.system.files import check_output
from tfharness.system.output import say
from tfharness.toolkit import Commands, Result, add_command, count

if TYPE_CHECKING:
    from deepmimic.skills.catalogue import Skill

_HEADLESS_SECONDS = 20.0
_VIDEO_SECONDS = 6.0
_WINDOW_HINT = "Space pauses, i takes one step, a click shoves, and the arrow keys steer."


def add_to(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "run", run)
    add_skill_and_policy(parser)
    parser.set_defaults(inputs=())  # the files that an arg file named
    add = parser.add_argument
    add("--video", metavar="F", help="write an .mp4 or a .gif; needs no display")
    display = parser.add_mutually_exclusive_group().add_argument
    display("--gui", action="store_true", help="open a window (the default, if there is a display)")
    display("--headless", action="store_true", help="open no window")
    add_view_flags(parser, "960x540 for a video")
    add("--no-reference", action="store_true", help="don't draw the clip beside the character")
    add(
        "--seconds",
        type=float,
        metavar="S",
        help="default: 20 headless, 6 of video, or a longer clip's length; no end in a window",
    )
    add(
        "--seed",
        type=count,
        metavar="N",
        help="start at random phases, and not at the clip's start",
    )
    add(
        "--headings",
        type=_headings,
        default=(),
        metavar="A,B,...",
        help="head each of these ways in turn, in degrees to the left (5 s each by default)",
    )
    # Before Python 3.14, argparse takes a value such as -45,90 for a flag.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    add("--save-motion", metavar="F", help="write the simulated motion as a clip, .bvh or .glb")
    add("--skeleton", metavar="F", help="put the saved motion on the skeleton of this BVH file")
    add("--overwrite", action="store_true", help="let --save-motion replace a motion's file")


def run(args: argparse.Namespace) -> Result:
    """Play a policy: in a window, as a video, or headless."""
    from deepmimic.motion import formats
    from deepmimic.playback import Playback
    from deepmimic.viewing.window import Window, has_display

    if args.seconds is not None:
        check_positive("--seconds", args.seconds, MAX_SECONDS)
    view = View(args.size, args.camera, reference=not args.no_reference)
    rules = played_rules(args)
    _check_outputs(args)
    wants_window = args.gui or not (args.headless or args.video or args.save_motion or args.json)
    has_window = wants_window and has_display()
    if args.gui and not has_window:
        raise ConfigError(
            "--gui needs a display, and none can be opened. Use --video FILE, or --headless."
        )

    skill, policy = skill_and_policy(args)
    seconds = args.seconds or _default_seconds(args, has_window, skill)
    with policy, contextlib.ExitStack() as stack:
        skeleton = None
        if args.skeleton is not None:
            skeleton = formats.read_skeleton(args.skeleton, skill.clip.character)
        window = None
        if has_window:
            window = Window(skill.clip, view)
            stack.callback(window.close)
            say(_WINDOW_HINT)
        elif wants_window:
            say(
                f"There is no display, so playing {seconds:g} s unseen. To watch, add --video FILE."
            )
        playback = Playback(skill, policy, seconds, args.seed, args.headings, **rules)
        stack.callback(playback.close)
        score = playback.play(view, window, args.video)
    if args.save_motion is not None:
        motion = playback.first_episode()
        if score.episodes > 1:
            warn(
                f"The saved motion is the first episode, which ended after {motion.duration:.1f} s."
            )
        formats.write_motion(motion, args.save_motion, skeleton)

    written = {
        key: path for key, path in (("video", args.video), ("motion", args.save_motion)) if path
    }
    lines = [f"{skill.name}: {score}"]
    if score.fall_time is None and playback.first_fall() is not None:
        lines.append(f"It fell {playback.first_fall():.1f} s after a start.")
    lines += training_advice(args, skill, score)
    lines += [f"Wrote {path}." for path in written.values()]
    return Result({"skill": skill.name, **dataclasses.asdict(score), **written}, "\n".join(lines))


def _headings(text: str) -> list[float]:
    with contextlib.suppress(ValueError):
        degrees = [float(word) for word in text.strip(" ,").split(",")]
        if all(map(math.isfinite, degrees)):
            return degrees
    raise argparse.ArgumentTypeError(f"{text!r} isn't a list of degrees, such as 0,90,-45")


def _default_seconds(args: argparse.Namespace, window: bool, skill: Skill) -> float:
    from deepmimic.playback import HEADING_SECONDS

    if window and not args.video:
        return math.inf
    if args.headings:
        return min(HEADING_SECONDS * len(args.headings), MAX_SECONDS)
    least = _VIDEO_SECONDS if args.video else _HEADLESS_SECONDS
    return min(max(least, skill.clip.duration), MAX_SECONDS)


def _check_outputs(args: argparse.Namespace) -> None:
    from deepmimic.motion.formats import check_motion_output
    from deepmimic.viewing.video import check_video

    inputs = [
        args.skill,
        args.policy,
        args.skeleton,
        getattr(args, "character", None),
        *args.inputs,
        *(part_files(routine_parts(args), clip_options(args)) if routine_parts(args) else []),
    ]
    if args.video is not None:
        check_video(args.video, args.size)
        check_output(args.video, "a video", inputs=inputs)
    if args.save_motion is not None:
        check_motion_output(args.save_motion, inputs, args.overwrite, args.skeleton is not None)
    elif args.skeleton is not None:
        raise ConfigError("--skeleton is for the saved motion. Add --save-motion FILE.bvh.")
