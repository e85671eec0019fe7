"""`gym.envs.classic_control.rendering`, with which programs draw their own environments.

It was written over pyglet and OpenGL. This one draws with Pillow and shows with pygame, so pictures
can be had with no screen. They are alike, and not the same pixel for pixel.
"""

from __future__ import annotations

from typing import Any, Iterable, Sequence

import numpy as np
from PIL import Image, ImageDraw

from tfharness.tf1.probe import screen

Point = Sequence[float]


class Transform:
    """Scales, then turns, then moves."""

    def __init__(
        self, translation: Point = (0, 0), rotation: float = 0, scale: Point = (1, 1)
    ) -> None:
        self.translation, self.rotation, self.scale = translation, rotation, scale

    def set_translation(self, x: float, y: float) -> None:
        """Set the move."""
        self.translation = (x, y)

    def set_rotation(self, angle: float) -> None:
        """Set the turn, in radians."""
        self.rotation = angle

    def set_scale(self, x: float, y: float) -> None:
        """Set the scale."""
        self.scale = (x, y)

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Transform points, `[n, 2]`."""
        cos, sin = np.cos(float(self.rotation)), np.sin(float(self.rotation))
        return points * self.scale @ [[cos, sin], [-sin, cos]] + np.ravel(self.translation)


class Geom:
    """A polygon or a line, with other shapes as its `parts`."""

    def __init__(
        self, v: Iterable[Point] = (), filled: bool = False, parts: Sequence[Geom] = ()
    ) -> None:
        self.v, self._filled, self._parts = list(v), filled, parts
        self.attrs: list[Transform] = []
        self.set_color(0, 0, 0)
        self.set_linewidth(1)

    def add_attr(self, attr: Transform) -> None:
        """Add a transform, which applies after the earlier ones."""
        self.attrs.append(attr)

    def set_color(self, r: float, g: float, b: float, alpha: float = 1) -> None:
        """Set the colour, each part from 0 to 1."""
        self._color = tuple(int(255 * min(max(part, 0), 1)) for part in (r, g, b, alpha))

    def set_linewidth(self, width: float) -> None:
        """Set the width of a line, in pixels."""
        self._width = round(width)

    def draw(self, pen: Any, outer: Sequence[Transform], color: object = None) -> None:
        """Draw it, with the transforms of what holds it."""
        transforms, color = [*self.attrs, *outer], color or self._color
        for part in self._parts:
            part.draw(pen, transforms, color)
        points = np.array(self.v, float).reshape(-1, 2)
        for transform in transforms:
            points = transform.apply(points)
        if len(points) > 2 and self._filled:
            pen.polygon(points.ravel().tolist(), color)
        elif len(points) > 1:
            pen.line(points.ravel().tolist(), color, self._width)


def FilledPolygon(v: Iterable[Point]) -> Geom:
    """A solid shape."""
    return Geom(v, filled=True)


def PolyLine(v: Sequence[Point], close: bool = False) -> Geom:
    """A line through points."""
    return Geom([*v, v[0]] if close else v)


def Line(start: Point = (0, 0), end: Point = (0, 0)) -> Geom:
    """A straight line."""
    return Geom([start, end])


def Compound(gs: Sequence[Geom]) -> Geom:
    """Several shapes as one."""
    return Geom(parts=gs)


def make_polygon(v: Sequence[Point], filled: bool = True) -> Geom:
    """A solid shape, or its outline."""
    return FilledPolygon(v) if filled else PolyLine(v, True)


def make_circle(radius: float = 10, res: int = 30, filled: bool = True) -> Geom:
    """A circle of `res` sides around the origin."""
    angles = np.linspace(0, 2 * np.pi, res, endpoint=False)
    return make_polygon((radius * np.stack([np.cos(angles), np.sin(angles)], 1)).tolist(), filled)


def make_capsule(length: float, width: float) -> Geom:
    """A bar along x, with round ends."""
    half = width / 2
    bar = make_polygon([(0, -half), (0, half), (length, half), (length, -half)])
    far_end = make_circle(half)
    far_end.add_attr(Transform((length, 0)))
    return Compound([bar, make_circle(half), far_end])


make_polyline = PolyLine


class SimpleImageViewer:
    """A window for arrays of pixels."""

    def __init__(self, display: object = None, maxwidth: int = 500) -> None:
        self.isopen = True

    def imshow(self, arr: np.ndarray) -> bool:
        """Show RGB pixels, if there is a screen."""
        if not screen.is_missing():
            import pygame

            window = pygame.display.get_surface()
            if window is None or window.get_size() != arr.shape[1::-1]:
                window = pygame.display.set_mode(arr.shape[1::-1])
            pygame.surfarray.blit_array(window, arr.swapaxes(0, 1))
            pygame.event.pump()
            pygame.display.flip()
        return self.isopen

    def close(self) -> None:
        """Mark it as closed."""
        self.isopen = False


class Viewer(SimpleImageViewer):
    """A window for shapes. The origin is at the bottom left."""

    def __init__(self, width: int, height: int, display: object = None) -> None:
        super().__init__()
        self.width, self.height = int(width), int(height)
        self.geoms: list[Geom] = []
        self.onetime_geoms: list[Geom] = []
        self.transform = Transform()

    def set_bounds(self, left: float, right: float, bottom: float, top: float) -> None:
        """Choose the part of the plane that is shown."""
        x, y = self.width / (right - left), self.height / (top - bottom)
        self.transform = Transform((-left * x, -bottom * y), scale=(x, y))

    def add_geom(self, geom: Geom) -> None:
        """Add a shape to every picture."""
        self.geoms.append(geom)

    def add_onetime(self, geom: Geom, color: Any = None, linewidth: Any = None) -> Geom:
        """Add a shape to the next picture."""
        if color is not None:
            geom.set_color(*color)
        if linewidth is not None:
            geom.set_linewidth(linewidth)
        self.onetime_geoms.append(geom)
        return geom

    def draw_circle(
        self, radius: float = 10, res: int = 30, filled: bool = True, **style: Any
    ) -> Geom:
        """Add a circle to the next picture."""
        return self.add_onetime(make_circle(radius, res, filled), **style)

    def draw_polygon(self, v: Sequence[Point], filled: bool = True, **style: Any) -> Geom:
        """Add a polygon to the next picture."""
        return self.add_onetime(make_polygon(v, filled), **style)

    def draw_polyline(self, v: Sequence[Point], **style: Any) -> Geom:
        """Add a line through points to the next picture."""
        return self.add_onetime(PolyLine(v), **style)

    def draw_line(self, start: Point, end: Point, **style: Any) -> Geom:
        """Add a straight line to the next picture."""
        return self.add_onetime(Line(start, end), **style)

    def render(self, return_rgb_array: bool = False) -> object:
        """Show the picture, or return its pixels."""
        image = Image.new("RGB", (self.width, self.height), "white")
        pen = ImageDraw.Draw(image, "RGBA")
        for geom in (*self.geoms, *self.onetime_geoms):
            geom.draw(pen, [self.transform])
        self.onetime_geoms = []
        pixels = np.array(image)[::-1]
        return pixels if return_rgb_array else self.imshow(pixels)
