"""The task as environments: one character with gymnasium's API, or many at once."""

from __future__ import annotations

import secrets
from typing import Any, Dict, Mapping, Sequence, Tuple

import numpy as np

from deepmimic.character.kinematics import Pose
from deepmimic.character.loading import CharacterSource
from deepmimic.engine import make_engine
from deepmimic.sim import gyms
from deepmimic.sim.interfaces import interface_named
from deepmimic.sim.rules import MAX_PUSH, Rules
from deepmimic.sim.task import Outcome, Task
from deepmimic.skills.catalogue import SkillSource, load_skills
from deepmimic.viewing.render import Renderer
from tfharness import Space, VectorEnv
from tfharness.errors import ConfigError, check_number
from tfharness.system import nest
from tfharness.system.seeding import derive_seed

#: An environment's state: plain values and arrays, which a checkpoint can hold.
State = Dict[str, Any]
VectorInfo = Dict[str, Any]
VectorStep = Tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, VectorInfo]

_GYM: Any = gyms.library()
_GymnasiumVectorEnv: Any = gyms.vector_env_class()
_NEXT_STEP = "next_step"
_LARGEST = np.finfo(np.float32).max
_FIRST = np.array([0])


class DeepMimicVectorEnv(VectorEnv, _GymnasiumVectorEnv):
    """Many characters that imitate a clip, and never meet.

    gymnasium's vector wrappers take it. A copy or a pickle of it is independent of the original.

    Args:
        skill: A skill's name, a clip or its path, or a `Skill`. With a list of them or a folder,
            each episode plays one at random.
        num_envs: How many characters there are.
        autoreset: With True, the step that ends an episode starts the next. With "next_step", the
            step after it does nothing else, which some of gymnasium's wrappers need. With False, a
            character whose episode has ended is no longer simulated, and its rows keep their last
            values.
        character: Whose clip it is, as for `load_character`. By default the humanoid's.
        **options: The fields of `Rules`.

    Attributes:
        skill: The `Skill`, or the first of several.
        task: The characters, their engine and their motions.

    Raises:
        ConfigError: The skill or an option is unknown or wrong, or memory is too short.
        FileError: The clip can't be read.
    """

    def __init__(
        self,
        skill: SkillSource | Sequence[SkillSource] = "walk",
        num_envs: int = 1,
        *,
        autoreset: bool | str = True,
        character: CharacterSource = None,
        **options: Any,
    ) -> None:
        if autoreset not in (True, False, _NEXT_STEP):
            raise ConfigError(f"autoreset must be True, False or 'next_step', not {autoreset!r}.")
        skills = load_skills(skill, character)
        self.skill = skills[0]
        rules = Rules.of(**options)
        motions, physics = rules.motions(skills), rules.physics(skills)
        interface = interface_named(rules.interface)(motions, physics.step_seconds)
        engine = make_engine(motions.character, physics, num_envs)
        self.task = Task(engine, motions, interface, rules)
        self.metadata = gyms.vector_metadata(autoreset)
        self.num_envs = num_envs
        self.single_observation_space = _GYM.spaces.Box(
            -_LARGEST, _LARGEST, (interface.observation_size,), np.float32
        )
        self.single_action_space = _GYM.spaces.Box(
            np.float32(interface.action_low), np.float32(interface.action_high)
        )
        self.observation_space = _batched(self.single_observation_space, num_envs)
        self.action_space = _batched(self.single_action_space, num_envs)
        self._autoreset = autoreset
        self._actions = Space.of(self.single_action_space)
        self._everyone = np.arange(num_envs)
        self._playing = self._everyone
        self._last: Outcome
        self.task.seed(self._everyone, [secrets.randbits(31) for _ in self._everyone])

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[np.ndarray, VectorInfo]:
        """Start a new episode for every character.

        Args:
            seed: One number, or one for each character.
            options: May hold "phase": where in the clip to start, from 0 to 1, as one number or
                one for each character. Likewise "clip": which of several to play, from 0. By
                default both are random.

        Returns:
            `[num_envs, observations]`, and each episode's `clip`, `phase` and `horizon`: the steps
            that it lasts if nothing goes wrong.

        Raises:
            ConfigError: A seed or an option is wrong.
        """
        phases, clips = self._starts(options or {})
        if seed is not None:
            self.task.seed(self._everyone, self._seeds(seed))
        self._playing = self._everyone
        return self.task.reset(self._everyone, phases, clips), self.task.describe(self._everyone)

    def step(self, actions: Any) -> VectorStep:
        """Simulate one action of every character.

        Args:
            actions: `[num_envs, actions]`.

        Returns:
            Observations, rewards, terminated, truncated and info, with a row for each character.
            Info has what `DeepMimicEnv.step` gives; `final_obs`, the observations from before any
            restart; and `extras`, with the `clip` and the `time` in it at which each step began.

        Raises:
            SpaceError: The actions have another shape.
            NonFiniteError: They hold NaN or infinity.
            EnvError: There was no reset yet, or the environment is closed.
        """
        actions = self._actions.conform(actions, "action", (self.num_envs,))
        playing = self._playing
        began = self.task.now(self._everyone)
        if len(playing) == self.num_envs:
            self._last = self.task.step(playing, actions)
        elif len(playing):
            outcome = self.task.step(playing, actions[playing])
            for whole, rows in zip(_arrays(self._last), _arrays(outcome)):
                whole[playing] = rows
        obs, reward, terminated, truncated, info = nest.map_leaves(np.copy, tuple(self._last))
        if self._autoreset == _NEXT_STEP and len(playing) < self.num_envs:
            waiting = np.setdiff1d(self._everyone, playing)
            obs[waiting] = self.task.reset(waiting)
            for values in (reward, terminated, truncated, *info.values()):
                values[waiting] = 0
        info["final_obs"] = obs.copy()
        info["extras"] = {"clip": began.clips, "time": began.times}
        ended = terminated | truncated
        if self._autoreset in (False, _NEXT_STEP):
            self._playing = np.flatnonzero(~ended)
        elif ended.any():
            obs[ended] = self.task.reset(np.flatnonzero(ended))
        return obs, reward, terminated, truncated, info

    def get_state(self) -> list[State]:
        """One state for each character, from which `set_state` goes on exactly."""
        return [self.task.get_state(index) for index in range(self.num_envs)]

    def set_state(self, states: Sequence[State]) -> tuple[np.ndarray, VectorInfo]:
        """Go back to states from `get_state`, and return their observations and an info.

        Raises:
            ConfigError: There isn't one state for each character.
            EnvError: They aren't states of this environment.
        """
        if len(states) != self.num_envs:
            raise ConfigError(f"Got {len(states)} states for {self.num_envs} characters.")
        for index, state in enumerate(states):
            self.task.set_state(index, state)
        self._playing = self._everyone
        return self.task.observe(self._everyone), {"restarted": np.zeros(self.num_envs, bool)}

    def close(self, **ignored: object) -> None:
        """Free the engine. Closing again does nothing.

        Args:
            **ignored: What gymnasium's wrappers pass on.
        """
        self.closed = True
        self.task.engine.close()

    def _seeds(self, seed: Any) -> Sequence[int]:
        if not np.ndim(seed):
            return [derive_seed(seed, index) for index in self._everyone]
        if len(seed) != self.num_envs:
            raise ConfigError(f"Got {len(seed)} seeds for {self.num_envs} characters.")
        return seed

    def _starts(self, options: Mapping[str, Any]) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The phases and the clips that `reset` was asked for."""
        for name in options:
            if name not in ("phase", "clip"):
                raise ConfigError(f"reset has no option {name!r}. It has 'phase' and 'clip'.")
        phases = self._one_each("phase", options.get("phase"), 1)
        clips = self._one_each("clip", options.get("clip"), len(self.task.motions) - 1)
        return phases, None if clips is None else clips.astype(int)

    def _one_each(self, name: str, value: Any, highest: int) -> np.ndarray | None:
        if value is None:
            return None
        try:
            values = np.broadcast_to(np.asarray(value, float), self.num_envs)
        except (TypeError, ValueError):
            values = np.array(np.nan)
        if not 0 <= values.min() <= values.max() <= highest:
            raise ConfigError(
                f"{name} must be from 0 to {highest}, or one such number per character, not "
                f"{value!r}."
            )
        return values


class DeepMimicEnv(_GYM.Env):
    """One character that imitates a clip, with gymnasium's API.

    A copy or a pickle of it is independent of the original, and goes on from the same state.

    Args:
        skill: A skill's name, a clip or its path, or a `Skill`. Of several, each episode plays one.
        interface: What the policy sees and what its actions mean; see `Rules`.
        render_mode: None or "rgb_array".
        character: Whose clip it is, as for `load_character`. By default the humanoid's.
        **options: The other fields of `Rules`.

    Attributes:
        skill: The `Skill`.
        task: The character, its engine and its motions.

    Raises:
        ConfigError: The skill or an option is unknown or wrong.
        FileError: The clip can't be read.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(
        self,
        skill: SkillSource | Sequence[SkillSource] = "walk",
        interface: str = "native",
        *,
        render_mode: str | None = None,
        character: CharacterSource = None,
        **options: Any,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ConfigError(f"render_mode must be None or 'rgb_array', not {render_mode!r}.")
        self._envs = DeepMimicVectorEnv(
            skill, 1, interface=interface, character=character, **options
        )
        self.skill = self._envs.skill
        self.task = self._envs.task
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": 1 / self.task.step_seconds}
        self.observation_space = self._envs.single_observation_space
        self.action_space = self._envs.single_action_space
        self._actions = Space.of(self.action_space)
        self._renderer: Renderer | None = None

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, float]]:
        """Start an episode in the clip's pose, with its velocities.

        Args:
            seed: Decides this and all later random starts.
            options: May hold "phase": where in the clip to start, from 0 to 1.

        Returns:
            The observation, and the episode's `phase` and `horizon`: the steps that it lasts if
            nothing goes wrong.

        Raises:
            ConfigError: The seed or an option is wrong.
        """
        obs, info = self._envs.reset(seed=None if seed is None else [seed], options=options)
        super().reset(seed=None if seed is None else int(seed))
        return obs[0], _plain(info)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, float]]:
        """Simulate one action.

        Args:
            action: `[actions]`. Values outside the action space are clipped.

        Returns:
            The observation; the reward; `terminated`, after a fall or on straying past a limit in
            `Rules`; `truncated`, when time or the clip has run out; and info. That has each term
            of the reward as `reward_NAME`, `fell`, `phase`, the root's place as `root_x` and
            `root_z`, `upright`, which goes from 1 for an upright root to -1 upside down, the root's
            `height_error` in metres, and `joint_error` in millimetres.

        Raises:
            SpaceError: The action has another shape.
            NonFiniteError: It holds NaN or infinity.
            EnvError: There was no reset yet, or the environment is closed.
        """
        action = self._actions.conform(action, "action")
        obs, reward, terminated, truncated, info = self.task.step(_FIRST, action[None])
        return obs[0], reward.item(), terminated.item(), truncated.item(), _plain(info)

    def shove(self, force: Sequence[float] | np.ndarray) -> None:
        """Push the root for the next 0.2 s.

        Args:
            force: Newtons along the world's x, y and z, where y is up.

        Raises:
            ConfigError: It isn't three finite numbers.
        """
        if np.shape(force) != (3,):
            raise ConfigError(f"force must be (x, y, z) in newtons, not {force!r}.")
        newtons = [check_number("force", part, -MAX_PUSH, MAX_PUSH) for part in force]
        self.task.pushes.shove(0, np.array(newtons))

    def current_push(self) -> np.ndarray:
        """The `[3]` newtons, in the world, that pushed the root during the last step."""
        return self.task.pushes.last[0].copy()

    def steer(self, degrees: float) -> None:
        """Turn the reference, at `steer_rate`, until it has a new heading.

        Args:
            degrees: How far to the left of the clip's own way to head. A reset returns to 0.

        Raises:
            ConfigError: It isn't a finite number.
        """
        self.task.steer(_FIRST, np.radians(check_number("degrees", degrees)))

    def poses(self) -> tuple[Pose, Pose]:
        """The character's pose and the reference's, right now."""
        return self.task.poses(0)

    def render(self) -> np.ndarray:
        """A `[height, width, 3]` picture of the character, with the reference in grey."""
        poses = self.poses()
        if self._renderer is None:
            self._renderer = Renderer(self.skill.clip)
        return self._renderer.draw(*poses)

    def get_state(self) -> State:
        """A state from which `set_state` goes on exactly."""
        return self.task.get_state(0)

    def set_state(self, state: State) -> np.ndarray:
        """Go back to a state from `get_state`, and return its observation.

        Raises:
            EnvError: It isn't a state of this environment.
        """
        obs, _ = self._envs.set_state([state])
        return obs[0]

    def close(self) -> None:
        """Free the engine. Closing again does nothing."""
        self._envs.close()

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_renderer": None}  # a copy makes its own


def make_for_gym(*args: Any, **options: Any) -> Any:
    """A `DeepMimicEnv` in the API of the installed gym."""
    return gyms.adapt_to_gym(DeepMimicEnv(*args, **options))


def _batched(box: Any, count: int) -> Any:
    return _GYM.spaces.Box(np.tile(box.low, (count, 1)), np.tile(box.high, (count, 1)))


def _arrays(outcome: Outcome) -> list[np.ndarray]:
    return [*outcome[:-1], *outcome.info.values()]


def _plain(info: VectorInfo) -> dict[str, float]:
    return {name: values.item() for name, values in info.items()}
