"""Frames to a video or a contact sheet, written whole or not at all."""

from __future__ import annotations

import contextlib
import itertools
import math
from pathlib import Path
from typing import Iterable, Sequence

import imageio_ffmpeg
import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from tfharness.errors import FileError
from tfharness.system.files import PathLike, atomic_path
from tfharness.system.progress import progress_bar

PICTURES = (".png", ".jpg", ".jpeg")
#: The codec, the pixel format and ffmpeg's other options for each suffix.
_ENCODINGS = {
    ".mp4": ("libx264", "yuv420p", ["-crf", "20", "-preset", "faster", "-movflags", "+faststart"]),
    ".gif": (
        "gif",
        "pal8",
        # The palette comes from the first second, or ffmpeg would hold every frame until the end.
        ["-vf", "split[a][b];[a]trim=end=1,palettegen=96[p];[b][p]paletteuse=dither=none"],
    ),
}
VIDEOS = tuple(_ENCODINGS)
#: Frames a second. Browsers slow a faster GIF down.
_FASTEST_GIF = 50
_SHEET_COLUMNS = 6
_SOFTWARE = "deepmimic"


def check_video(path: PathLike, size: tuple[int, int] | None = None) -> None:
    """Refuses a name whose suffix isn't a video's, and a size that its format can't have."""
    suffix = Path(path).suffix.lower()
    if suffix not in VIDEOS:
        raise FileError(f"Can't write {path}: a video's name must end in .mp4 or .gif.")
    if suffix == ".mp4" and size is not None and (size[0] % 2 or size[1] % 2):
        raise FileError(f"Can't write {path}: an MP4's width and height must be even.")


def write_video(
    frames: Iterable[np.ndarray], path: PathLike, fps: float, total: int | None
) -> None:
    """Encodes one or more `[height, width, 3]` pictures. `total` is for the progress bar."""
    check_video(path)
    codec, pixel_format, options = _ENCODINGS[Path(path).suffix.lower()]
    try:
        imageio_ffmpeg.get_ffmpeg_version()
    except (RuntimeError, OSError):
        raise FileError(f"Can't write {path}: ffmpeg wasn't found. Install it.") from None
    skip = math.ceil(fps / _FASTEST_GIF) if codec == "gif" else 1
    frames = itertools.islice(frames, 0, None, skip)
    fps, total = fps / skip, total and math.ceil(total / skip)
    with atomic_path(path) as temporary:
        first = next(frames)
        writer = imageio_ffmpeg.write_frames(
            f"file:{temporary}",
            (first.shape[1], first.shape[0]),
            fps=fps,
            codec=codec,
            pix_fmt_out=pixel_format,
            quality=None,
            macro_block_size=1,
            ffmpeg_log_level="quiet",
            output_params=options,
        )
        count = 0
        with contextlib.closing(writer), progress_bar(total, "frame") as bar:
            try:
                writer.send(None)
                for frame in itertools.chain([first], frames):
                    writer.send(frame.tobytes())
                    count += 1
                    bar.update()
            except OSError:
                raise _failure(path) from None
            except KeyboardInterrupt as stop:
                writer.throw(stop)  # which ends ffmpeg at once, where closing would wait for it
        # The writer doesn't look at how ffmpeg ended.
        if _count_frames(temporary) < count:
            raise _failure(path)


def _count_frames(path: Path) -> int:
    try:
        return imageio_ffmpeg.count_frames_and_secs(str(path))[0]
    except RuntimeError:
        return 0


def _failure(path: PathLike) -> FileError:
    return FileError(f"Can't write {path}: ffmpeg stopped early. Is the disk full?")


def write_contact_sheet(
    frames: Sequence[np.ndarray], labels: Sequence[str], path: PathLike
) -> None:
    """Writes pictures of one size in rows, each with its label."""
    height, width, _ = frames[0].shape
    columns = min(len(frames), _SHEET_COLUMNS)
    sheet = Image.new("RGB", (columns * width, -(-len(frames) // columns) * height), "white")
    for index, (frame, label) in enumerate(zip(frames, labels)):
        left, top = index % columns * width, index // columns * height
        sheet.paste(Image.fromarray(frame), (left, top))
        ImageDraw.Draw(sheet).text((left + 4, top + 2), label, fill="black")
    with atomic_path(path) as temporary:
        mark = PngImagePlugin.PngInfo()
        mark.add_text("Software", _SOFTWARE)
        sheet.save(temporary, pnginfo=mark)


def is_contact_sheet(path: Path) -> bool:
    """Whether a file is a PNG that `write_contact_sheet` wrote."""
    with contextlib.suppress(OSError), Image.open(path) as picture:
        return picture.info.get("Software") == _SOFTWARE
    return False
