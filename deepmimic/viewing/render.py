"""Pictures of poses, drawn on the CPU with no display and no OpenGL."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageFilter

from deepmimic.character import kinematics
from deepmimic.character.kinematics import Pose
from deepmimic.character.surface import Mesh, body_mesh, revolved, shaded
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.clip import Clip
from deepmimic.viewing import raster
from deepmimic.viewing.camera import Camera
from deepmimic.viewing.view import View

#: Of the character, the reference and a push.
COLOURS = np.array([(250, 140, 40), (150, 163, 180), (225, 40, 70)])
SKY = np.array([178, 205, 235])
_LOW_SKY = np.array([240, 245, 251])
_FAR_FLOOR = np.array([212, 219, 228])
_FLOOR = np.array([224, 227, 232])
_TILE_CONTRAST = 11
_SHADOW_DARKNESS = 0.3
_SHADES = 256
_RENDER_SIZE = 480, 320
_NEAREST = 0.05  # metres from the camera


class Renderer:
    """Draws a character on an endless floor, with a camera that suits its clip.

    Args:
        clip: What the poses will be like. It gives the character and the camera's place.
        view: The size, the camera, and whether the reference is drawn. The default is 480 by 320.
    """

    def __init__(self, clip: Clip, view: View | None = None) -> None:
        view = view or View()
        self._character = clip.character
        self._size = view.size or _RENDER_SIZE
        self._bodies = 2 if view.reference else 1
        self._camera = camera = Camera(clip, view.camera, self._size, self._bodies)
        self._mesh = body_mesh(clip.character)
        self._arrow = _arrow(clip.character.size)
        self._backdrop = _Backdrop(camera, self._size, clip.character.size)
        # From above the camera's left shoulder, so that shadows fall where they can be seen.
        behind = quat.cross(camera.right, quat.Y)
        self._light = quat.normalize(1.5 * quat.Y - 0.7 * camera.right + 0.75 * behind)
        self._palette = _palette()
        self._samples = 3 if self._size[1] <= 720 else 2

    def draw(self, *poses: Pose, push: np.ndarray | None = None, jump: bool = False) -> np.ndarray:
        """Draws one picture.

        Args:
            *poses: The character's pose, and then the reference's if there is one.
            push: `[3]`, a force on the root, to show as an arrow.
            jump: Whether the camera goes straight to the character, and doesn't trail it.

        Returns:
            `[height, width, 3]` bytes.
        """
        poses = poses[: self._bodies]
        meshes = {}
        for colour, (pose, place) in enumerate(zip(poses, self._camera.follow(poses, jump))):
            links = kinematics.forward(self._character, pose._replace(root_position=place))
            joints = kinematics.joint_positions(self._character, links)
            meshes[colour] = self._mesh.posed(joints, links.rotations)
        if push is not None and push.any():
            aim = quat.shortest_arc(quat.X, push)
            meshes[2] = self._arrow.posed(poses[0].root_position[None], aim[None])

        picture = self._backdrop.draw()
        self._darken(picture, np.concatenate([self._shadow(mesh) for mesh in meshes.values()]))
        corners = np.concatenate([self._lit(mesh, colour) for colour, mesh in meshes.items()])
        raster.paint(picture, corners, self._palette, self._samples)
        return picture.astype(np.uint8)

    def _lit(self, mesh: Mesh, colour: int) -> np.ndarray:
        """The triangles that face the camera, as `raster.paint` takes them."""
        sun = np.maximum(mesh.normals @ self._light, 0)
        lamp = np.maximum(mesh.normals @ -self._camera.forward, 0)
        brightness = 0.08 + 0.6 * sun + 0.24 * lamp + 0.07 * mesh.normals[:, 1]
        shades = colour * _SHADES + 1 + np.clip(brightness, 0, 1) * (_SHADES - 3)
        return _visible(np.column_stack([self._camera.project(mesh.vertices), shades]), mesh)

    def _shadow(self, mesh: Mesh) -> np.ndarray:
        on_floor = mesh.vertices - mesh.vertices[:, 1:2] / self._light[1] * self._light
        return _visible(self._camera.project(on_floor), mesh)[..., :2]

    def _darken(self, picture: np.ndarray, shadows: np.ndarray) -> None:
        """Only the rows that shadows reach are worked on."""
        width, height = self._size
        blur = height / 360
        top = int(np.clip(shadows[..., 1].min(initial=height) - 4 * blur, 0, height))
        bottom = int(np.clip(shadows[..., 1].max(initial=0) + 4 * blur, 0, height))
        if top < bottom:
            mask = raster.coverage(shadows - (0, top), (width, bottom - top))
            soft = Image.fromarray(mask * np.uint8(255)).filter(ImageFilter.GaussianBlur(blur))
            picture[top:bottom] *= 1 - np.asarray(soft, np.float32)[..., None] * (
                _SHADOW_DARKNESS / 255
            )


class _Backdrop:
    """The sky, and a floor of tiles that fades into the horizon."""

    def __init__(self, camera: Camera, size: tuple[int, int], scale: float) -> None:
        self._camera = camera
        self._tile = 1.0 if scale > 0.7 else 0.5  # metres
        width, height = size
        across = (np.arange(width) + 0.5 - width / 2) / camera.focal_length
        down = (np.arange(height) + 0.5 - height / 2) / camera.focal_length
        rays = camera.forward - down[:, None] * camera.up
        self._first_row = int(np.sum(rays[:, 1] > -1e-4))
        steps = camera.eye_height / np.maximum(-rays[:, 1:2], 1e-4)
        haze = 1 - np.exp(-steps / (8 * camera.distance))
        floor = _FLOOR + haze * (_FAR_FLOOR - _FLOOR)
        sky = _LOW_SKY + np.clip(rays[:, 1:2] / 0.3, 0, 1) ** 0.7 * (SKY - _LOW_SKY)
        above = np.clip(0.5 + rays[:, 1:2] * camera.focal_length / 2, 0, 1)
        rows = (floor + above * (sky - floor)).astype(np.float32)
        self._plain = np.repeat(rows[:, None], width, axis=1)

        # For x and for z: where each pixel's ray meets the floor, and a tile's size in pixels.
        self._places = []
        self._sharpness = []
        for axis in (0, 2):
            places = steps * (rays[:, axis, None] + across * camera.right[axis]) / self._tile
            blur = np.hypot(*np.gradient(places))
            self._places.append(places[self._first_row :].astype(np.float32))
            self._sharpness.append((1.5 / blur[self._first_row :]).astype(np.float32))
        contrast = _TILE_CONTRAST * (1 - haze[self._first_row :]) ** 3
        self._contrast = (contrast * np.minimum(np.minimum(*self._sharpness) / 4, 1)).astype(
            np.float32
        )

    def draw(self) -> np.ndarray:
        """`[height, width, 3]` floats, for where the camera is now."""
        tiles = self._contrast.copy()
        origins = self._camera.position[[0, 2]] / self._tile % 2
        for places, sharpness, origin in zip(self._places, self._sharpness, origins):
            # A sine changes sign at each tile's edge, and clipping leaves a pixel's worth of slope.
            wave = np.sin(np.float32(np.pi) * (places + np.float32(origin)))
            tiles *= np.clip(wave * sharpness / np.float32(np.pi), -1, 1)
        picture = self._plain.copy()
        picture[self._first_row :] += tiles[..., None]
        return picture


def _visible(points: np.ndarray, mesh: Mesh) -> np.ndarray:
    """The corners of the triangles that are ahead of the camera and face it."""
    corners = points[mesh.triangles]
    return corners[
        (raster.signed_areas(corners) < -1e-9) & (corners[..., 2].min(axis=1) > _NEAREST)
    ]


def _palette() -> np.ndarray:
    """Each colour from its shade to its highlight."""
    brightness = np.linspace(0, 1, _SHADES)[:, None]
    lit = COLOURS[:, None] * (0.5 + 0.55 * brightness) + 70 * brightness**8
    return np.minimum(lit, 255).reshape(-1, 3).astype(np.float32)


def _arrow(scale: float) -> Mesh:
    """An arrow along x, whose tip stops just short of the origin."""
    profile = np.array([(0, -0.85), (0.035, -0.85), (0.035, -0.38), (0.1, -0.38), (0, -0.14)])
    return shaded([revolved(scale * profile, quat.about(quat.Y, np.pi / 2), np.zeros(3))])
