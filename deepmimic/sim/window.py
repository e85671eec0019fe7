"""pybullet's window: the scene in real time, where space pauses and i takes one step."""

from __future__ import annotations

import os
import subprocess
import sys
import time

from deepmimic.motion.kinematics import Pose
from deepmimic.sim.bullet import pybullet
from deepmimic.sim.render import CAMERA_PITCH, CAMERA_YAW, Scene
from tfharness.quiet import silenced

_PROBE = (
    "import os, pybullet; os._exit(pybullet.connect(pybullet.GUI, options='--width=8 --height=8'))"
)


def has_display() -> bool:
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
    def __init__(self, frame_seconds: float, bodies: int = 2) -> None:
        with silenced():
            super().__init__(pybullet.GUI, bodies)
            for flag, value in ((pybullet.COV_ENABLE_Y_AXIS_UP, 1), (pybullet.COV_ENABLE_GUI, 0)):
                pybullet.configureDebugVisualizer(flag, value, physicsClientId=self.client)
        pybullet.resetDebugVisualizerCamera(2.5, CAMERA_YAW, CAMERA_PITCH, [0, 1, 0], self.client)
        self._frame_seconds, self._due, self.paused = frame_seconds, time.monotonic(), False

    def show(self, *poses: Pose) -> bool:
        """Wait until the next frame is due. False means that the window has been closed."""
        try:
            # The view follows the character, and keeps the angle that the user has dragged it to.
            yaw, pitch, distance = pybullet.getDebugVisualizerCamera(self.client)[8:11]
            pybullet.resetDebugVisualizerCamera(
                distance, yaw, pitch, self.arrange(poses), self.client
            )
            while self._held():
                time.sleep(0.01)
        except pybullet.error:
            return False
        self._due = max(self._due + self._frame_seconds, time.monotonic() - self._frame_seconds)
        time.sleep(max(self._due - time.monotonic(), 0))
        return True

    def _held(self) -> bool:
        events = pybullet.getKeyboardEvents(self.client)
        pressed = {key for key, state in events.items() if state & pybullet.KEY_WAS_TRIGGERED}
        self.paused ^= ord(" ") in pressed
        return self.paused and ord("i") not in pressed
