"""pybullet's window: the scene in real time, with keys to pause and steer and a mouse to shove."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import time
from typing import Sequence

import numpy as np

from deepmimic.character.kinematics import Pose
from deepmimic.engine.bullet import pybullet
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.clip import HORIZONTAL, Clip
from deepmimic.viewing.camera import Camera
from deepmimic.viewing.scene import Scene
from deepmimic.viewing.view import View
from tfharness.system.quiet import STDOUT, redirected, silenced

_SIZE = 900, 600
#: Bullet's lens is much wider than a video's, so its camera stands this much closer.
_CLOSER = 0.5
_MAX_LAG_SECONDS = 0.5
_BUTTON_EVENT = 2
_LEFT_BUTTON = 0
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
        probe = subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, timeout=30)
    except subprocess.TimeoutExpired:
        return False
    return probe.returncode == 0


class Window:
    """Shows poses in real time. While it is open, standard output is silenced.

    Attributes:
        paused: Space switches this on and off, and while it is on, i shows one more frame.
        shove: After a `show` in which the user clicked, the `[3]` direction away from the
            pointer. Otherwise None.
        steering: 1 while the left arrow key is held, -1 while the right one is, and otherwise 0.
    """

    def __init__(self, clip: Clip, frame_seconds: float, view: View | None = None) -> None:
        view = view or View()
        width, height = view.size or _SIZE
        self.paused = False
        self.shove: np.ndarray | None = None
        self.steering = 0
        self._keys_down: set[int] = set()
        self._frame_seconds = frame_seconds
        self._bodies = 2 if view.reference else 1
        self._camera = Camera(clip, view.camera, (width, height), self._bodies)
        with contextlib.ExitStack() as stack:
            # The window's threads print when they start, and when the user closes it.
            null = stack.enter_context(open(os.devnull, "wb"))
            stack.enter_context(redirected(STDOUT, null.fileno()))
            with silenced():
                options = f"--width={width} --height={height}"
                self._client = pybullet.connect(pybullet.GUI, options=options)
            stack.callback(self._disconnect)
            self._scene = None
            with contextlib.suppress(pybullet.error):  # if it is closed at once, `show` says so
                # While it renders, every call that loads something waits for a frame.
                self._configure(RENDERING=0, GUI=0, SHADOWS=0, MOUSE_PICKING=0, Y_AXIS_UP=1)
                self._scene = Scene(self._client, clip.character, self._bodies)
                self._configure(RENDERING=1)
                self._aim_camera()
            self._resources = stack.pop_all()
        self._due = self._drawn = time.monotonic()

    def show(self, *poses: Pose, push: np.ndarray | None = None) -> bool:
        """Draws the poses and waits until the next frame is due. False means that it was closed."""
        self._due = max(self._due + self._frame_seconds, time.monotonic() - _MAX_LAG_SECONDS)
        try:
            # Drawing waits for the screen, so a slow one skips frames to stay in real time.
            now = time.monotonic()
            if self.paused or now < self._due or now > self._drawn + _MAX_LAG_SECONDS:
                self._draw(poses[: self._bodies], np.zeros(3) if push is None else push)
            while self._held():
                time.sleep(0.01)
                self._due = time.monotonic()
            self.shove = self._clicked(poses[0].root_position)
        except pybullet.error:
            return False
        time.sleep(max(self._due - time.monotonic(), 0))
        return True

    def close(self) -> None:
        """Closes the window."""
        self._resources.close()

    def _disconnect(self) -> None:
        if pybullet.isConnected(self._client):  # the user may have closed the window
            pybullet.disconnect(self._client)

    def _configure(self, **flags: int) -> None:
        for name, value in flags.items():
            flag = getattr(pybullet, f"COV_ENABLE_{name}")
            pybullet.configureDebugVisualizer(flag, value, physicsClientId=self._client)

    def _aim_camera(self) -> None:
        """`show` keeps the view that it reads back, and that lags until a frame has been drawn."""
        distance = _CLOSER * self._camera.distance
        yaw = np.degrees(self._camera.heading) + 270  # Bullet's is from -z
        pitch = -np.degrees(self._camera.pitch)
        for _ in range(200):
            pybullet.resetDebugVisualizerCamera(distance, yaw, pitch, [0, 1, 0], self._client)
            if abs(pybullet.getDebugVisualizerCamera(self._client)[10] - distance) < 0.01:
                return
            time.sleep(0.05)

    def _draw(self, poses: Sequence[Pose], push: np.ndarray) -> None:
        """The view follows the character, and keeps the angle that the user has dragged it to."""
        yaw, pitch, distance = pybullet.getDebugVisualizerCamera(self._client)[8:11]
        if self._scene is not None:
            self._scene.arrange(poses, self._camera.follow(poses), push)
        focus = self._camera.focus.tolist()
        pybullet.resetDebugVisualizerCamera(distance, yaw, pitch, focus, self._client)
        self._drawn = time.monotonic()

    def _held(self) -> bool:
        events = pybullet.getKeyboardEvents(self._client)
        self._keys_down = {key for key, state in events.items() if state & pybullet.KEY_IS_DOWN}
        left = pybullet.B3G_LEFT_ARROW in self._keys_down
        right = pybullet.B3G_RIGHT_ARROW in self._keys_down
        self.steering = int(left) - int(right)
        # A release overwrites a press that came in the same frame, so only releases are reliable.
        pressed = {key for key, state in events.items() if state & pybullet.KEY_WAS_RELEASED}
        self.paused ^= ord(" ") in pressed
        return self.paused and ord("i") not in pressed

    def _clicked(self, root: np.ndarray) -> np.ndarray | None:
        """A click on the body shoves it away from the viewer; one beside it shoves it across."""
        clicks = [
            x
            for kind, x, _, button, state in pybullet.getMouseEvents(self._client)
            if (kind, button) == (_BUTTON_EVENT, _LEFT_BUTTON) and state & pybullet.KEY_WAS_RELEASED
        ]
        turning_the_view = self._keys_down & {pybullet.B3G_CONTROL, pybullet.B3G_ALT}
        if not clicks or turning_the_view:
            return None
        width, _, view, projection, _, forward = pybullet.getDebugVisualizerCamera(self._client)[:6]
        x, _, _, w = np.r_[root, 1] @ np.reshape(view, (4, 4)) @ np.reshape(projection, (4, 4))
        to_the_right = (x / w + 1) / 2 - clicks[-1] / width
        away = quat.normalize(np.array(forward) * HORIZONTAL)
        return quat.normalize(away + 15 * to_the_right * quat.cross(away, quat.Y))
