"""Any gym or gymnasium environment behind one checked API whose episodes can be restored."""

from __future__ import annotations

import importlib
import inspect
from typing import Any, Callable, Mapping, Union

import numpy as np

from tfharness.errors import EnvError, SpaceError, warn
from tfharness.spaces import Space
from tfharness.system import nest
from tfharness.system.quiet import silenced

EnvSource = Union[str, Callable[[], Any]]
#: An episode longer than this isn't recorded, and so can't be restored by replaying it.
MAX_REPLAY_STEPS = 100_000


def gym_libraries() -> Any:
    """gymnasium, then gym, as far as they are installed. Each is imported only when reached."""
    for name in ("gymnasium", "gym"):
        try:
            with silenced():  # gym prints a notice
                library = importlib.import_module(name)
        except ImportError:
            continue
        yield library


def make_env(source: EnvSource) -> Any:
    """From a function, an id that gymnasium or gym knows, or "module:function"."""
    if callable(source):
        return source()
    if not isinstance(source, str):
        raise EnvError(
            f"Expected an environment's id or a function that makes one, not a "
            f"{type(source).__name__}. Several copies are needed, so pass `lambda: MyEnv()`."
        )
    module, _, name = source.rpartition(":")
    if module and name.isidentifier():
        return _import_factory(module, name)()
    reasons = []
    for library in gym_libraries():
        # gym's own checker fails under NumPy 2, and ours does the same job.
        has_checker = hasattr(library.wrappers, "env_checker") or library.__name__ == "gymnasium"
        try:
            return library.make(source, **({"disable_env_checker": True} if has_checker else {}))
        except (library.error.Error, ImportError, ValueError) as error:
            reasons.append(str(error))
    raise EnvError(f"Can't make {source!r}: {reasons[0] if reasons else 'pip install gymnasium'}")


class CheckedEnv:
    """The five-value step API over old and new environments, with every value checked.

    Values outside their bounds give one warning for each name in `warned`, which may be shared.
    """

    def __init__(self, source: EnvSource, warned: set[str] | None = None) -> None:
        self.env = make_env(source)
        for needed in ("observation_space", "action_space", "reset", "step"):
            if not hasattr(self.env, needed):
                raise EnvError(
                    f"{type(self.env).__name__} isn't an environment: it has no {needed}."
                )
        self.observations = Space.of(self.env.observation_space)
        self.actions = Space.of(self.env.action_space)
        self._core = getattr(self.env, "unwrapped", self.env)
        self._takes_seed = _takes_seed(self._core.reset) and _takes_seed(self.env.reset)
        self._warned = set() if warned is None else warned
        self._seed, self._steps, self._return = 0, 0, 0.0
        self._journal: list[Any] = []
        self.obs: Any = None

    def reset(self, seed: int) -> Any:
        if self._takes_seed:
            result = self.env.reset(seed=seed)
        else:
            getattr(self.env, "seed", lambda seed: None)(seed)
            result = self.env.reset()
        self._seed, self._journal, self._steps, self._return = seed, [], 0, 0.0
        self.obs = self._check(self.observations, self._without_info(result), "observation")
        return self.obs

    def step(self, action: Any, checked: bool = False) -> tuple[Any, float, bool, bool]:
        """The observation, the reward, and whether the episode terminated or was truncated."""
        if not checked:
            action = self.check_action(action)
        if self._steps < MAX_REPLAY_STEPS:
            self._journal.append(action)
        # The environment may change its argument in place.
        result = self.env.step(nest.map_leaves(_own_copy, action))
        if not isinstance(result, (tuple, list)) or len(result) not in (4, 5):
            raise EnvError("step() must return (obs, reward, terminated, truncated, info).")
        if len(result) == 5:
            obs, reward, terminated, truncated, _ = result
        else:
            obs, reward, done, info = result
            truncated = done and (info or {}).get("TimeLimit.truncated", False)
            terminated = done and not truncated
        self.obs, reward = self._check(self.observations, obs, "observation"), _number(reward)
        self._steps += 1
        self._return += reward
        return self.obs, reward, bool(terminated), bool(truncated)

    def check_action(self, action: Any) -> Any:
        return self._check(self.actions, action, "action")

    def get_state(self) -> dict[str, Any]:
        """The environment's own `get_state()` if it has one, or else how to replay the episode."""
        state = {"obs": self.obs, "seed": self._seed, "steps": self._steps, "return": self._return}
        if self._saves_itself():
            return {**state, "own": self.env.get_state()}
        return {**state, "actions": nest.stack(self._journal) if self._journal else None}

    def set_state(self, state: Mapping[str, Any]) -> bool:
        """Whether it worked. If not, the environment needs a `reset`."""
        self.reset(state["seed"])
        if "own" in state and self._saves_itself():
            self.env.set_state(state["own"])
            self.obs, self._steps, self._return = state["obs"], state["steps"], state["return"]
        elif "actions" in state and state["steps"] <= MAX_REPLAY_STEPS:
            for index in range(state["steps"]):
                if any(self.step(nest.take(state["actions"], index), checked=True)[2:]):
                    return False
        reached = self._steps, self._return, self.obs
        return nest.equal(reached, (state["steps"], state["return"], state["obs"]))

    def close(self) -> None:
        getattr(self.env, "close", lambda: None)()

    def _saves_itself(self) -> bool:
        # A wrapper may forward these two, but its own state, such as a step count, isn't in them.
        return all(hasattr(type(self.env), name) for name in ("get_state", "set_state"))

    def _without_info(self, result: Any) -> Any:
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            return result
        try:  # an old environment's Tuple observation can look like (obs, info)
            return self.observations.conform(result, "observation")
        except SpaceError:
            return result[0]

    def _check(self, space: Space, value: Any, name: str) -> Any:
        value = space.conform(value, name)
        for culprit in space.out_of_bounds(value, name):
            if culprit not in self._warned:
                self._warned.add(culprit)
                warn(f"{culprit} is outside the bounds of its space. It is used as it is.")
        return value


def _import_factory(module: str, name: str) -> Any:
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise EnvError(f"Can't make '{module}:{name}': {error}.") from None


def _takes_seed(reset: Callable[..., Any]) -> bool:
    parameters = inspect.signature(reset).parameters.values()
    return any(p.name == "seed" or p.kind is p.VAR_KEYWORD for p in parameters)


def _own_copy(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def _number(reward: Any) -> float:
    try:
        return float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError):
        raise EnvError(f"A reward must be one number, not {reward!r:.80}.") from None
