"""The clips of a task, sampled for many characters at once, whichever clip each one plays."""

from __future__ import annotations

from typing import Iterator, NamedTuple, Sequence

import numpy as np

from deepmimic.character.kinematics import Pose
from deepmimic.motion.clip import Clip


class Moments(NamedTuple):
    """Places in a `ClipSet`, one for each character.

    Attributes:
        clips: `[characters]`, the index of each one's clip.
        times: `[..., characters]`, seconds since the start of that clip's first cycle.
    """

    clips: np.ndarray
    times: np.ndarray

    def later(self, seconds: float | np.ndarray) -> Moments:
        """The same clips, this much later."""
        return Moments(self.clips, self.times + seconds)


class ClipSet:
    """Clips of one character. Each method is that of `Clip`, at `Moments` in place of times.

    Attributes:
        character: Whose clips they are.
        durations: `[clips]`, in seconds.
        loops: `[clips]`, true for each that loops.
    """

    def __init__(self, clips: Sequence[Clip]) -> None:
        self._clips = tuple(clips)
        self.character = clips[0].character
        self.durations = np.array([clip.duration for clip in clips])
        self.loops = np.array([clip.loop for clip in clips])

    def __len__(self) -> int:
        return len(self._clips)

    def __getitem__(self, index: int) -> Clip:
        return self._clips[index]

    def cycle(self, at: Moments) -> np.ndarray:
        """How many whole loops lie before each moment."""
        # The nudge keeps a step that lands on the seam from falling short by a rounding error.
        cycles = np.floor(at.times / self.durations[at.clips] + 1e-9)
        return np.where(self.loops[at.clips], cycles, 0.0)

    def phase(self, at: Moments) -> np.ndarray:
        """How far through its cycle each moment is, from 0 to 1."""
        phases = at.times / self.durations[at.clips] - self.cycle(at)
        return np.minimum(np.maximum(phases, 0.0), 1.0)

    def sample(self, at: Moments) -> Pose:
        """The poses, as `[..., characters, ...]` arrays."""
        if len(self) == 1:
            return self[0].sample(at.times)
        links = self.character.link_count
        axis = at.times.ndim - 1  # the characters'
        shapes = (3,), (3,), (links, 4), (links, 3)
        pose = Pose(*(np.empty((*at.times.shape, *shape)) for shape in shapes))
        for clip, rows in self._groups(at):
            for whole, part in zip(pose, clip.sample(at.times[..., rows])):
                whole.swapaxes(0, axis)[rows] = part.swapaxes(0, axis)
        return pose

    def rotations_at(self, at: Moments) -> np.ndarray:
        """`[..., characters, links, 4]`, the joints' rotations alone."""
        if len(self) == 1:
            return self[0].rotations_at(at.times)
        rotations = np.empty((*at.times.shape, self.character.link_count, 4))
        for clip, rows in self._groups(at):
            rotations[..., rows, :, :] = clip.rotations_at(at.times[..., rows])
        return rotations

    def _groups(self, at: Moments) -> Iterator[tuple[Clip, np.ndarray]]:
        for index in np.unique(at.clips):
            yield self[index], np.flatnonzero(at.clips == index)
