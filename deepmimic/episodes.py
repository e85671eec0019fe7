"""The one loop that plays episodes, and the score that they add up to."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from deepmimic.motion.key_frames import Moments
from deepmimic.motion.library import MotionLibrary
from tfharness import VectorEnv
from tfharness.system import nest

#: The root counts as upside down, or upright, within 60 degrees of it.
_VERTICAL = 0.5
#: Where a clip lets the body touch the floor, nothing else would show that it can't get up. So it
#: is down once its root has been this many metres under the clip's for this many seconds.
_DOWN_METRES, _DOWN_SECONDS = 0.25, 0.5


class Transition(NamedTuple):
    """One step of a batch of episodes. Every array has a row for each.

    Attributes:
        start: The `info` of their reset.
        playing: Which of them took the step. The others had ended, and their rows mean nothing.
        reward: What it earned.
        fell: Whether it terminated the episode.
        ended: Whether it was the last, for any reason.
        info: The environment's.
    """

    start: Mapping[str, np.ndarray]
    playing: np.ndarray
    reward: np.ndarray
    fell: np.ndarray
    ended: np.ndarray
    info: Mapping[str, np.ndarray]


def play(envs: VectorEnv, actor: Callable[[Any, Any], Any], **reset: Any) -> Iterator[Transition]:
    """Play one episode in each environment, with `actor(obs, last_reward)` giving the actions.

    The environments must have `autoreset=False`. `reset` goes to their `reset`.
    """
    obs, start = envs.reset(**reset)
    playing = np.ones(envs.num_envs, bool)
    reward = None
    while playing.any():
        obs, reward, fell, truncated, info = envs.step(actor(obs, reward))
        yield Transition(start, playing, reward, fell, fell | truncated, info)
        playing = playing & ~(fell | truncated)


@dataclasses.dataclass(frozen=True)
class Score:
    """How well a policy played.

    Attributes:
        score: The summed reward, over the steps that there would have been without a fall. From
            0 to 1.
        mean_reward: The reward for each step lived.
        survived: How many episodes had no fall.
        episodes: How many were played.
        flips: How often, in an episode, the root went upside down and came upright again.
        distance: How many metres from its start an episode ended, on average.
        clip_distance: How far the clip goes in the same time. A character that stands still or
            shuffles may have a fair score, but it falls short of this.
        joint_error: The mean millimetres from each joint to the clip's, measured from the root.
        whole_clip: Whether every clip is played from its first frame to its end, or for 20 s if it
            loops. None if that wasn't tried.
        fall_time: If not, after how many seconds the first such clip falls.
    """

    score: float
    mean_reward: float
    survived: int
    episodes: int
    flips: float
    distance: float = 0.0
    clip_distance: float = 0.0
    joint_error: float = 0.0
    whole_clip: bool | None = None
    fall_time: float | None = None

    def __str__(self) -> str:
        text = (
            f"score {self.score:.3f}, mean reward {self.mean_reward:.3f}, "
            f"joint error {self.joint_error:.0f} mm, "
            f"went {self.distance:.1f} m (the clip {self.clip_distance:.1f} m), "
            f"survived {self.survived} of {self.episodes}, flips {self.flips:.1f}"
        )
        verdict = describe_whole_clip(self.whole_clip, self.fall_time)
        return f"{text}\n{verdict}".rstrip()


def describe_whole_clip(whole_clip: bool | None, fall_time: float | None) -> str:
    """A sentence on those two fields of a `Score`, or "" if there is nothing to say."""
    if fall_time is not None:
        return f"Played from its first frame, it falls after {fall_time:.1f} s."
    return "It plays the whole clip from its first frame." if whole_clip else ""


class Tally:
    """Adds up episodes as they are played.

    Attributes:
        totals: Arrays with a row for each episode, by name.
    """

    def __init__(self, motions: MotionLibrary, step_seconds: float) -> None:
        self._motions = motions
        self._step_seconds = step_seconds
        self._batches: list[dict[str, np.ndarray]] = []
        self._start: object = None

    @property
    def totals(self) -> dict[str, np.ndarray]:
        """Arrays with a row for each episode, in the order of playing, by name."""
        return nest.concatenate(self._batches)

    def add(self, step: Transition) -> None:
        """Count one step of `play`."""
        if step.start is not self._start:
            self._start = step.start
            self._batches.append(_new_totals(step.start))
        totals, info = self._batches[-1], step.info
        inverted, steps = totals["inverted"], totals["steps"] + 1
        is_low = info["height_error"] < -_DOWN_METRES * self._motions.character.size
        low_steps = np.where(is_low, totals["low_steps"] + 1, 0)
        is_down = low_steps * self._step_seconds >= _DOWN_SECONDS
        fall_step = np.where(is_down, steps - low_steps + 1, np.where(step.fell, steps, np.inf))
        new = {
            "steps": steps,
            "reward": totals["reward"] + step.reward,
            "joint_error": totals["joint_error"] + info["joint_error"],
            "flips": totals["flips"] + (inverted & (info["upright"] > _VERTICAL)),
            "inverted": (info["upright"] < -_VERTICAL)
            | (inverted & (info["upright"] <= _VERTICAL)),
            "low_steps": low_steps,
            "fall_time": np.minimum(totals["fall_time"], fall_step * self._step_seconds),
            "fell": step.fell,
            "ended": step.ended,
            "root_x": info["root_x"],
            "root_z": info["root_z"],
        }
        totals.update({name: np.where(step.playing, new[name], totals[name]) for name in new})

    def score(self, episodes: Sequence[int] | np.ndarray, loop_seconds: float) -> Score:
        """The score of the episodes with these numbers. Any episode may show a clip to be whole.

        Args:
            episodes: Counted from 0, in the order of playing.
            loop_seconds: For how long a loop must be played to count as whole.
        """
        totals = {name: values[episodes] for name, values in self.totals.items()}
        steps, reward = totals["steps"], totals["reward"].sum()
        began = Moments(totals["clip"], totals["phase"] * self._motions.durations[totals["clip"]])
        start, goal = (
            self._motions.sample(began.later(seconds)).root_position[:, [0, 2]]
            for seconds in (0.0, steps * self._step_seconds)
        )
        end = np.c_[totals["root_x"], totals["root_z"]]
        return Score(
            # An episode that was stopped without a fall isn't charged for the steps it never had.
            float(reward / np.where(totals["fell"], totals["horizon"], steps).sum()),
            float(reward / steps.sum()),
            int(np.sum(~totals["fell"])),
            len(steps),
            float(totals["flips"].mean()),
            float(np.linalg.norm(end - start, axis=1).mean()),
            float(np.linalg.norm(goal - start, axis=1).mean()),
            float(totals["joint_error"].sum() / steps.sum()),
            *self._whole_clip(loop_seconds),
        )

    def fall_times(self, loop_seconds: float) -> np.ndarray:
        """`[clips]`: when each falls from its first frame. Infinite if never; NaN if not known."""
        totals, motions = self.totals, self._motions
        needed = np.where(motions.loops, loop_seconds, motions.durations)[totals["clip"]]
        lasted = totals["steps"] * self._step_seconds >= needed - 1e-6
        fell = totals["fall_time"] <= needed + self._step_seconds
        tells = (totals["phase"] == 0) & (fell | lasted)
        times = np.full(len(motions), np.inf)
        np.minimum.at(times, totals["clip"][tells & fell], totals["fall_time"][tells & fell])
        return np.where(np.isin(np.arange(len(motions)), totals["clip"][tells]), times, np.nan)

    def _whole_clip(self, loop_seconds: float) -> tuple[bool | None, float | None]:
        times = self.fall_times(loop_seconds)
        if np.isfinite(times).any():
            return False, float(times[np.isfinite(times)][0])
        return None if np.isnan(times).any() else True, None


def _new_totals(start: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    count = len(start["clip"])
    sums = "steps", "reward", "joint_error", "flips", "low_steps", "root_x", "root_z"
    return {
        **start,
        **{name: np.zeros(count) for name in sums},
        **{name: np.zeros(count, bool) for name in ("inverted", "fell", "ended")},
        "fall_time": np.full(count, np.inf),
    }
