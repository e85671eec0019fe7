"""The Atari ids of old gyms, over today's Arcade Learning Environment."""

from __future__ import annotations

import re
from typing import Any

import ale_py
import ale_py.roms
import gym
import numpy as np
from gym.utils import seeding


def register(id: str, title: str, ram: str | None, pace: str | None, version: str) -> None:
    """Register an id such as `PongNoFrameskip-v4` from its parts, if there is such a game."""
    game = re.sub("(?<!^)([A-Z])", r"_\1", title).lower()
    if game not in ale_py.roms.get_all_rom_ids():
        return
    usual = 3 if game == "space_invaders" else 4  # at 4 its lasers are invisible
    frameskip = {None: (2, 5), "Deterministic": usual, "NoFrameskip": 1}[pace]
    steps = {None: 10_000 if version == "0" else 100_000, "Deterministic": 100_000}
    settings = {
        "game": game,
        "obs_type": "ram" if ram else "image",
        "frameskip": frameskip,
        "repeat_action_probability": 0.25 if version == "0" else 0.0,
    }
    limit = steps.get(pace, usual * 100_000)
    gym.register(id, entry_point=f"{__name__}:AtariEnv", kwargs=settings, max_episode_steps=limit)


class AtariEnv(gym.Env):
    """One game. `frameskip` is a number of frames, or a range to draw that from at each step."""

    metadata = {"render.modes": ["human", "rgb_array"]}  # noqa: RUF012 - as gym has it

    def __init__(
        self, game: str, obs_type: str, frameskip: Any, repeat_action_probability: float
    ) -> None:
        self.game, self._obs_type, self.frameskip = game, obs_type, frameskip
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self.ale = ale_py.ALEInterface()
        self.ale.setFloat("repeat_action_probability", repeat_action_probability)
        self.viewer: Any = None
        self.seed()
        self._action_set = self.ale.getMinimalActionSet()
        self.action_space = gym.spaces.Discrete(len(self._action_set))
        self.observation_space = gym.spaces.Box(0, 255, self._get_obs().shape, np.uint8)

    def seed(self, seed: int | None = None) -> list[int]:
        """Seed the skipping of frames and the emulator, which restarts."""
        self.np_random, first = seeding.np_random(seed)
        second = seeding.hash_seed(first + 1) % 2**31
        self.ale.setInt("random_seed", second)
        self.ale.loadROM(str(ale_py.roms.get_rom_path(self.game)))
        return [first, second]

    def reset(self) -> np.ndarray:
        """Start a game."""
        self.ale.reset_game()
        return self._get_obs()

    def step(self, a: Any) -> tuple:
        """Hold an action for some frames."""
        skip = self.frameskip
        frames = skip if isinstance(skip, int) else self.np_random.randint(*skip)
        action = self._action_set[int(np.asarray(a).item())]
        reward = float(sum(self.ale.act(action) for _ in range(frames)))
        return self._get_obs(), reward, self.ale.game_over(), {"ale.lives": self.ale.lives()}

    def render(self, mode: str = "human") -> object:
        """Show the screen, or return its pixels."""
        if mode == "rgb_array":
            return self.ale.getScreenRGB()
        from gym.envs.classic_control import rendering

        self.viewer = self.viewer or rendering.SimpleImageViewer()
        return self.viewer.imshow(self.ale.getScreenRGB())

    def get_action_meanings(self) -> list[str]:
        """Name each action, as in "NOOP" and "FIRE"."""
        return [action.name for action in self._action_set]

    def _get_obs(self) -> np.ndarray:
        return self.ale.getRAM() if self._obs_type == "ram" else self.ale.getScreenRGB()
