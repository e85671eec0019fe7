"""Watching a policy: in a window, as a video, or not at all."""

from __future__ import annotations

import itertools
import math
from typing import Any, Iterator, NamedTuple, Sequence

import numpy as np

from deepmimic.character.kinematics import Pose
from deepmimic.episodes import Score, Tally, play
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.clip import Clip
from deepmimic.policies import rules_for
from deepmimic.sim.env import DeepMimicVectorEnv
from deepmimic.sim.rules import EPISODE_SECONDS
from deepmimic.skills.catalogue import Skill
from deepmimic.viewing.render import Renderer
from deepmimic.viewing.video import write_video
from deepmimic.viewing.view import MAX_SECONDS, VIDEO_SIZE, View
from deepmimic.viewing.window import Window
from tfharness import Policy
from tfharness.system.files import PathLike

_ONLY = np.array([0])  # the character's index
#: Newtons for each kilogram of the character, unless the user has chosen a push.
_CLICK_FORCE = 3.0
#: How long each of several headings lasts when there is no end to share out.
HEADING_SECONDS = 5.0


class Moment(NamedTuple):
    """What there is to see after one step.

    Attributes:
        actual: The simulated character's pose.
        reference: The clip's.
        push: `[3]`, the newtons that pushed the character during the step.
    """

    actual: Pose
    reference: Pose
    push: np.ndarray


class Playback:
    """A policy playing a skill, with a new episode after each fall or end of the clip.

    Args:
        skill: What to imitate.
        policy: What acts.
        seconds: How long to play; it may be infinite. At least one step is taken.
        seed: If given, episodes start at random phases, and otherwise where the clip does.
        headings: Degrees to the left of the clip's own way, each for an equal share of the time.
        **options: Fields of `Rules`, which override the policy's own.

    Attributes:
        step_seconds: How long a step lasts.
        steps: How many will be taken, or None if there is no end.
    """

    def __init__(
        self,
        skill: Skill,
        policy: Policy,
        seconds: float,
        seed: int | None = None,
        headings: Sequence[float] = (),
        **options: Any,
    ) -> None:
        options = {**rules_for(policy), **options, "max_seconds": min(seconds, MAX_SECONDS)}
        self._envs = DeepMimicVectorEnv(skill, autoreset=False, **options)
        self._task = task = self._envs.task
        self._clip = skill.clip
        self._policy = policy
        self._seed = seed
        self._click_force = (
            math.hypot(*task.rules.push) or _CLICK_FORCE * task.character.masses.sum()
        )
        self._seconds = seconds
        self._headings = headings
        self._steered = 0.0  # degrees, by the arrow keys
        self._tally = Tally(task.motions, task.step_seconds)
        self._first_episode: list[Pose] = []
        self.step_seconds = task.step_seconds
        self.steps = None
        if seconds < math.inf:
            self.steps = max(math.ceil(seconds / self.step_seconds - 1e-6), 1)

    def __iter__(self) -> Iterator[Moment]:
        return itertools.islice(self._for_ever(), self.steps)

    def play(self, view: View, window: Window | None, video_path: PathLike | None) -> Score:
        """Plays to the end, or until the window is closed or Ctrl-C is pressed in it."""
        moments = iter(self)
        if window is not None:
            moments = self._shown(moments, window)
        if video_path is None:
            for _ in moments:
                pass
        else:
            renderer = Renderer(self._clip, view.sized(VIDEO_SIZE))
            pictures = (renderer.draw(m.actual, m.reference, push=m.push) for m in moments)
            write_video(pictures, video_path, 1 / self.step_seconds, self.steps)
        # A later episode that the clock cut off has neither survived nor fallen.
        ended = np.flatnonzero(self._tally.totals["ended"])
        return self._tally.score(ended if len(ended) else [0], EPISODE_SECONDS)

    def first_fall(self) -> float | None:
        """How many seconds into its episode the first fall came, if there was one."""
        times = self._tally.totals["fall_time"]
        return next((float(time) for time in times if time < math.inf), None)

    def first_episode(self) -> Clip:
        """The motion that the character made in it."""
        poses = self._first_episode
        rotations = np.array([pose.rotations for pose in poses])
        # An engine may give either sign, and a hinge's angle counts whole turns by it.
        start = self._tally.totals["phase"][:1] * self._clip.duration
        before = np.r_[self._clip.rotations_at(start), rotations[:-1]]
        rotations *= np.cumprod(np.where(quat.dot(before, rotations) < 0, -1, 1), axis=0)[..., None]
        return Clip(
            np.arange(len(poses)) * self.step_seconds,
            np.array([pose.root_position for pose in poses]),
            rotations,
            character=self._clip.character,
        )

    def close(self) -> None:
        """Closes the environment."""
        self._envs.close()

    def _for_ever(self) -> Iterator[Moment]:
        options = {"phase": 0.0} if self._seed is None else None
        steps = itertools.count()
        for episode in itertools.count():
            seed = None if episode or self._seed is None else [self._seed]
            actor = self._policy.actor()

            def act(obs: np.ndarray, reward: np.ndarray | None, actor: Any = actor) -> np.ndarray:
                if not self._first_episode:
                    self._first_episode.append(self._moment().actual)
                self._steer(next(steps) * self.step_seconds)
                return actor(obs, reward)

            for step in play(self._envs, act, seed=seed, options=options):
                self._tally.add(step)
                moment = self._moment()
                if episode == 0:
                    self._first_episode.append(moment.actual)
                yield moment

    def _moment(self) -> Moment:
        return Moment(*self._task.poses(0), self._task.pushes.last[0].copy())

    def _steer(self, time: float) -> None:
        """At every step, since a new episode forgets its heading."""
        if self._headings:
            share = self._seconds / len(self._headings) if self.steps else HEADING_SECONDS
            index = min(int(time / share + 1e-6), len(self._headings) - 1)
            self._task.steer(_ONLY, np.radians(self._headings[index] + self._steered))

    def _shown(self, moments: Iterator[Moment], window: Window) -> Iterator[Moment]:
        try:
            for moment in moments:
                yield moment
                if not window.show(
                    [moment.actual, moment.reference], moment.push, self.step_seconds
                ):
                    return
                if window.shove is not None:
                    self._task.pushes.shove(0, self._click_force * window.shove)
                if window.steering:
                    self._headings = self._headings or [0.0]
                    turn = np.degrees(self._task.rules.steer_rate * self.step_seconds)
                    self._steered += window.steering * turn
        except KeyboardInterrupt as stop:
            if type(stop) is not KeyboardInterrupt:  # SIGTERM, which abandons the work
                raise
