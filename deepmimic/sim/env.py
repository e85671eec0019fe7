"""The task as environments: one character with gymnasium's API, or many at once."""

from __future__ import annotations

import dataclasses
import secrets
from typing import Any, Mapping, Sequence

import numpy as np

from deepmimic.motion.kinematics import Pose
from deepmimic.sim import gyms
from deepmimic.sim.rules import Rules
from deepmimic.sim.task import Task
from deepmimic.skills.catalogue import SkillSource, load_skill
from deepmimic.viewing.render import Renderer
from tfharness import Space, VectorEnv
from tfharness.errors import ConfigError
from tfharness.system import nest
from tfharness.system.seeding import derive_seed

_GYM: Any = gyms.library()
_LARGEST = np.finfo(np.float32).max


class DeepMimicVectorEnv(VectorEnv):
    """`skill` is a skill's name or a clip's path, and `options` are the fields of `Rules`.

    Without `autoreset`, a character whose episode has ended is no longer simulated, and its rows
    keep the values of its last step.
    """

    def __init__(
        self,
        skill: SkillSource = "walk",
        num_envs: int = 1,
        *,
        autoreset: bool = True,
        **options: Any,
    ) -> None:
        self.skill, rules = load_skill(skill), Rules.of(**options)
        if rules.fall_contact_bodies is None:
            rules = dataclasses.replace(rules, fall_contact_bodies=self.skill.fall_contact_bodies)
        self.task = Task(self.skill.clip, rules, num_envs)
        self.num_envs, self._autoreset = num_envs, autoreset
        interface, box = self.task.interface, _GYM.spaces.Box
        self.single_observation_space = box(
            -_LARGEST, _LARGEST, (interface.observation_size,), np.float32
        )
        self.single_action_space = box(
            np.float32(interface.action_low), np.float32(interface.action_high)
        )
        self.observation_space, self.action_space = (
            box(*(np.tile(bound, (num_envs, 1)) for bound in (space.low, space.high)))
            for space in (self.single_observation_space, self.single_action_space)
        )
        self._actions = Space.of(self.single_action_space)
        self._everyone = self._active = np.arange(num_envs)
        self._last: Any = None
        self.task.seed(self._everyone, [secrets.randbits(31) for _ in self._everyone])

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """`seed` and `options["phase"]` are each one value, or one for every character."""
        phases = self._phases(options or {})
        if seed is not None:
            seeds = seed if np.ndim(seed) else [derive_seed(seed, i) for i in self._everyone]
            if len(seeds) != self.num_envs:
                raise ConfigError(f"Got {len(seeds)} seeds for {self.num_envs} characters.")
            self.task.seed(self._everyone, seeds)
        self._active = self._everyone
        return self.task.reset(self._everyone, phases), self.task.describe(self._everyone)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        actions, who = self._actions.conform(actions, "action", (self.num_envs,)), self._active
        if len(who) == self.num_envs:
            self._last = tuple(self.task.step(who, actions))
        elif len(who):
            outcome = tuple(self.task.step(who, actions[who]))
            nest.map_leaves(lambda whole, rows: whole.__setitem__(who, rows), self._last, outcome)
        obs, reward, terminated, truncated, info = nest.map_leaves(np.copy, self._last)
        info["final_obs"], ended = obs.copy(), terminated | truncated
        if not self._autoreset:
            self._active = np.flatnonzero(~ended)
        elif ended.any():
            obs[ended] = self.task.reset(np.flatnonzero(ended))
        return obs, reward, terminated, truncated, info

    def get_state(self) -> list[Any]:
        return [self.task.get_state(index) for index in range(self.num_envs)]

    def set_state(self, states: Sequence[Any]) -> tuple[Any, dict[str, Any]]:
        if len(states) != self.num_envs:
            raise ConfigError(f"Got {len(states)} states for {self.num_envs} characters.")
        for index, state in enumerate(states):
            self.task.set_state(index, state)
        self._active = self._everyone
        return self.task.observe(self._everyone), {"restarted": np.zeros(self.num_envs, bool)}

    def close(self) -> None:
        self.task.close()

    def _phases(self, options: Mapping[str, Any]) -> np.ndarray | None:
        for name in options:
            if name != "phase":
                raise ConfigError(f"reset has no option {name!r}. Its only option is 'phase'.")
        if options.get("phase") is None:
            return None
        try:
            phases = np.broadcast_to(np.asarray(options["phase"], float), self.num_envs)
        except (TypeError, ValueError):
            phases = np.array(np.nan)
        if not 0 <= phases.min() <= phases.max() <= 1:
            raise ConfigError(
                "phase must be from 0 to 1, or one such number per character, not "
                f"{options['phase']!r}."
            )
        return phases


class DeepMimicEnv(_GYM.Env):
    """One character. `terminated` means a fall, and `truncated` that time or the clip ran out."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(
        self,
        skill: SkillSource = "walk",
        interface: str = "native",
        *,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ConfigError(f"render_mode must be None or 'rgb_array', not {render_mode!r}.")
        self._envs = DeepMimicVectorEnv(skill, 1, interface=interface, **options)
        self.skill, self.task, self.render_mode = self._envs.skill, self._envs.task, render_mode
        self.observation_space = self._envs.single_observation_space
        self.action_space = self._envs.single_action_space
        self._actions, self._who = Space.of(self.action_space), np.array([0])
        self._renderer: Renderer | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self._envs.reset(seed=None if seed is None else [seed], options=options)
        super().reset(seed=None if seed is None else int(seed))
        return obs[0], _plain(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        action = self._actions.conform(action, "action")
        obs, reward, terminated, truncated, info = self.task.step(self._who, action[None])
        return obs[0], reward.item(), terminated.item(), truncated.item(), _plain(info)

    def poses(self) -> tuple[Pose, Pose]:
        """The character's pose and the reference's, right now."""
        self.task.require_started(self._who)
        actual, reference = self.task.actual(self._who).pose, self.task.reference(self._who)
        return Pose(*(part[0] for part in actual)), Pose(*(part[0] for part in reference))

    def render(self) -> np.ndarray:
        poses = self.poses()
        self._renderer = self._renderer or Renderer()
        return self._renderer.draw(*poses)

    def get_state(self) -> dict[str, Any]:
        return self.task.get_state(0)

    def set_state(self, state: Mapping[str, Any]) -> np.ndarray:
        """Go back to a state from `get_state`, and return its observation."""
        return self._envs.set_state([state])[0][0]

    def close(self) -> None:
        self._envs.close()
        if self._renderer is not None:
            self._renderer.close()


def make_for_gym(*args: Any, **options: Any) -> Any:
    return gyms.adapt_to_gym(DeepMimicEnv(*args, **options))


def _plain(info: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return {name: values.item() for name, values in info.items()}
