"""`deepmimic motion info`, `convert`, `join` and `preview`."""

from __future__ import annotations

import argparse
import math
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Callable

from deepmimic.cli.character import ClipOptions, add_character_flags, clip_options
from deepmimic.cli.viewing import add_view_flags
from deepmimic.viewing.view import MAX_SECONDS, View
from tfharness.errors import ConfigError, check_positive
from tfharness.system.files import check_output
from tfharness.toolkit import Commands, Result, add_command

if TYPE_CHECKING:
    from deepmimic.motion.clip import Clip
    from deepmimic.motion.retarget.to_humanoid import Retargeted

_PREVIEW_SECONDS = 30.0
_OUTPUT_HELP = "a clip (.txt, .json or .csv), a .bvh file or a .glb file"
_OVERWRITE_HELP = "replace a motion that has that name"


def add_to(commands: Commands) -> None:
    """Add `motion` and its subcommands."""
    parent = commands.add_parser("motion", help="Look at, convert, join and draw motions.")
    subcommands = parent.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def with_file(handler: Callable[[argparse.Namespace], Result]) -> argparse.ArgumentParser:
        parser = add_command(subcommands, handler.__name__, handler)
        parser.add_argument("file", metavar="FILE", help="a clip, a BVH file or a skill")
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


def info(args: argparse.Namespace) -> Result:
    """Show a motion's length and loop mode, and what looks wrong in it."""
    return _describe(_read(args.file, clip_options(args)))


def convert(args: argparse.Namespace) -> Result:
    """Turn BVH into a clip, edit a clip, or write it as BVH or glTF."""
    from deepmimic.motion import formats
    from deepmimic.motion.retarget.joint_map import read_joint_map
    from deepmimic.skills.catalogue import find_clip

    options = clip_options(args)
    source = find_clip(args.file, options.character)
    inputs = [source, args.map, args.skeleton, args.character]
    formats.check_motion_output(args.out, inputs, args.overwrite, args.skeleton is not None)
    joint_map = read_joint_map(args.map) if args.map else None
    report: dict[str, object] = {}
    lines = []
    is_bvh = formats.is_bvh(source)
    if is_bvh:
        converted = formats.convert_bvh(
            source, joint_map, args.up, options.character, args.in_place
        )
        clip = converted.clip
        report = {"error_degrees": converted.error_degrees, **converted.findings}
        lines += _conversion_lines(converted)
    elif (args.map or args.up) and args.skeleton is None:
        raise ConfigError(f"--map and --up are for BVH files, and {args.file} is a clip.")
    else:
        clip = _read(args.file, options)

    skeleton = None
    if args.skeleton is not None:
        # With two different BVH files, --map and --up describe the one that is converted.
        is_another = is_bvh and os.path.realpath(source) != os.path.realpath(args.skeleton)
        hints = (None, None) if is_another else (joint_map, args.up)
        skeleton = formats.read_skeleton(args.skeleton, clip.character, *hints)
    clip, notes = _edit(clip, args)
    clip = formats.as_written(clip, args.out)
    described = _describe(clip)
    formats.write_motion(clip, args.out, skeleton)
    text = "\n".join([f"Wrote {args.out}: {described.text}", *lines, *notes])
    return Result({"path": args.out, **described.data, **report}, text)


def join(args: argparse.Namespace) -> Result:
    """Make one clip from several, blended where their poses match."""
    from deepmimic.motion import formats
    from deepmimic.motion.joining import join_motions
    from deepmimic.skills.catalogue import find_clip

    parts = [_name_and_count(part) for part in args.parts]
    options = clip_options(args)
    inputs = [find_clip(name, options.character) for name, _ in parts]
    formats.check_motion_output(args.out, inputs, args.overwrite)
    clips = {name: _read(name, options) for name in dict(parts)}
    clip = join_motions([(clips[name], count) for name, count in parts])
    described = _describe(clip)
    formats.write_motion(clip, args.out)
    return Result({"path": args.out, **described.data}, f"Wrote {args.out}: {described.text}")


def preview(args: argparse.Namespace) -> Result:
    """Draw a motion as a contact sheet or a video, with no policy."""
    from deepmimic.viewing import preview
    from deepmimic.viewing.video import is_contact_sheet

    view = View(args.size, args.camera)
    clip = _read(args.file, clip_options(args))
    out = f"{Path(args.file).stem}.png" if args.out is None else args.out
    if args.out is None:  # a file that the user didn't name stays, unless we drew it
        check_output(out, "a preview of ours", is_contact_sheet, inputs=[args.file])
    check_output(out, "a picture", inputs=[args.file])
    seconds = min(clip.duration, _PREVIEW_SECONDS) if args.seconds is None else args.seconds
    preview.preview(clip, out, check_positive("--seconds", seconds, MAX_SECONDS), view)
    return Result(
        {"path": out, "seconds": seconds}, f"Wrote {out}: {seconds:.3g} s of {clip.duration:.3g} s."
    )


def _read(name: str, options: ClipOptions) -> Clip:
    from deepmimic.motion.formats import read_motion
    from deepmimic.skills.catalogue import find_clip

    return read_motion(find_clip(name, options.character), **options._asdict())


def _name_and_count(part: str) -> tuple[str, int]:
    """`walk:3` is three cycles, unless a file has that very name."""
    match = re.fullmatch(r"(.+):([-+.\d]{1,12})", part)
    if match is None or os.path.exists(part):
        return part, 1
    if not match.group(2).isdigit() or not int(match.group(2)):
        raise ConfigError(f"In {part}, the number of cycles must be a whole number of 1 or more.")
    return match.group(1), int(match.group(2))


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


def _conversion_lines(converted: Retargeted) -> list[str]:
    joints = converted.findings.get("joints")
    lines = []
    if isinstance(joints, dict):
        pairs = [f"{part}={name}" for part, name in joints.items()]
        lines.append(f"The joints, as --map would name them (up is {converted.findings['up']}):")
        lines += ["  " + ", ".join(pairs[first : first + 3]) for first in range(0, len(pairs), 3)]
    return [*lines, f"Mean limb-direction error: {converted.error_degrees:.2f} degrees."]


def _describe(clip: Clip) -> Result:
    from deepmimic.motion.contact import foot_slip
    from deepmimic.motion.review import review

    slip = foot_slip(clip)
    turn = math.degrees(clip.turn)
    warnings = review(clip)
    repeats = "loops" if clip.loop else "does not loop"
    if turn:
        repeats += f", turning {abs(turn):.0f} degrees {'left' if turn > 0 else 'right'}"
    lines = [
        f"{len(clip):,} frames, {clip.duration:.3f} s, {repeats}.",
        f"Foot slip: {100 * slip:.1f} cm a second on the floor.",
        *(f"warning: {warning}" for warning in warnings),
    ]
    data = {"frames": len(clip), "duration": clip.duration, "loop": clip.loop}
    return Result(
        {**data, "turn_degrees": turn, "foot_slip": slip, "warnings": warnings}, "\n".join(lines)
    )
