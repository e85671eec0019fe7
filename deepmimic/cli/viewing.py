"""The arguments that `run` and `motion preview` share: how pictures are drawn."""

from __future__ import annotations

import argparse
import re

from deepmimic.viewing.view import CAMERA_NAMES


def add_view_flags(parser: argparse.ArgumentParser, default_size: str) -> None:
    """Add --size and --camera."""
    parser.add_argument(
        "--size", type=_size, metavar="WxH", help=f"in pixels (default: {default_size})"
    )
    parser.add_argument(
        "--camera",
        type=str.lower,
        choices=CAMERA_NAMES,
        default="auto",
        help="where to look from (default: auto, across the motion)",
    )


def _size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d{1,9})\s*[xX\u00d7]\s*(\d{1,9})\s*", text)
    if match is None:
        raise argparse.ArgumentTypeError(f"{text!r} isn't a width and a height, such as 1280x720")
    return int(match.group(1)), int(match.group(2))
