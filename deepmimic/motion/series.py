"""Filters for values that have one row for each frame."""

from __future__ import annotations

from typing import Callable

import numpy as np

from deepmimic.motion.clip import Clip

_MAX_SMOOTHING_FRAMES = 100


def frames_in(clip: Clip, seconds: float) -> int:
    """How many of the clip's frames pass in this time, on average."""
    return int(seconds * (len(clip) - 1) / clip.duration + 1e-6)


def smoothed(values: np.ndarray, reach: int) -> np.ndarray:
    """A weighted mean of `[frames]` values over `reach` frames either way."""
    reach = min(reach, _MAX_SMOOTHING_FRAMES)
    weights = np.hanning(2 * reach + 3)[1:-1]
    return np.convolve(np.pad(values, reach, "edge"), weights / weights.sum(), "valid")


def running(pick: Callable[..., np.ndarray], values: np.ndarray, reach: int) -> np.ndarray:
    """`np.minimum` or `np.maximum` of the values within `reach` frames either way."""
    frames = np.arange(len(values))
    covered = 0
    while covered < reach:
        step = min(covered + 1, reach - covered)
        before = values.take(frames - step, 0, mode="clip")
        after = values.take(frames + step, 0, mode="clip")
        values = pick(values, pick(before, after))
        covered += step
    return values


def ease(shares: np.ndarray) -> np.ndarray:
    """Rises from 0 to 1 as `shares` do, but starts and ends with no slope."""
    shares = np.clip(shares, 0, 1)
    return shares * shares * (3 - 2 * shares)
