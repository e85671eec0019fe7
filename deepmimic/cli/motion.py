"""`deepmimic motion info`, `convert`, `join` and `preview`."""

from __future__ import annotations

import argparse
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Mapping

from deepmimic.cli.character import add_character_flags, clip_options
from deepmimic.cli.clips import joined, part_files, read_clip
from deepmimic.cli.viewing import add_view_flags
from deepmimic.viewing.view import MAX_SECONDS, View
from tfharness.errors import ConfigError, check_positive
from tfharness.system.files import check_output
from tfharness.toolkit import Commands, Result, add_command

if TYPE_CHECKING:
    from deepmimic.motion.clip import Clip

_PREVIEW_SECONDS = 30.0
_OUTPUT_HELP = "a clip (.txt, .json or .csv), a .bvh file or a .glb file"
_OVERWRITE_HELP = "replace a motion that has that name"


def add_to(commands: Commands) -> None:
    """Add `motion` and its subcommands."""
    parent = commands.add_parser("motion", help="Look at, convert, join and draw motions.")
    subcommands = parent.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def with_file(handler: Callable[[argparse.Namespace], Result]) -> argparse.ArgumentParser:
        parser = add_command(subcommands, handler.__name__, handler)
        parser.add_argument("file", metavar="FILE", help="a clip, a capture or a skill")
        add_character_flags(parser)
        return parser

    with_file(info)
    _add_convert_flags(with_file(convert))

    joining = add_command(subcommands, "join", join)
    add_character_flags(joining)
    add = joining.add_argument
    add("parts", nargs="+", metavar="FILE[:N]", help="a motion, and how many times to play it")
    add("--out", required=True, metavar="F", help=_OUTPUT_HELP)
    add("--overwrite", action="store_true", help=_OVERWRITE_HELP)

    parser = with_file(preview)
    parser.add_argument(
        "--out",
        "--video",
        metavar="F",
        help=".png or .jpg for a sheet, .mp4 or .gif for a video (default: FILE.png)",
    )
    parser.add_argument(
        "--seconds", type=float, metavar="S", help="how much to draw (default: all, up to 30)"
    )
    add_view_flags(parser, "960x540 for a video, 200x240 for each picture of a sheet")


def _add_convert_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("out", metavar="OUT", help=_OUTPUT_HELP)
    add("--overwrite", action="store_true", help=_OVERWRITE_HELP)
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
    add("--in-place", action="store_true", help="don't give a walk on the spot its travel back")
    add("--skeleton", metavar="F", help="put the motion on the skeleton of this BVH file")
    add("--clean", action="store_true", help="mend feet that float, sink or slide")
    add("--video", metavar="F", help="draw the source beside the result, as .mp4 or .gif")


def info(args: argparse.Namespace) -> Result:
    """Show a motion's length and loop mode, and what looks wrong in it."""
    return _describe(read_clip(args.file, clip_options(args)))


def convert(args: argparse.Namespace) -> Result:
    """Put a capture on a character, edit or mend a clip, or write it as BVH or glTF."""
    from deepmimic.character.loading import load_character
    from deepmimic.motion import formats, planting
    from deepmimic.motion.retarget.joint_map import read_joint_map
    from deepmimic.motion.retarget.to_biped import limb_error
    from deepmimic.skills.catalogue import find_clip
    from deepmimic.viewing import preview, video

    options = clip_options(args)
    character = load_character(options.character)
    path = find_clip(args.file, options.character)
    inputs = [path, args.map, args.skeleton, args.character]
    formats.check_motion_output(args.out, inputs, args.overwrite, args.skeleton is not None)
    if args.video is not None:
        video.check_video(args.video)
        check_output(args.video, "a video", inputs=inputs)
    joint_map = read_joint_map(args.map) if args.map else None
    read = formats.read_source(path, character, *options[1:], joint_map, args.up, args.in_place)
    is_capture = read.error_degrees is not None
    if (args.map or args.up) and not is_capture and args.skeleton is None:
        raise ConfigError(f"--map and --up are for captures, and {args.file} is a clip.")
    skeleton = None
    if args.skeleton is not None:
        # With two different skeletons, --map and --up describe the one that is converted.
        is_another = is_capture and os.path.realpath(path) != os.path.realpath(args.skeleton)
        hints = (None, None) if is_another else (joint_map, args.up)
        skeleton = formats.read_skeleton(args.skeleton, character, *hints)

    source, notes = _edit(read.clip, args)
    clip = formats.on_character(source, character)
    if args.clean and clip is source:  # a retargeted clip is clean already
        clip = planting.clean(source)
    error = read.error_degrees
    if clip is not source and (is_capture or source.character != character):
        error = (error or 0.0) + limb_error(source, clip)
    clip = formats.as_written(clip, args.out)
    described = _describe(clip)
    if args.video is not None:
        preview.side_by_side([source, clip], args.video, min(clip.duration, MAX_SECONDS))
        notes.append(f"Wrote {args.video}.")
    formats.write_motion(clip, args.out, skeleton)
    report = {} if error is None else {"limb_error": error, "error_degrees": error, **read.findings}
    text = "\n".join([f"Wrote {args.out}: {described.text}", *_conversion_lines(report), *notes])
    return Result({"path": args.out, **described.data, **report}, text)


def join(args: argparse.Namespace) -> Result:
    """Make one clip from several, blended where their poses match."""
    from deepmimic.motion import formats

    options = clip_options(args)
    formats.check_motion_output(args.out, part_files(args.parts, options), args.overwrite)
    clip = joined(args.parts, options)
    described = _describe(clip)
    formats.write_motion(clip, args.out)
    return Result({"path": args.out, **described.data}, f"Wrote {args.out}: {described.text}")


def preview(args: argparse.Namespace) -> Result:
    """Draw a motion as a contact sheet or a video, with no policy."""
    from deepmimic.viewing import preview
    from deepmimic.viewing.video import is_contact_sheet

    view = View(args.size, args.camera)
    clip = read_clip(args.file, clip_options(args))
    out = f"{Path(args.file).stem}.png" if args.out is None else args.out
    if args.out is None:  # a file that the user didn't name stays, unless we drew it
        check_output(out, "a preview of ours", is_contact_sheet, inputs=[args.file])
    check_output(out, "a picture", inputs=[args.file])
    seconds = min(clip.duration, _PREVIEW_SECONDS) if args.seconds is None else args.seconds
    preview.preview(clip, out, check_positive("--seconds", seconds, MAX_SECONDS), view)
    return Result(
        {"path": out, "seconds": seconds}, f"Wrote {out}: {seconds:.3g} s of {clip.duration:.3g} s."
    )


def _edit(clip: Clip, args: argparse.Namespace) -> tuple[Clip, list[str]]:
    """The clip as the flags ask for it, and what there is to say about that."""
    from deepmimic.motion import editing, loops
    from deepmimic.motion.grounding import out_of_floor
    from deepmimic.motion.placing import at_origin

    notes = []
    if args.start is not None or args.end is not None:
        clip = at_origin(editing.trim(clip, args.start or 0.0, args.end))
    if args.loop == "find":
        start, end = loops.find_loop(clip)
        clip = at_origin(editing.trim(clip, start, end))
        notes.append(f"Found a cycle from {start:.2f} s to {end:.2f} s.")
    if args.loop:
        clip = out_of_floor(loops.close_loop(clip))
    if args.mirror:
        clip = editing.mirror(clip)
    if args.fps is not None:
        clip = editing.resample(clip, args.fps)
    return clip, notes


def _conversion_lines(report: Mapping[str, Any]) -> list[str]:
    lines = []
    if "joints" in report:
        pairs = [f"{part}={name}" for part, name in report["joints"].items()]
        lines.append(f"The joints, as --map would name them (up is {report['up']}):")
        lines += ["  " + ", ".join(pairs[first : first + 3]) for first in range(0, len(pairs), 3)]
    if "limb_error" in report:
        lines.append(f"Mean limb-direction error: {report['limb_error']:.2f} degrees.")
    return lines


def _describe(clip: Clip) -> Result:
    from deepmimic.motion.contact import foot_slip
    from deepmimic.motion.review import review

    slip = foot_slip(clip)
    depth = max(0.0, -float(clip.clearances().min()))
    turn = math.degrees(clip.turn)
    warnings = review(clip)
    repeats = "loops" if clip.loop else "does not loop"
    if turn:
        repeats += f", turning {abs(turn):.0f} degrees {'left' if turn > 0 else 'right'}"
    lines = [
        f"{len(clip):,} frames, {clip.duration:.3f} s, {repeats}.",
        f"Foot slip: {100 * slip:.1f} cm a second on the floor.",
        f"Penetration: {100 * depth:.1f} cm into the floor, at most.",
        *(f"warning: {warning}" for warning in warnings),
    ]
    data = {"frames": len(clip), "duration": clip.duration, "loop": clip.loop}
    data.update(turn_degrees=turn, foot_slip=slip, penetration=depth)
    return Result({**data, "warnings": warnings}, "\n".join(lines))
