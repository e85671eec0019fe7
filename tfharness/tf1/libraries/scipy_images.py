"""The image functions of `scipy.misc`, over Pillow."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from PIL import Image

_FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "cubic": 3}


def bytescale(
    data: np.ndarray, cmin: Any = None, cmax: Any = None, high: int = 255, low: int = 0
) -> np.ndarray:
    """Stretch values from `cmin` to `cmax`, by default their own range, over bytes."""
    if data.dtype == np.uint8:
        return data
    cmin = data.min() if cmin is None else cmin
    cmax = data.max() if cmax is None else cmax
    scale = float(high - low) / float(cmax - cmin or 1)
    return (((data - cmin) * scale + low).clip(low, high) + 0.5).astype(np.uint8)


def toimage(
    arr: Any,
    high: int = 255,
    low: int = 0,
    cmin: Any = None,
    cmax: Any = None,
    *,
    mode: str | None = None,
    channel_axis: int | None = None,
) -> Image.Image:
    """Make a picture. Values that aren't bytes are stretched, unless `mode` is "F" or "I"."""
    data = np.asarray(arr)
    if data.ndim == 2 and mode in ("F", "I"):
        if mode == "I":
            cmin = data.min() if cmin is None else cmin
            cmax = data.max() if cmax is None else cmax
            data = (data * 1.0 - cmin) * (high - low) / (cmax - cmin) + low
        return Image.fromarray(data.astype(np.float32 if mode == "F" else np.int32))
    if data.ndim == 3 and {3, 4} & set(data.shape):
        if channel_axis is None:
            channel_axis = data.shape.index(3 if 3 in data.shape else 4)
        data = np.moveaxis(data, channel_axis, -1)
    elif data.ndim != 2:
        raise ValueError(f"An array of shape {data.shape} isn't a picture.")
    pixels = np.ascontiguousarray(bytescale(data, cmin, cmax, high, low))
    image = Image.fromarray(pixels)
    return image if mode is None else Image.frombytes(mode, image.size, pixels.tobytes())


def fromimage(im: Image.Image, flatten: bool = False, mode: str | None = None) -> np.ndarray:
    """Give a picture's pixels, as grey floats if `flatten`."""
    if mode is not None:
        im = im.convert(mode)
    elif im.mode == "P":
        im = im.convert("RGBA" if "transparency" in im.info else "RGB")
    if flatten or im.mode == "1":
        im = im.convert("F" if flatten else "L")
    return np.array(im)


def imread(name: Any, flatten: bool = False, mode: str | None = None) -> np.ndarray:
    """Read a picture's pixels."""
    with Image.open(name) as image:
        return fromimage(image, flatten, mode)


def imsave(name: Any, arr: Any, format: str | None = None) -> None:
    """Write an array as a picture."""
    toimage(arr, channel_axis=2).save(name, format)


def imresize(arr: Any, size: Any, interp: str = "bilinear", mode: str | None = None) -> np.ndarray:
    """Resize to `(rows, columns)`, by a fraction, or by a whole number of percent."""
    image = toimage(arr, mode=mode)
    if isinstance(size, numbers.Real):
        factor = float(size) / 100 if isinstance(size, numbers.Integral) else float(size)
        size = (image.height * factor, image.width * factor)
    return fromimage(image.resize((int(size[1]), int(size[0])), _FILTERS[interp]))


def imrotate(arr: Any, angle: float, interp: str = "bilinear") -> np.ndarray:
    """Turn counter-clockwise by `angle` degrees."""
    return fromimage(toimage(arr).rotate(angle, Image.Resampling(_FILTERS[interp])))
