"""Letting a program that renders or plots go on training, on a machine with no screen."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any, Callable

from tfharness.system.output import say
from tfharness.tf1.probe.hooks import wrap

#: A `render` that mentions one of these opens a window. Others print, or pass the call on.
_WINDOW_NAMES = {"rendering", "pygame", "pyglet"}
_WINDOW_BACKENDS = ("gtk", "macosx", "qt", "tk", "wx")


def is_missing() -> bool:
    """Tell whether no window can be opened."""
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return sys.platform.startswith("linux") and not has_display


def skip_windows(core: Any) -> None:
    """Make `render` do nothing wherever it would open a window. `core` is `gym.core`."""

    def patch(kind: type) -> None:
        for name in ("render", "_render"):
            render = vars(kind).get(name)
            if _WINDOW_NAMES.intersection(getattr(getattr(render, "__code__", 0), "co_names", ())):
                setattr(kind, name, _without_window(render))

    def on_subclass(kind: type, **options: object) -> None:
        super(core.Env, kind).__init_subclass__(**options)
        patch(kind)

    core.Env.__init_subclass__ = classmethod(on_subclass)


def skip_videos(video_recorder: Any) -> None:
    """Turn off the videos of an old gym's `Monitor`, which draws each frame in a window."""

    @wrap(video_recorder.VideoRecorder, "__init__")
    def _init(init: Callable[..., None], *args: object, **kwargs: object) -> None:
        if kwargs.get("enabled", True):
            _say_once()
        init(*args, **{**kwargs, "enabled": False})


def skip_plot_windows(matplotlib: Any) -> None:
    """Give a program that asks Matplotlib for windows the backend that only writes files."""

    def without_window(backend: object) -> object:
        if not str(backend).lower().startswith(_WINDOW_BACKENDS):
            return backend
        # After `plt.ion()` a window is drawn when the program rests, but a file at every change.
        matplotlib.rcParams.validate["interactive"] = lambda wanted: False
        return "agg"

    validate = matplotlib.rcParams.validate["backend"]
    matplotlib.rcParams.validate["backend"] = lambda backend: validate(without_window(backend))

    @wrap(matplotlib, "use")
    def _use(use: Callable[..., None], backend: object, *args: object, **kwargs: object) -> None:
        use(without_window(backend), *args, **kwargs)


def _without_window(render: Any) -> Callable[..., object]:
    @functools.wraps(render)
    def skipping(env: object, mode: str = "human", *args: object, **kwargs: object) -> object:
        if mode != "human" or kwargs.get("close"):
            return render(env, mode, *args, **kwargs)
        _say_once()
        return None

    return skipping


@functools.lru_cache(None)
def _say_once() -> None:
    say("tfharness: There is no screen, so gym draws nothing.")
