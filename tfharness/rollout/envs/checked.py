"""Any gym or gymnasium environment behind one checked API whose episodes can be restored."""

from __future__ import annotations

import inspect
from typing import Any, Callable, Mapping

import numpy as np

from tfharness.errors import EnvError, SpaceError, warn
from tfharness.rollout.envs.making import GymEnv
from tfharness.rollout.envs.wrappers import Wrappers
from tfharness.rollout.masks import MASK_KEY, MISSING_AT_RESET, flat_mask
from tfharness.spaces import Space, Value
from tfharness.system import nest

#: An episode longer than this isn't recorded, and so can't be restored by replaying it.
MAX_REPLAY_STEPS = 100_000


class CheckedEnv:
    """The five-value step API over old and new environments, with every value checked.

    Each warning is given once. Environments that share the set `warned` give it once in all.

    Attributes:
        env: The environment itself.
        wrappers: Its layers.
        obs: The latest observation.
        raw_obs: The same, just as the environment gave it.
        mask: The action mask that came beside it, or None.
        info: The `info` that came with it.
        raw_reward: The latest reward, before any wrapper normalized it.
    """

    def __init__(self, env: GymEnv, warned: set[str] | None = None) -> None:
        self.env = env
        for needed in ("observation_space", "action_space", "reset", "step"):
            if not hasattr(self.env, needed):
                raise EnvError(
                    f"{type(self.env).__name__} isn't an environment: it has no {needed}."
                )
        self.observations = Space.of(self.env.observation_space)
        self.actions = Space.of(self.env.action_space)
        self._warned = set() if warned is None else warned
        self._seed = 0
        self._steps = 0
        self._return = 0.0
        self._actions_taken: list[Value] = []
        self.wrappers = Wrappers(env)
        self._first_statistics = self.wrappers.get_statistics()
        self.has_choices = any(leaf.discrete for leaf in self.actions.leaves)
        layers = self.wrappers.layers
        self._passes_seed = all(_takes_seed(layer.reset) for layer in layers)
        self._names_seed = "seed" in inspect.signature(layers[-1].reset).parameters
        self._saver = next(filter(_saves_itself, layers), None)
        self.obs: Value = None
        self.mask: np.ndarray | None = None
        self.info: Mapping[str, Any] = {}
        self.raw_reward = 0.0

    def reset(self, seed: int) -> Value:
        """Starts the episode of this seed, and returns its first observation."""
        self._first_statistics = self.wrappers.get_statistics()
        core = self.wrappers.layers[-1]
        if not self._names_seed:  # a `reset(**kwargs)` of the old API would ignore the seed
            if callable(getattr(core, "seed", None)):
                (self.wrappers.owner_of("seed") or core).seed(seed)
        elif not self._passes_seed:
            core.reset(seed=seed)  # the next reset draws from the stream that this one seeds
        result = self.env.reset(seed=seed) if self._passes_seed else self.env.reset()
        self._mask_owner = self.wrappers.owner_of("action_masks")
        self._seed = seed
        self._actions_taken = []
        self._steps = 0
        self._return = 0.0
        self._observe(*self._split_reset(result))
        return self.obs

    def step(self, action: Value, checked: bool = False) -> tuple[Value, float, bool, bool]:
        """The observation, the reward, and whether the episode terminated or was truncated."""
        if not checked:
            action = self.check_action(action)
        if self._steps < MAX_REPLAY_STEPS:
            self._actions_taken.append(action)
        # The environment may change its argument in place.
        result = self.env.step(nest.map_leaves(_own_copy, action))
        if not isinstance(result, (tuple, list)) or len(result) not in (4, 5):
            raise EnvError("step() must return (obs, reward, terminated, truncated, info).")
        if len(result) == 5:
            obs, reward, terminated, truncated, info = result
        else:
            obs, reward, done, info = result
            truncated = done and (info or {}).get("TimeLimit.truncated", False)
            terminated = done and not truncated
        had_mask = self.mask is not None
        self._observe(obs, info)
        if self._steps == 0 and self.mask is not None and not had_mask:
            self.mask = MISSING_AT_RESET
        reward = _number(reward)
        self.raw_reward = _number(self.wrappers.raw_reward(reward))
        self._steps += 1
        self._return += reward
        return self.obs, reward, bool(terminated), bool(truncated)

    def check_action(self, action: Value) -> Value:
        """Returns a copy of `action` in its space's dtypes, or raises a `SpaceError`."""
        return self._check(self.actions, action, "action")

    def get_state(self) -> dict[str, Any]:
        """The environment's own `get_state()` if it has one, or else how to replay the episode."""
        state = {"obs": self.obs, "seed": self._seed, "steps": self._steps, "return": self._return}
        if self._saver is not None:
            wrappers, statistics = (
                self.wrappers.data_above(self._saver),
                self.wrappers.get_statistics(),
            )
            own = {"own": self._saver.get_state(), "wrappers": wrappers, "statistics": statistics}
            return {**state, **own, "mask": self.mask}
        if self._first_statistics:
            state["statistics"] = self._first_statistics
        return {
            **state,
            "actions": nest.stack(self._actions_taken) if self._actions_taken else None,
        }

    def set_state(self, state: Mapping[str, Any]) -> bool:
        """Goes back to a state, and returns whether it worked. If not, call `reset`."""
        self.wrappers.set_statistics(state.get("statistics", []))
        self.reset(state["seed"])
        if "own" in state and self._saver is not None:
            self._saver.set_state(state["own"])
            self.wrappers.set_data(state.get("wrappers", []))
            self.wrappers.set_statistics(state.get("statistics", []))
            self.obs, self._steps, self._return = state["obs"], state["steps"], state["return"]
            self.mask = state.get("mask")
        elif "actions" in state and self._saver is None and state["steps"] <= MAX_REPLAY_STEPS:
            for index in range(state["steps"]):
                if any(self.step(nest.take(state["actions"], index), checked=True)[2:]):
                    return False
        reached = self._steps, self._return, self.obs
        return nest.equal(reached, (state["steps"], state["return"], state["obs"]))

    def close(self) -> None:
        """Closes the environment, if it has a `close`."""
        getattr(self.env, "close", lambda: None)()

    def _split_reset(self, result: Any) -> tuple[Value, object]:
        """The observation and the info. Before gym 0.26, `reset` returned no info."""
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            return result, {}
        try:  # an old environment's Tuple observation can look like (obs, info)
            self.observations.conform(result, "observation")
            return result, {}
        except SpaceError:
            return result

    def _observe(self, obs: Value, info: object) -> None:
        self.raw_obs, self.obs = obs, self._check(self.observations, obs, "observation")
        self.info = info if isinstance(info, dict) else {}
        if self.has_choices:
            mask = self.info.get(MASK_KEY)
            if mask is None and self._mask_owner is not None:
                mask = self._mask_owner.action_masks
                mask = mask() if callable(mask) else mask
            self.mask = None if mask is None else flat_mask(mask, self.actions)

    def _check(self, space: Space, value: Value, name: str) -> Value:
        value = space.conform(value, name)
        for culprit in space.out_of_bounds(value, name):
            self._warn_once(f"{culprit} is outside the bounds of its space. It is used as it is.")
        return value

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(message)


def _saves_itself(layer: GymEnv) -> bool:
    return all(hasattr(type(layer), name) for name in ("get_state", "set_state"))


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
