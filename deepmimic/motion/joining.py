"""One clip from several, cut where their poses match."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from deepmimic.character import kinematics
from deepmimic.motion import seams
from deepmimic.motion.clip import Clip
from deepmimic.motion.editing import at_times
from deepmimic.motion.grounding import on_floor, out_of_floor
from deepmimic.motion.key_frames import HORIZONTAL
from deepmimic.motion.limits import MAX_FRAMES
from deepmimic.motion.loops import close_loop
from tfharness.errors import ConfigError, check_integer

FPS = 60
MAX_PARTS = 1000
#: A cut may take this share of a part off each of its ends, and no more than these seconds.
_TRIM_SHARE = 0.15
_TRIM_SECONDS = 0.5
#: It may add this much of a loop's neighbouring cycle.
_EXTRA_SECONDS = 1.0
#: In comparing poses, a velocity counts as the distance that it covers in this time.
_VELOCITY_SECONDS = 0.15
#: Moving a cut by a second is as bad as this mean distance between the two poses' links.
_METRES_PER_SECOND = 0.15


class _Part(NamedTuple):
    """A clip, and the frames at `FPS` where playing it starts and ends unless a cut moves them."""

    clip: Clip
    frames: int

    def entries(self) -> np.ndarray:
        return np.arange(-self._extra(), self._trim() + 1)

    def exits(self) -> np.ndarray:
        return self.frames + np.arange(-self._trim(), self._extra() + 1)

    def _trim(self) -> int:
        return int(min(_TRIM_SHARE * self.frames, _TRIM_SECONDS * FPS))

    def _extra(self) -> int:
        if not self.clip.loop:
            return 0
        # Never so much that a stunt would be played twice.
        return int(min(_EXTRA_SECONDS, self.clip.duration / 2) * FPS)


def join_motions(parts: Sequence[tuple[Clip, int]]) -> Clip:
    """Makes one clip of several.

    Each is cut near its ends where its pose best matches its neighbour's. It is then put on the
    floor where that one stood, and blended into it with planted feet kept planted.

    Args:
        parts: Each clip, with how many times to play it. They must share a character.

    Returns:
        A clip at 60 frames a second that doesn't loop.

    Raises:
        ConfigError: There is no clip, the characters differ, or the result would be too long.
    """
    pieces = _pieces(parts)
    cuts = [_best_cut(before, after) for before, after in zip(pieces, pieces[1:])]
    starts = [0, *(start for _, start in cuts)]
    ends = [*(end for end, _ in cuts), pieces[-1].frames]
    clips = [
        on_floor(at_times(piece.clip, np.arange(start, end + 1) / FPS, repeat=True))
        for piece, start, end in zip(pieces, starts, ends)
    ]
    for index in range(1, len(clips)):
        before = clips[index - 1]
        after = clips[index]
        after = seams.line_up(before, after, seams.turn_between(before, after)).apply(after)
        seam = seams.seam_between(before, after)
        clips[index - 1] = seams.end_at(before, seam)
        clips[index] = seams.start_at(after, seam)

    first = clips[0]
    positions = np.concatenate([first.root_positions[:1], *(c.root_positions[1:] for c in clips)])
    rotations = np.concatenate([first.rotations[:1], *(c.rotations[1:] for c in clips)])
    warnings = tuple(dict.fromkeys(text for clip, _ in parts for text in clip.warnings))
    times = np.arange(len(positions)) / FPS
    return out_of_floor(Clip(times, positions, rotations, False, warnings, first.character))


def _pieces(parts: Sequence[tuple[Clip, int]]) -> list[_Part]:
    if not parts:
        raise ConfigError("There is no clip to join.")
    for clip, count in parts:
        check_integer("the number of cycles", count, 1, MAX_PARTS)
        if clip.character != parts[0][0].character:
            names = f"{parts[0][0].character.name} and {clip.character.name}"
            raise ConfigError(f"Can't join the clips of two characters, {names}.")
    frames = sum(clip.duration * count for clip, count in parts) * FPS
    if frames > MAX_FRAMES:
        raise ConfigError(f"That makes {frames:,.0f} frames; the limit is {MAX_FRAMES:,}.")
    if sum(1 if clip.loop else count for clip, count in parts) > MAX_PARTS:
        raise ConfigError(f"That is more clips than the limit of {MAX_PARTS:,}.")

    pieces = []
    for clip, count in parts:
        if clip.loop:
            pieces.append(_Part(close_loop(clip), max(round(count * clip.duration * FPS), 1)))
        else:
            pieces += [_Part(clip, max(int(clip.duration * FPS + 1e-3), 1))] * count
    return pieces


def _best_cut(before: _Part, after: _Part) -> tuple[int, int]:
    """The frames at which to leave one part and to enter the next."""
    exits = before.exits()
    entries = after.entries()
    ends = _points(before.clip, exits / FPS)
    starts = _points(after.clip, entries / FPS)
    # As complex numbers, horizontal places give the match after the best turn in one product.
    flat_ends, flat_starts = (points[..., 0] + 1j * points[..., 2] for points in (ends, starts))
    match = np.abs(flat_ends @ flat_starts.conj().T) + ends[..., 1] @ starts[..., 1].T
    gaps = np.add.outer(np.square(ends).sum((1, 2)), np.square(starts).sum((1, 2))) - 2 * match
    moved = np.add.outer(np.square(exits - before.frames), np.square(entries)) / FPS**2
    row, column = np.unravel_index((gaps + _METRES_PER_SECOND**2 * moved).argmin(), gaps.shape)
    return int(exits[row]), int(entries[column])


def _points(clip: Clip, times: np.ndarray) -> np.ndarray:
    """Each link's place beside the root, and its velocity, weighted so that feet count most."""
    character = clip.character
    step = 2 / FPS
    limits = (-np.inf, np.inf) if clip.loop else (0, clip.duration)
    around = np.clip(times + np.array([[-step], [0], [step]]), *limits)
    earlier, now, later = kinematics.forward(character, clip.sample(around)).positions
    velocities = (later - earlier) / (around[2] - around[0])[:, None, None]
    weights = character.masses / character.masses.sum()
    weights[character.feet] += 0.5 / max(len(character.feet), 1)
    scale = np.sqrt(weights / weights.sum())[:, None] / character.size
    places = now - now[:, :1] * HORIZONTAL
    return np.concatenate([scale * places, scale * _VELOCITY_SECONDS * velocities], axis=1)
