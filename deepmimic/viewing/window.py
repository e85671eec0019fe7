"""The window: a scene in real time, with keys to pause and steer and a mouse to shove."""

from __future__ import annotations

import time
import warnings
from typing import Any, Sequence

import lazy_loader
import numpy as np

from deepmimic.character.kinematics import Pose
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.clip import Clip
from deepmimic.viewing.camera import Camera
from deepmimic.viewing.view import View

# Only a window needs them.
glfw = lazy_loader.load("glfw")
mujoco = lazy_loader.load("mujoco")

_SIZE = 900, 600
_MAX_LAG_SECONDS = 0.5
#: How quickly a shove turns sideways as the pointer leaves the body.
_SIDEWAYS = 15
_DEGREES_PER_PIXEL = 0.3
_ZOOM_PER_CLICK = 0.9
_MAX_GEOMS = 2000


def has_display() -> bool:
    """Whether a window with OpenGL can be opened."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # glfw reports a failure as a warning too
        try:
            if not glfw.init():
                return False
        except ImportError:  # it lacks the system's libraries for windows
            return False
        glfw.window_hint(glfw.VISIBLE, False)
        trial = glfw.create_window(8, 8, "", None, None)
        glfw.terminate()
    return bool(trial)


class Window:
    """Shows poses in real time, whichever engine made them.

    Attributes:
        paused: Space switches this on and off, and while it is on, i shows one more frame.
        shove: After a `show` in which the user clicked, the `[3]` direction away from the
            pointer. Otherwise None.
        steering: 1 while the left arrow key is held, -1 while the right one is, and otherwise 0.
    """

    def __init__(self, clip: Clip, view: View | None = None) -> None:
        from deepmimic.viewing.scene import Scene

        view = view or View()
        size = view.size or _SIZE
        self.paused = False
        self.shove: np.ndarray | None = None
        self.steering = 0
        self._takes_a_step = False
        self._click: float | None = None
        self._pointer = np.zeros(2)
        self._bodies = 2 if view.reference else 1
        self._follower = Camera(clip, view.camera, size, self._bodies)
        self._camera = camera = mujoco.MjvCamera()
        camera.azimuth = np.degrees(self._follower.heading) + 180
        camera.elevation = -np.degrees(self._follower.pitch)
        camera.distance = self._follower.distance
        self._scene = Scene(clip.character, self._bodies)
        self._geoms = mujoco.MjvScene(self._scene.model, _MAX_GEOMS)

        glfw.init()
        self._window = window = glfw.create_window(*size, "deepmimic", None, None)
        glfw.make_context_current(window)
        self._context = mujoco.MjrContext(self._scene.model, mujoco.mjtFontScale.mjFONTSCALE_100)
        glfw.set_key_callback(window, self._on_key)
        glfw.set_mouse_button_callback(window, self._on_button)
        glfw.set_cursor_pos_callback(window, self._on_move)
        glfw.set_scroll_callback(window, self._on_scroll)
        self._due = self._drawn = time.monotonic()

    def show(self, poses: Sequence[Pose], push: np.ndarray, seconds: float) -> bool:
        """Shows poses and a `[3]` force for so many seconds. False means that it was closed."""
        now = time.monotonic()
        self._due = max(self._due + seconds, now - _MAX_LAG_SECONDS)
        poses = poses[: self._bodies]
        self._scene.arrange(poses, self._follower.follow(poses), push)
        # A slow screen skips frames to stay in real time.
        if self.paused or now < self._due or now > self._drawn + _MAX_LAG_SECONDS:
            self._draw()
        glfw.poll_events()
        while self.paused and not (self._takes_a_step or glfw.window_should_close(self._window)):
            glfw.wait_events_timeout(0.1)
            self._draw()  # the view can still be turned
            self._due = time.monotonic()
        self._takes_a_step = False
        left, right = (glfw.get_key(self._window, key) for key in (glfw.KEY_LEFT, glfw.KEY_RIGHT))
        self.steering = left - right
        self.shove = self._shove_direction(poses[0].root_position)
        time.sleep(max(self._due - time.monotonic(), 0))
        return not glfw.window_should_close(self._window)

    def close(self) -> None:
        """Closes the window."""
        self._context.free()
        glfw.terminate()

    def _draw(self) -> None:
        scene = self._scene
        x, y, z = self._follower.focus
        self._camera.lookat = x, -z, y
        options = mujoco.MjvOption(), None, self._camera, mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(scene.model, scene.data, *options, self._geoms)
        area = mujoco.MjrRect(0, 0, *glfw.get_framebuffer_size(self._window))
        mujoco.mjr_render(area, self._geoms, self._context)
        glfw.swap_buffers(self._window)
        self._drawn = time.monotonic()

    def _shove_direction(self, root: np.ndarray) -> np.ndarray | None:
        """A click on the body shoves it away from the viewer; one beside it shoves it across."""
        click, self._click = self._click, None
        if click is None:
            return None
        away = quat.rotate(quat.about(quat.Y, np.radians(self._camera.azimuth)), quat.X)
        right = quat.cross(away, quat.Y)
        width, height = glfw.get_window_size(self._window)
        half_field = np.tan(np.radians(self._scene.model.vis.global_.fovy / 2))
        pointer = (2 * click - width) / height * half_field * self._camera.distance
        metres = (root - self._follower.focus) @ right - pointer
        return quat.normalize(away + _SIDEWAYS * metres / self._camera.distance * right)

    def _on_key(self, window: Any, key: int, scancode: int, action: int, modifiers: int) -> None:
        if action == glfw.PRESS:
            self.paused ^= key == glfw.KEY_SPACE
            self._takes_a_step = key == glfw.KEY_I

    def _on_button(self, window: Any, button: int, action: int, modifiers: int) -> None:
        turns_the_view = modifiers & (glfw.MOD_CONTROL | glfw.MOD_ALT)
        if (button, action) == (glfw.MOUSE_BUTTON_LEFT, glfw.PRESS) and not turns_the_view:
            self._click = glfw.get_cursor_pos(window)[0]

    def _on_move(self, window: Any, x: float, y: float) -> None:
        across, down = _DEGREES_PER_PIXEL * (np.array([x, y]) - self._pointer)
        self._pointer = np.array([x, y])
        if glfw.get_mouse_button(window, glfw.MOUSE_BUTTON_LEFT):
            self._camera.azimuth -= across
            self._camera.elevation = np.clip(self._camera.elevation - down, -89, 0)

    def _on_scroll(self, window: Any, across: float, up: float) -> None:
        self._camera.distance *= _ZOOM_PER_CLICK**up
