"""Frames to a video or a contact sheet, written whole or not at all."""

from __future__ import annotations

import contextlib
import itertools
import subprocess
from pathlib import Path
from typing import Any, Iterable, Sequence

import imageio_ffmpeg
import numpy as np
from PIL import Image, ImageDraw

from tfharness.errors import FileError
from tfharness.system.files import PathLike, atomic_path

PICTURES = (".png", ".jpg", ".jpeg")
_ENCODINGS = {
    ".mp4": ["-pix_fmt", "yuv420p", "-movflags", "+faststart"],
    ".gif": ["-vf", "split[a][b];[a]palettegen=max_colors=64[p];[b][p]paletteuse=dither=none"],
}
_SHEET_COLUMNS = 6


def check_video_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in _ENCODINGS:
        raise FileError(f"Can't write {path}: a video's name must end in .mp4 or .gif.")


def write_video(frames: Iterable[np.ndarray], path: PathLike, fps: float) -> None:
    check_video_name(path)
    frames = iter(frames)
    with atomic_path(path) as temporary:
        first = next(frames)
        source = [
            "-f",
            "rawvideo",
            "-pix_fmt",
            "rgb24",
            "-s",
            f"{first.shape[1]}x{first.shape[0]}",
            "-r",
            f"{fps:.4f}",
        ]
        command = [imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-loglevel", "error", *source, "-i", "-"]
        command += [*_ENCODINGS[temporary.suffix.lower()], f"file:{temporary}"]
        ffmpeg: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
        try:
            with contextlib.suppress(BrokenPipeError):  # its own message says more
                for frame in itertools.chain([first], frames):
                    ffmpeg.stdin.write(frame.tobytes())
        finally:
            complaint = ffmpeg.communicate()[1].decode(errors="replace").strip()
        if ffmpeg.returncode or complaint:
            raise FileError(f"Can't write {path}: ffmpeg says: {complaint[-300:]}")


def write_contact_sheet(
    frames: Sequence[np.ndarray], labels: Sequence[str], path: PathLike
) -> None:
    height, width, _ = frames[0].shape
    columns = min(len(frames), _SHEET_COLUMNS)
    sheet = Image.new("RGB", (columns * width, -(-len(frames) // columns) * height), "white")
    for index, (frame, label) in enumerate(zip(frames, labels)):
        left, top = index % columns * width, index // columns * height
        sheet.paste(Image.fromarray(frame), (left, top))
        ImageDraw.Draw(sheet).text((left + 4, top + 2), label, fill="black")
    with atomic_path(path) as temporary:
        sheet.save(temporary)
