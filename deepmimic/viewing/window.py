"""pybullet's window: the scene in real time, where space pauses and i takes one step."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import time
from typing import Sequence

from deepmimic.character.kinematics import Pose
from deepmimic.engine.bullet import pybullet
from deepmimic.motion.clip import Clip
from deepmimic.viewing.render import CAMERA_PITCH, CAMERA_YAW, Scene
from tfharness.system.quiet import STDOUT, redirected

_DISTANCE = 2.5
_MAX_LAG_SECONDS = 0.5
_PROBE = (
    "import os, pybullet; os._exit(pybullet.connect(pybullet.GUI, options='--width=8 --height=8'))"
)


def has_display() -> bool:
    """Whether a window can be opened."""
    if not sys.platform.startswith("linux"):
        return True
    if not os.environ.get("DISPLAY"):
        return False
    # Bullet ends the whole process if it can't open a window, so a child tries first.
    try:
        return (
            subprocess.run(
                [sys.executable, "-c", _PROBE], capture_output=True, timeout=30, check=False
            ).returncode
            == 0
        )
    except subprocess.TimeoutExpired:
        return False


class Window(Scene):
    """Shows poses in real time. While it is open, standard output is silenced."""

    def __init__(self, clip: Clip, frame_seconds: float, bodies: int = 2) -> None:
        self._frame_seconds = frame_seconds
        self.paused = False
        with contextlib.ExitStack() as stack:
            # The window's threads print when they start, and when the user closes it.
            null = stack.enter_context(open(os.devnull, "wb"))
            stack.enter_context(redirected(STDOUT, null.fileno()))
            with contextlib.suppress(pybullet.error):  # if it is closed at once, `show` says so
                super().__init__(clip.character, bodies)
                stack.callback(super().close)
                self._configure(RENDERING=1)
                self._aim_camera()
            self._resources = stack.pop_all()
        self._due = self._drawn = time.monotonic()

    def close(self) -> None:
        """Closes the window."""
        self._resources.close()

    def _connect(self) -> int:
        self.client = pybullet.connect(pybullet.GUI, options="--width=900 --height=600")
        # While it renders, every call that loads something waits for a frame.
        self._configure(RENDERING=0, GUI=0, SHADOWS=0, MOUSE_PICKING=0, Y_AXIS_UP=1)
        return self.client

    def _aim_camera(self) -> None:
        """`show` keeps the view that it reads back, and that lags until a frame has been drawn."""
        for _ in range(200):
            pybullet.resetDebugVisualizerCamera(
                _DISTANCE, CAMERA_YAW, CAMERA_PITCH, [0, 1, 0], self.client
            )
            if abs(pybullet.getDebugVisualizerCamera(self.client)[10] - _DISTANCE) < 0.01:
                return
            time.sleep(0.05)

    def _configure(self, **flags: int) -> None:
        for name, value in flags.items():
            flag = getattr(pybullet, f"COV_ENABLE_{name}")
            pybullet.configureDebugVisualizer(flag, value, physicsClientId=self.client)

    def show(self, *poses: Pose) -> bool:
        """Wait until the next frame is due. False means that the window has been closed."""
        self._due = max(self._due + self._frame_seconds, time.monotonic() - _MAX_LAG_SECONDS)
        try:
            # Drawing waits for the screen, so a slow one skips frames to stay in real time.
            if (
                self.paused
                or time.monotonic() < self._due
                or time.monotonic() > self._drawn + _MAX_LAG_SECONDS
            ):
                self._draw(poses)
            while self._held():
                time.sleep(0.01)
                self._due = time.monotonic()
        except pybullet.error:
            return False
        time.sleep(max(self._due - time.monotonic(), 0))
        return True

    def _draw(self, poses: Sequence[Pose]) -> None:
        """The view follows the character, and keeps the angle that the user has dragged it to."""
        yaw, pitch, distance = pybullet.getDebugVisualizerCamera(self.client)[8:11]
        pybullet.resetDebugVisualizerCamera(distance, yaw, pitch, self.arrange(poses), self.client)
        self._drawn = time.monotonic()

    def _held(self) -> bool:
        events = pybullet.getKeyboardEvents(self.client)
        # A release overwrites a press that came in the same frame, so only releases are reliable.
        pressed = {key for key, state in events.items() if state & pybullet.KEY_WAS_RELEASED}
        self.paused ^= ord(" ") in pressed
        return self.paused and ord("i") not in pressed
