"""Interpolating the key frames of any number of clips, which lie end to end in shared arrays."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from deepmimic.character.kinematics import Pose
from deepmimic.geometry import quaternion as quat

HELD_POSE_SECONDS = 1.0
HORIZONTAL = np.array([1.0, 0.0, 1.0])
_CHUNK = 4096
#: Keeps a step that lands on a frame or a seam from falling short by a rounding error.
_NUDGE = 1e-9


class Moments(NamedTuple):
    """Places among several clips. The two arrays broadcast.

    Attributes:
        clips: Each one's clip, by its index.
        times: Seconds since the start of that clip's first cycle.
    """

    clips: np.ndarray
    times: np.ndarray

    def later(self, seconds: float | np.ndarray) -> Moments:
        """The same clips, this much later."""
        return Moments(self.clips, self.times + seconds)


class Track(NamedTuple):
    """The numbers of one clip. `Clip` says what each is."""

    times: np.ndarray
    root_positions: np.ndarray
    rotations: np.ndarray
    loop: bool
    turn: float


class KeyFrames:
    """Samples all clips at once, so a batch costs the same however many clips it plays.

    Attributes:
        durations: `[clips]`, in seconds.
        loops: `[clips]`, true for each that loops.
    """

    def __init__(self, tracks: Sequence[Track]) -> None:
        times, positions, rotations, loops, turns = zip(*tracks)
        self.durations = np.array([part[-1] or HELD_POSE_SECONDS for part in times])
        self.loops = np.array(loops)
        self._turns = np.array(turns)
        self._times, self._positions, self._rotations = (
            parts[0] if len(tracks) == 1 else np.concatenate(parts)  # a long clip isn't copied
            for parts in (times, positions, rotations)
        )
        counts = np.array([len(part) for part in times])
        lasts = np.cumsum(counts) - 1
        self._firsts = lasts + 1 - counts
        self._last_spans = np.maximum(lasts - 1, self._firsts)
        self._travels = (self._positions[lasts] - self._positions[self._firsts]) * HORIZONTAL
        # One clock runs through all the clips, with a second between them, for searching.
        self._clock_starts = np.r_[0.0, np.cumsum(self.durations[:-1] + 1)]
        self._clock = self._times + np.repeat(self._clock_starts, counts)

        # From each frame to the next. The spins are in each link's own frame.
        spans = np.diff(self._times, append=0.0)[:, None]
        spans[lasts] = np.inf
        after = np.minimum(np.arange(1, len(spans) + 1), len(spans) - 1)
        self._velocities = (self._positions[after] - self._positions) / spans
        self._spins = np.empty((*self._rotations.shape[:-1], 3))
        for part in chunks(len(spans)):
            changes = quat.between(self._rotations[part], self._rotations[after[part]])
            self._spins[part] = quat.to_rotation_vector(changes) / spans[part, None]
        self._root_spins = quat.rotate(self._rotations[:, 0], self._spins[:, 0])

    def __len__(self) -> int:
        return len(self.durations)

    def cycle(self, at: Moments) -> np.ndarray:
        """How many whole loops lie before each moment. Always 0 in a clip that doesn't loop."""
        cycles = np.floor(at.times / self.durations[at.clips] + _NUDGE)
        return np.where(self.loops[at.clips], cycles, 0.0)

    def phase(self, at: Moments) -> np.ndarray:
        """How far through its cycle each moment is, from 0 to 1."""
        phases = at.times / self.durations[at.clips] - self.cycle(at)
        return np.minimum(np.maximum(phases, 0.0), 1.0)

    def sample(self, at: Moments) -> Pose:
        """The poses. A loop carries on from where each cycle ends, and any other clip stops."""
        pose = self.sample_within(self._in_first_cycle(at))
        cycles = self.cycle(at)
        straight = np.where(self._turns[at.clips], 0.0, cycles)
        pose.root_position[...] += straight[..., None] * self._travels[at.clips]
        if self._turns.any():
            self._turn_cycles(pose, np.broadcast_to(at.clips, cycles.shape), cycles - straight)
        ended = ~self.loops[at.clips] & (at.times > self.durations[at.clips])
        if ended.any():
            pose.root_velocity[ended] = pose.spins[ended] = 0.0
        return pose

    def rotations_at(self, at: Moments) -> np.ndarray:
        """Just the `[..., links, 4]` rotations that `sample` gives."""
        rotations = self._interpolated(*self._locate(self._in_first_cycle(at)))
        if self._turns.any():
            turned = quat.about(quat.Y, self.cycle(at) * self._turns[at.clips])
            rotations[..., 0, :] = quat.multiply(turned, rotations[..., 0, :])
        return rotations

    def sample_within(self, at: Moments) -> Pose:
        """Like `sample`, for times from 0 to the duration, which gives the last frame."""
        frames, elapsed = self._locate(at)
        velocity = self._velocities.take(frames, 0)
        position = self._positions.take(frames, 0) + velocity * elapsed
        spins = self._spins.take(frames, 0)
        spins[..., 0, :] = self._root_spins.take(frames, 0)
        return Pose(position, velocity, self._interpolated(frames, elapsed), spins)

    def _in_first_cycle(self, at: Moments) -> Moments:
        return Moments(at.clips, self.phase(at) * self.durations[at.clips])

    def _locate(self, at: Moments) -> tuple[np.ndarray, np.ndarray]:
        """The key frame before each moment, and the seconds since it."""
        clock = at.times + _NUDGE + self._clock_starts[at.clips]
        frames = np.searchsorted(self._clock, clock, "right") - 1
        frames = np.minimum(np.maximum(frames, self._firsts[at.clips]), self._last_spans[at.clips])
        return frames, (at.times - self._times[frames])[..., None]

    def _interpolated(self, frames: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
        turned = quat.from_rotation_vector(self._spins.take(frames, 0) * elapsed[..., None])
        return quat.multiply(self._rotations.take(frames, 0), turned)

    def _turn_cycles(self, pose: Pose, clips: np.ndarray, cycles: np.ndarray) -> None:
        """Moves poses of a turning loop's first cycle to later ones, in place."""
        rows = cycles != 0
        clips, cycles = clips[rows], cycles[rows]
        turns = self._turns[clips]
        turned = quat.about(quat.Y, cycles * turns)
        # The travels of whole cycles are equal chords of a circle, so their sum is one too.
        stretch = np.sin(cycles * turns / 2) / np.sin(turns / 2)
        chord = quat.rotate(quat.about(quat.Y, (cycles - 1) * turns / 2), self._travels[clips])
        start = self._positions[self._firsts[clips]] * HORIZONTAL
        within = quat.rotate(turned, pose.root_position[rows] - start)
        pose.root_position[rows] = start + stretch[:, None] * chord + within
        root_rotations = pose.rotations[..., 0, :]
        root_rotations[rows] = quat.multiply(turned, root_rotations[rows])
        for vectors in (pose.root_velocity, pose.spins[..., 0, :]):
            vectors[rows] = quat.rotate(turned, vectors[rows])


def chunks(frames: int) -> list[slice]:
    """Frames to pose at once, which bounds the memory that a long motion needs."""
    return [slice(start, start + _CHUNK) for start in range(0, frames, _CHUNK)]
