"""Pictures and videos of a clip itself, with no policy."""

from __future__ import annotations

import dataclasses
import math
from pathlib import Path
from typing import Sequence

import numpy as np

from deepmimic.character.kinematics import Pose
from deepmimic.motion.clip import Clip
from deepmimic.viewing import video
from deepmimic.viewing.render import Renderer
from deepmimic.viewing.view import VIDEO_SIZE, View
from tfharness.errors import FileError
from tfharness.system.files import PathLike

_FPS = 30
_SHEET_FRAMES = 12
_SHEET_FRAME_SIZE = 200, 240


def preview(clip: Clip, path: PathLike, seconds: float, view: View) -> None:
    """The first `seconds` of a clip as a video, or as a contact sheet if `path` is a picture's."""
    suffix = Path(path).suffix.lower()
    view = dataclasses.replace(view, reference=False)
    if suffix in video.PICTURES:
        renderer = Renderer(clip, view.sized(_SHEET_FRAME_SIZE))
        times = np.linspace(0, seconds, min(_SHEET_FRAMES, len(clip)), endpoint=not clip.loop)
        pictures = [renderer.draw(_pose_at(clip, time), jump=True) for time in times]
        video.write_contact_sheet(pictures, [f"{time:.2f} s" for time in times], path)
    elif suffix in video.VIDEOS:
        video.check_video(path, view.size)
        renderer = Renderer(clip, view.sized(VIDEO_SIZE))
        times = np.arange(math.ceil(seconds * _FPS)) / _FPS
        video.write_video((renderer.draw(_pose_at(clip, t)) for t in times), path, _FPS, len(times))
    else:
        raise FileError(f"Can't write {path}: the name must end in .png, .jpg, .mp4 or .gif.")


def side_by_side(clips: Sequence[Clip], path: PathLike, seconds: float) -> None:
    """The first `seconds` of several clips in one video, each with a camera of its own."""
    width, height = VIDEO_SIZE
    view = View((width // len(clips), height), reference=False)
    renderers = [Renderer(clip, view) for clip in clips]
    times = np.arange(math.ceil(seconds * _FPS)) / _FPS
    frames = (
        np.hstack([renderer.draw(_pose_at(clip, time)) for clip, renderer in zip(clips, renderers)])
        for time in times
    )
    video.write_video(frames, path, _FPS, len(times))


def _pose_at(clip: Clip, time: float) -> Pose:
    return Pose(*(part[0] for part in clip.sample(np.array([time]))))
