"""`gym.wrappers.Monitor`: each episode's length and reward in a folder, and videos of some."""

from __future__ import annotations

import atexit
import contextlib
import itertools
import json
import os
import time
from pathlib import Path
from typing import Any, Callable

import gym
import numpy as np

from tfharness.system.files import write_text
from tfharness.tf1.probe import screen

_PREFIX = "openaigym"
_numbers = itertools.count()


def capped_cubic_video_schedule(episode_id: int) -> bool:
    """Film episodes 0, 1, 8, 27 and so on up to 1,000, then every thousandth."""
    if episode_id < 1000:
        return round(episode_id ** (1 / 3)) ** 3 == episode_id
    return episode_id % 1000 == 0


def load_results(training_dir: str) -> dict[str, list]:
    """The episodes of every monitor that wrote to a folder, in order of time."""
    keys = ("timestamps", "episode_lengths", "episode_rewards", "episode_types")
    files = Path(training_dir).glob(f"{_PREFIX}.episode_batch.*.stats.json")
    batches = [json.loads(path.read_text()) for path in files]
    episodes = sorted(row for batch in batches for row in zip(*(batch[key] for key in keys)))
    return {key: [row[place] for row in episodes] for place, key in enumerate(keys)}


class Monitor(gym.Wrapper):
    """Records episodes.

    Args:
        env: the environment.
        directory: where to write.
        video_callable: tells from an episode's number whether to film it. False films none.
        force: remove the files of earlier monitors.
        resume: keep them. With neither, they are an error.
        write_upon_reset: write after each episode, and not only at the end.
        uid: goes into the files' names.
        mode: "training" or "evaluation".
    """

    def __init__(
        self,
        env: gym.Env,
        directory: str,
        video_callable: Any = None,
        force: bool = False,
        resume: bool = False,
        write_upon_reset: bool = False,
        uid: object = None,
        mode: str | None = None,
    ) -> None:
        super().__init__(env)
        self.directory = os.path.abspath(directory)
        os.makedirs(self.directory, exist_ok=True)
        earlier = list(Path(self.directory).glob(f"{_PREFIX}.*"))
        if force:
            for path in earlier:
                path.unlink()
        elif not resume and any(".manifest." in path.name for path in earlier):
            raise gym.error.Error(
                f"{directory} holds an earlier monitor's files. Pass force=True or resume=True."
            )
        if video_callable is None:
            video_callable = capped_cubic_video_schedule
        self.video_callable: Callable[[int], bool] = video_callable or (lambda episode: False)
        self.write_upon_reset = write_upon_reset
        self.episode_id = self.total_steps = 0
        self.episode_lengths: list[int] = []
        self.episode_rewards: list[float] = []
        self.timestamps: list[float] = []
        self.stats_recorder = self
        self._type = "e" if mode == "evaluation" else "t"
        self._infix = f"{next(_numbers)}.{uid or os.getpid()}"
        self._started = time.time()
        self._steps, self._reward = 0, 0.0
        self._video: Any = None
        atexit.register(self._finish)

    def reset(self, **options: Any) -> object:
        """Start an episode."""
        observation = self.env.reset(**options)
        self._steps, self._reward = 0, 0.0
        self._close_video()
        if self.video_callable(self.episode_id):
            self._open_video()
        self.episode_id += 1
        if self.write_upon_reset:
            self._write()
        return observation

    def step(self, action: object) -> tuple:
        """Take a step, and count it."""
        observation, reward, done, info = self.env.step(action)
        self.total_steps += 1
        self._steps += 1
        self._reward += float(np.sum(reward))
        if self._video is not None:
            self._video.send(np.ascontiguousarray(self._frame()))
        if done:
            self.episode_lengths.append(self._steps)
            self.episode_rewards.append(self._reward)
            self.timestamps.append(time.time())
        return observation, reward, done, info

    def close(self) -> None:
        """Write the files, and close the environment."""
        self._finish()
        atexit.unregister(self._finish)
        super().close()

    def get_total_steps(self) -> int:
        """Count the steps of all episodes."""
        return self.total_steps

    def get_episode_rewards(self) -> list[float]:
        """List the reward of each episode that ended."""
        return self.episode_rewards

    def get_episode_lengths(self) -> list[int]:
        """List the length of each episode that ended."""
        return self.episode_lengths

    def _path(self, kind: str, ending: str) -> str:
        return os.path.join(self.directory, f"{_PREFIX}.{kind}.{self._infix}.{ending}")

    def _frame(self) -> Any:
        return self.env.render(mode="rgb_array")

    def _open_video(self) -> None:
        import imageio_ffmpeg

        metadata = self.env.metadata
        if "rgb_array" not in metadata.get("render.modes", metadata.get("render_modes", ())):
            return
        if screen.is_missing():
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        frame = self._frame()
        if frame is not None:
            fps = metadata.get("video.frames_per_second", metadata.get("render_fps", 30))
            path = self._path("video", f"video{self.episode_id:06}.mp4")
            size = frame.shape[1::-1]
            self._video = imageio_ffmpeg.write_frames(path, size, fps=fps, macro_block_size=2)
            self._video.send(None)
            self._video.send(np.ascontiguousarray(frame))

    def _close_video(self) -> None:
        if self._video is not None:
            self._video.close()
            self._video = None

    def _finish(self) -> None:
        self._close_video()
        if os.path.isdir(self.directory):
            with contextlib.suppress(FileNotFoundError):
                self._write()

    def _write(self) -> None:
        stats = {
            "initial_reset_timestamp": self._started,
            "timestamps": self.timestamps,
            "episode_lengths": self.episode_lengths,
            "episode_rewards": self.episode_rewards,
            "episode_types": [self._type] * len(self.timestamps),
        }
        path = self._path("episode_batch", "stats.json")
        write_text(path, json.dumps(stats))
        env_info = {"gym_version": gym.__version__, "env_id": getattr(self.spec, "id", None)}
        manifest = {"stats": os.path.basename(path), "videos": [], "env_info": env_info}
        write_text(self._path("manifest", "manifest.json"), json.dumps(manifest))
