"""`deepmimic motion info`, `convert` and `preview`."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Any

from tfharness.errors import ConfigError, check_positive
from tfharness.toolkit import Commands, Result, add_command

_PREVIEW_SECONDS = 30.0


def info(args: argparse.Namespace) -> Result:
    """Show a motion's length and loop mode, and what looks wrong in it."""
    from deepmimic.motion.formats import read_motion
    from deepmimic.skills.catalogue import find_clip

    return Result(*_describe(read_motion(find_clip(args.file))))


def convert(args: argparse.Namespace) -> Result:
    """Retarget BVH to a clip, write a clip as BVH, or edit a clip."""
    from deepmimic.motion import editing, formats
    from deepmimic.motion.retarget.joint_map import read_joint_map
    from deepmimic.skills.catalogue import find_clip

    formats.check_motion_name(args.out)
    source = find_clip(args.file)
    report = {}
    lines = []
    if os.path.exists(args.out) and os.path.samefile(source, args.out):
        raise ConfigError(f"{args.out} is the input. Give another name, so that it isn't lost.")
    if formats.is_bvh(source):
        clip, error, findings = formats.convert_bvh(
            source, args.map and read_joint_map(args.map), args.up
        )
        report = {"error_degrees": error, **findings}
        lines.append(f"Mean limb-direction error: {error:.2f} degrees.")
    elif args.map or args.up:
        raise ConfigError(f"--map and --up are for BVH files, and {args.file} is a clip.")
    else:
        clip = formats.read_motion(source)

    if args.start is not None or args.end is not None:
        clip = editing.at_origin(editing.trim(clip, args.start or 0.0, args.end))
    if args.loop == "find":
        start, end = editing.find_loop(clip)
        clip = editing.at_origin(editing.trim(clip, start, end))
        lines.append(f"Found a cycle from {start:.2f} s to {end:.2f} s.")
    if args.loop:
        clip = editing.out_of_floor(editing.close_loop(clip))
    clip = editing.mirror(clip) if args.mirror else clip
    clip = clip if args.fps is None else editing.resample(clip, args.fps)
    data, text = _describe(clip)
    formats.write_motion(clip, args.out)
    return Result(
        {"path": args.out, **data, **report}, "\n".join([f"Wrote {args.out}: {text}", *lines])
    )


def preview(args: argparse.Namespace) -> Result:
    """Draw a motion as a contact sheet or a video, with no policy."""
    from deepmimic import playback
    from deepmimic.motion.formats import read_motion
    from deepmimic.skills.catalogue import find_clip

    clip = read_motion(find_clip(args.file))
    seconds = min(clip.duration, _PREVIEW_SECONDS) if args.seconds is None else args.seconds
    out = args.out or f"{Path(args.file).stem}.png"
    playback.preview(clip, out, check_positive("--seconds", seconds, playback.MAX_SECONDS))
    return Result(
        {"path": out, "seconds": seconds}, f"Wrote {out}: {seconds:.3g} s of {clip.duration:.3g} s."
    )


def _describe(clip: Any) -> tuple[dict[str, Any], str]:
    from deepmimic.motion.review import review

    data = {
        "frames": len(clip),
        "duration": clip.duration,
        "loop": clip.loop,
        "warnings": review(clip),
    }
    summary = (
        f"{len(clip):,} frames, {clip.duration:.3f} s, {'loops' if clip.loop else 'does not loop'}."
    )
    return data, "\n".join([summary, *(f"warning: {warning}" for warning in data["warnings"])])


def add_to(commands: Commands) -> None:
    """Adds `motion` and its subcommands."""
    parent = commands.add_parser("motion", help="Look at, convert and draw clips and BVH files.")
    subcommands = parent.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def with_file(name: str, handler: Any) -> Any:
        add = add_command(subcommands, name, handler).add_argument
        add("file", metavar="FILE", help="a clip, a BVH file or a skill")
        return add

    with_file("info", info)

    add = with_file("convert", convert)
    add("out", metavar="OUT", help="a clip (.txt or .json) or a .bvh file")
    add("--start", type=float, metavar="S", help="drop what comes before this second")
    add("--end", type=float, metavar="S", help="drop what comes after this second")
    add("--fps", type=float, metavar="N", help="resample to this many frames a second")
    add("--mirror", action="store_true", help="swap left and right")
    add(
        "--loop",
        nargs="?",
        const="find",
        choices=["find", "whole"],
        help="find a cycle, or take the whole, and close it",
    )
    add(
        "--map",
        metavar="MAP",
        help="name joints: left_ankle=Bone7,... or a JSON file of such pairs",
    )
    add(
        "--up",
        type=str.lower,
        metavar="AXIS",
        help="the file's up axis, such as z, if it is guessed wrongly",
    )

    add = with_file("preview", preview)
    add(
        "--out",
        "--video",
        metavar="F",
        help=".png or .jpg for a sheet, .mp4 or .gif for a video (default: FILE.png)",
    )
    add("--seconds", type=float, metavar="S", help="how much to draw (default: all, up to 30)")
