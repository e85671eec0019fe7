"""The real steps that the world model is fitted to, and that imagined rollouts start from."""

from __future__ import annotations

import dataclasses

import numpy as np

from deepmimic.motion.key_frames import Moments
from tfharness import Rollout

#: The model is fitted on this many steps at a time, from its own predictions.
WINDOW = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Replay:
    """A run's latest steps. Every array is `[time, environments, ...]`.

    It never changes, so that one thread can learn from it while another collects.

    Attributes:
        obs: The observation before each step.
        action: The action, with its noise.
        terminated: Whether the step was a fall, or strayed from the clip.
        ended: Whether it was its episode's last, for any reason.
        state: The policy's own memory before the step.
        clip: Which clip was played.
        time: The time in that clip before the step.
    """

    obs: np.ndarray
    action: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray
    state: np.ndarray
    clip: np.ndarray
    time: np.ndarray

    @classmethod
    def of(cls, rollout: Rollout, observation_size: int) -> Replay:
        """The steps of one rollout."""
        return cls(
            obs=rollout.inputs[..., :observation_size],
            action=rollout.continuous,
            terminated=rollout.terminated,
            ended=rollout.ended,
            state=rollout.state,
            clip=rollout.extras["clip"],
            time=rollout.extras["time"],
        )

    def after(self, earlier: Replay | None, capacity: int) -> Replay:
        """The last `capacity` steps of `earlier` followed by these."""
        kept = max(capacity // self.ended.shape[1], WINDOW + 1)
        parts = [self] if earlier is None else [earlier, self]
        joined = {name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(self)}
        return Replay(**{name: values[-kept:] for name, values in joined.items()})

    def moments(self, starts: np.ndarray, envs: np.ndarray, offsets: np.ndarray) -> Moments:
        """`[offsets, starts]`: where in its clip each of these steps was, so many seconds later."""
        return Moments(self.clip[starts, envs], self.time[starts, envs] + offsets[:, None])

    def windows(self) -> np.ndarray:
        """`[windows, 2]`: the time and the environment at which each starts, oldest first.

        Only the last step of a window may end an episode.
        """
        ends = np.cumsum(np.insert(self.ended[:-1], 0, False, axis=0), axis=0)
        return np.argwhere(ends[WINDOW - 1 : -1] == ends[:-WINDOW])

    def steps_to_failure(self) -> np.ndarray:
        """How many steps after each one its episode was terminated, or -1 if it hasn't been."""
        times = np.arange(len(self.ended))[:, None]
        ends = np.minimum.accumulate(np.where(self.ended, times, times[-1])[::-1])[::-1]
        return np.where(np.take_along_axis(self.terminated, ends, 0), ends - times, -1)

    def following(
        self, starts: np.ndarray, envs: np.ndarray, steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `[steps + 1, starts]` times from each start on, and which of those steps are known.

        A step is known if the observation after it is kept, and is of the start's episode.
        """
        wanted = starts + np.arange(steps + 1)[:, None]
        times = np.minimum(wanted, len(self.ended) - 1)
        goes_on = np.cumsum(self.ended[times[:-1], envs], axis=0) == 0
        return times, goes_on & (times == wanted)[1:]
