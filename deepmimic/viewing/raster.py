"""Filling triangles with NumPy, all of them at once."""

from __future__ import annotations

import numpy as np

_DEPTH_BITS = 20
_COLOUR_BITS = 12


def coverage(corners: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """`[height, width]`: which pixels of a picture are covered by `[m, 3, 2]` triangles."""
    width, height = size
    _, rows, starts, counts = _spans(corners, size)
    covered = np.zeros(height * width, bool)
    covered[_ranges(rows * width + starts, counts)] = True
    return covered.reshape(height, width)


def paint(picture: np.ndarray, corners: np.ndarray, palette: np.ndarray, samples: int) -> None:
    """Draws the nearest of some triangles over a picture, with smooth edges.

    Args:
        picture: `[height, width, 3]` floats, changed in place.
        corners: `[m, 3, 4]`. Each has x and y in pixels, a depth, and a place in the palette.
        palette: `[colours, 3]`, up to 4,096 of them.
        samples: How many points across and down each pixel are tested.
    """
    if not len(corners):
        return
    height, width, _ = picture.shape
    points = corners[..., :2] * samples
    nearness = 1 / corners[..., 2]  # unlike depth, this changes evenly over the picture
    nearness = nearness / nearness.max() * (2**_DEPTH_BITS - 2)
    owners, rows, starts, counts = _spans(points, (width * samples, height * samples))
    columns = _ranges(starts, counts)

    def interpolate(values: np.ndarray, bits: int) -> np.ndarray:
        slope_x, slope_y, level = _planes(points, values)[:, owners]
        at_left = level + slope_y * (rows + 0.5) + slope_x * 0.5
        exact = np.repeat(at_left, counts) + np.repeat(slope_x, counts) * columns
        return np.clip(exact, 0, 2**bits - 1).astype(np.int64)

    # One sort brings each pixel's samples together, with each sample's nearest triangle last.
    keys = (
        np.repeat(rows // samples * width * samples**2 + rows % samples, counts) + columns * samples
    )
    keys = keys << _DEPTH_BITS | interpolate(nearness, _DEPTH_BITS)
    keys = np.sort(keys << _COLOUR_BITS | interpolate(corners[..., 3], _COLOUR_BITS))
    places = keys >> (_DEPTH_BITS + _COLOUR_BITS)
    nearest = np.flatnonzero(np.diff(places, append=-1))
    if not len(nearest):
        return
    pixels = places[nearest] // samples**2
    colours = palette.take(keys[nearest] & (2**_COLOUR_BITS - 1), axis=0, mode="clip")
    firsts = np.flatnonzero(np.diff(pixels, prepend=-1))
    uncovered = samples**2 - np.diff(firsts, append=len(pixels))
    flat = picture.reshape(-1, 3)
    behind = flat[pixels[firsts]] * uncovered[:, None]
    flat[pixels[firsts]] = (np.add.reduceat(colours, firsts) + behind) / samples**2


def signed_areas(corners: np.ndarray) -> np.ndarray:
    """Twice the area of each triangle: negative if it is anticlockwise in a picture."""
    first, second = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    return first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]


def _spans(corners: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, ...]:
    """The runs of pixels whose centres are inside: each one's triangle, row, start and length."""
    width, height = size
    by_height = np.take_along_axis(corners, corners[..., 1:].argsort(axis=1), axis=1)
    tops = _first_pixel_after(by_height[:, 0, 1], height)
    heights = _first_pixel_after(by_height[:, 2, 1], height) - tops
    owners = np.repeat(np.arange(len(corners)), heights)
    rows = _ranges(tops, heights)
    centres = rows + 0.5

    def crossing(upper: int, lower: int) -> np.ndarray:
        x, y = by_height[:, upper].T
        across, down = (by_height[:, lower] - by_height[:, upper]).T
        return x[owners] + (across / np.maximum(down, 1e-9))[owners] * (centres - y[owners])

    long_side = crossing(0, 2)
    short_side = np.where(centres < by_height[owners, 1, 1], crossing(0, 1), crossing(1, 2))
    starts = _first_pixel_after(np.minimum(long_side, short_side), width)
    ends = _first_pixel_after(np.maximum(long_side, short_side), width)
    return owners, rows, starts, ends - starts


def _first_pixel_after(places: np.ndarray, pixels: int) -> np.ndarray:
    return np.clip(np.ceil(places - 0.5), 0, pixels).astype(np.int64)


def _ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`range(start, start + count)` for each pair, end to end."""
    return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def _planes(points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`[3, m]`: each triangle's a, b and c, so that `a x + b y + c` has its corners' values."""
    (x1, y1), (x2, y2) = (points[:, 1:] - points[:, :1]).transpose(1, 2, 0)
    rise1, rise2 = (values[:, 1:] - values[:, :1]).T
    areas = signed_areas(points)
    a = (rise1 * y2 - rise2 * y1) / areas
    b = (rise2 * x1 - rise1 * x2) / areas
    return np.array([a, b, values[:, 0] - a * points[:, 0, 0] - b * points[:, 0, 1]])
