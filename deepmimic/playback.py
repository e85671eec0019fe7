"""Watching a policy or a clip: in a window, as a video, or not at all."""

from __future__ import annotations

import contextlib
import itertools
import math
from pathlib import Path
from typing import Iterator

import numpy as np

from deepmimic.character.kinematics import Pose
from deepmimic.evaluation import Score, Tally, rules_for
from deepmimic.motion.clip import Clip
from deepmimic.motion.formats import write_motion
from deepmimic.sim.env import DeepMimicEnv
from deepmimic.skills.catalogue import Skill
from deepmimic.viewing import video
from deepmimic.viewing.render import Renderer
from deepmimic.viewing.window import Window
from tfharness import Policy
from tfharness.errors import FileError, warn
from tfharness.system.files import PathLike
from tfharness.system.progress import progress_bar

MAX_SECONDS = 3600
_PREVIEW_FPS, _SHEET_FRAMES = 30, 12


class Playback:
    """A policy playing for `seconds`, with a new episode after each fall or end of the clip.

    Episodes start where the clip does, or at random phases if there is a `seed`.
    """

    def __init__(self, skill: Skill, policy: Policy, seconds: float, seed: int | None) -> None:
        self._env = DeepMimicEnv(skill, **rules_for(policy), max_seconds=min(seconds, MAX_SECONDS))
        self._policy = policy
        self._seed = seed
        self.step_seconds = self._env.task.step_seconds
        self.steps = None if seconds == math.inf else math.ceil(seconds / self.step_seconds - 1e-6)
        self._tallies: list[Tally] = []
        self.first_episode: list[Pose] = []

    def __iter__(self) -> Iterator[tuple[Pose, Pose]]:
        """The character's pose and the reference's after each step."""
        return itertools.islice(self._for_ever(), self.steps)

    def score(self) -> Score:
        """The score of the steps played so far."""
        return Tally.concatenate(self._tallies).result()

    def close(self) -> None:
        """Closes the environment."""
        self._env.close()

    def _for_ever(self) -> Iterator[tuple[Pose, Pose]]:
        env = self._env
        options = {"phase": 0.0} if self._seed is None else None
        for episode in itertools.count():
            obs, info = env.reset(seed=None if episode else self._seed, options=options)
            actor = self._policy.actor()
            tally = Tally(1)
            tally.horizons[0] = info["horizon"]
            self._tallies.append(tally)
            if episode == 0:
                self.first_episode.append(env.poses()[0])
            reward = None
            fell = truncated = False
            while not (fell or truncated):
                obs, reward, fell, truncated, info = env.step(actor(obs, reward))
                tally.add(0, reward, fell, info["upright"])
                poses = env.poses()
                if episode == 0:
                    self.first_episode.append(poses[0])
                yield poses


def play(
    skill: Skill,
    policy: Policy,
    seconds: float,
    *,
    seed: int | None = None,
    window: bool = False,
    video_path: PathLike | None = None,
    motion_path: PathLike | None = None,
) -> Score:
    """`motion_path` gets the first episode. Closing the window, or Ctrl-C in it, ends the play."""
    with contextlib.ExitStack() as stack:
        playback = stack.enter_context(contextlib.closing(Playback(skill, policy, seconds, seed)))
        frames = iter(playback)
        if window:
            frames = _shown(
                frames,
                stack.enter_context(contextlib.closing(Window(skill.clip, playback.step_seconds))),
            )
        if video_path is None:
            for _ in frames:
                pass
        else:
            _film(
                skill.clip, frames, playback.steps, video_path, 1 / playback.step_seconds, bodies=2
            )
    if motion_path is not None:
        poses, score = playback.first_episode, playback.score()
        times = np.arange(len(poses)) * playback.step_seconds
        if score.episodes > 1:
            warn(f"The saved motion is the first episode, which ended after {times[-1]:.1f} s.")
        positions = np.array([pose.root_position for pose in poses])
        rotations = np.array([pose.rotations for pose in poses])
        write_motion(Clip(times, positions, rotations, character=skill.clip.character), motion_path)
    return playback.score()


def preview(clip: Clip, path: PathLike, seconds: float) -> None:
    """The first `seconds` of a clip as a video, or as a contact sheet if `path` is a picture's."""
    suffix = Path(path).suffix.lower()
    if suffix not in (*video.PICTURES, ".mp4", ".gif"):
        raise FileError(f"Can't write {path}: the name must end in .png, .jpg, .mp4 or .gif.")
    if suffix not in video.PICTURES:
        times = np.arange(math.ceil(seconds * _PREVIEW_FPS)) / _PREVIEW_FPS
        _film(
            clip,
            ((_pose_at(clip, time),) for time in times),
            len(times),
            path,
            _PREVIEW_FPS,
            bodies=1,
        )
        return
    times = np.linspace(0, seconds, min(_SHEET_FRAMES, len(clip)), endpoint=not clip.loop)
    with contextlib.closing(Renderer(clip, 200, 240, bodies=1)) as renderer:
        frames = [renderer.draw(_pose_at(clip, time), jump=True) for time in times]
    video.write_contact_sheet(frames, [f"{time:.2f} s" for time in times], path)


def _pose_at(clip: Clip, time: float) -> Pose:
    return Pose(*(part[0] for part in clip.sample(np.array([time]))))


def _shown(frames: Iterator[tuple[Pose, Pose]], window: Window) -> Iterator[tuple[Pose, Pose]]:
    with contextlib.suppress(KeyboardInterrupt):
        for poses in frames:
            yield poses
            if not window.show(*poses):
                return


def _film(
    clip: Clip,
    frames: Iterator[tuple[Pose, ...]],
    total: int | None,
    path: PathLike,
    fps: float,
    bodies: int,
) -> None:
    with contextlib.closing(Renderer(clip, bodies=bodies)) as renderer, progress_bar(
        total, "frame", show=True
    ) as bar:

        def pictures() -> Iterator[np.ndarray]:
            for poses in frames:
                yield renderer.draw(*poses)
                bar.update()

        video.write_video(pictures(), path, fps)
