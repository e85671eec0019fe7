"""The real steps that a world model is fitted to."""

from __future__ import annotations

import dataclasses

import numpy as np

from tfharness import Rollout

#: A model is fitted on this many steps at a time, from its own predictions.
WINDOW = 3


@dataclasses.dataclass(frozen=True, eq=False)
class StepMemory:
    """A run's latest steps. Every array is `[time, environments, ...]`.

    Attributes:
        obs: The observation before each step.
        action: The action, with its noise.
        terminated: Whether the step was a fall, or strayed from the clip.
        ended: Whether it was its episode's last, for any reason.
        state: The policy's own memory before the step.
    """

    obs: np.ndarray
    action: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray
    state: np.ndarray

    @classmethod
    def of(cls, rollout: Rollout, observation_size: int) -> StepMemory:
        """The steps of one rollout."""
        obs = rollout.inputs[..., :observation_size]
        return cls(obs, rollout.continuous, rollout.terminated, rollout.ended, rollout.state)

    def after(self, earlier: StepMemory | None, capacity: int) -> StepMemory:
        """The last `capacity` steps of `earlier` followed by these."""
        kept = max(capacity // self.ended.shape[1], WINDOW + 1)
        parts = [self] if earlier is None else [earlier, self]
        joined = {name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(self)}
        return StepMemory(**{name: values[-kept:] for name, values in joined.items()})

    def windows(self) -> np.ndarray:
        """`[windows, 2]`: the time and the environment at which each starts, oldest first.

        Only the last step of a window may end an episode.
        """
        ends = np.cumsum(np.insert(self.ended[:-1], 0, False, axis=0), axis=0)
        return np.argwhere(ends[WINDOW - 1 : -1] == ends[:-WINDOW])

    def following(
        self, starts: np.ndarray, envs: np.ndarray, steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `[steps + 1, starts]` times from each start on, and which of those steps are known.

        A step is known if the observation after it is remembered, and is of the start's episode.
        """
        wanted = starts + np.arange(steps + 1)[:, None]
        times = np.minimum(wanted, len(self.ended) - 1)
        goes_on = np.cumsum(self.ended[times[:-1], envs], axis=0) == 0
        return times, goes_on & (times == wanted)[1:]
