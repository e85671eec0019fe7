"""pybullet's window: the scene in real time, with keys to pause and steer and a mouse to shove."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import time
from typing import NamedTuple, Sequence

import numpy as np

from deepmimic.character.kinematics import Pose
from deepmimic.engine.bullet import pybullet
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.clip import Clip
from deepmimic.viewing.camera import Camera
from deepmimic.viewing.scene import Scene
from deepmimic.viewing.view import View
from tfharness.system.quiet import STDOUT, redirected, silenced

_SIZE = 900, 600
#: Bullet's lens is much wider than a video's, so its camera stands this much closer.
_CLOSER = 0.5
_MAX_LAG_SECONDS = 0.5
#: How quickly a shove turns sideways as the pointer leaves the body.
_SIDEWAYS = 5
_BUTTON_EVENT = 2
_LEFT_BUTTON = 0
_PROBE = (
    "import os, pybullet; os._exit(pybullet.connect(pybullet.GUI, options='--width=8 --height=8'))"
)


class _Orbit(NamedTuple):
    """The window's size, and its camera as Bullet has it: in degrees, with yaw from -z."""

    width: int
    height: int
    yaw: float
    pitch: float
    distance: float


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

    Open it before any simulator. pybullet tells only its first client's camera, whichever is asked
    for, so the user can't turn the view of a window that came later.

    Attributes:
        paused: Space switches this on and off, and while it is on, i shows one more frame.
        shove: After a `show` in which the user clicked, the `[3]` direction away from the
            pointer. Otherwise None.
        steering: 1 while the left arrow key is held, -1 while the right one is, and otherwise 0.
    """

    def __init__(self, clip: Clip, view: View | None = None) -> None:
        view = view or View()
        width, height = view.size or _SIZE
        self.paused = False
        self.shove: np.ndarray | None = None
        self.steering = 0
        self._keys_down: set[int] = set()
        self._bodies = 2 if view.reference else 1
        self._camera = Camera(clip, view.camera, (width, height), self._bodies)
        self._view = _Orbit(
            width,
            height,
            yaw=np.degrees(self._camera.heading) + 270,
            pitch=-np.degrees(self._camera.pitch),
            distance=_CLOSER * self._camera.distance,
        )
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
                start = [clip.sample(np.array(0.0))] * self._bodies
                self._scene.arrange(start, self._camera.follow(start), np.zeros(3))
                self._configure(RENDERING=1)
                self._aim_camera()
            self._resources = stack.pop_all()
        self._due = self._drawn = time.monotonic()

    def show(self, poses: Sequence[Pose], push: np.ndarray, seconds: float) -> bool:
        """Shows poses and a `[3]` force for so many seconds. False means that it was closed."""
        self._due = max(self._due + seconds, time.monotonic() - _MAX_LAG_SECONDS)
        try:
            # Drawing waits for the screen, so a slow one skips frames to stay in real time.
            now = time.monotonic()
            if self.paused or now < self._due or now > self._drawn + _MAX_LAG_SECONDS:
                self._draw(poses[: self._bodies], push)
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
        for _ in range(200):
            self._look()
            if abs(self._users_view().distance - self._view.distance) < 0.01:
                return
            time.sleep(0.05)

    def _users_view(self) -> _Orbit:
        if self._client != 0:
            return self._view
        values = pybullet.getDebugVisualizerCamera(self._client)
        return _Orbit(*values[:2], *values[8:11])

    def _look(self) -> None:
        view = self._view
        focus = self._camera.focus.tolist()
        pybullet.resetDebugVisualizerCamera(
            view.distance, view.yaw, view.pitch, focus, self._client
        )

    def _draw(self, poses: Sequence[Pose], push: np.ndarray) -> None:
        """The view follows the character, and keeps the angle that the user has dragged it to."""
        if self._scene is not None:
            self._scene.arrange(poses, self._camera.follow(poses), push)
        self._view = self._users_view()
        self._look()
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
        view = self._view
        away = quat.rotate(quat.about(quat.Y, np.radians(view.yaw)), quat.Z)
        right = quat.cross(away, quat.Y)
        # Bullet's lens takes in 90 degrees from top to bottom.
        pointer = (2 * clicks[-1] - view.width) / view.height * view.distance
        metres = (root - self._camera.focus) @ right - pointer
        return quat.normalize(away + _SIDEWAYS * metres / view.distance * right)
