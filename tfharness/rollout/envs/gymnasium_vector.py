"""One of gymnasium's vector environments as a `VectorEnv`, in any autoreset mode."""

from __future__ import annotations

import copy
import functools
import importlib
from typing import Any, Callable, Sequence

import numpy as np

from tfharness.errors import EnvError
from tfharness.rollout.envs.checked import MAX_REPLAY_STEPS
from tfharness.rollout.envs.making import GymEnv
from tfharness.rollout.envs.results import (
    EXTRAS_KEY,
    Extras,
    extras_in,
    info_of_one,
    join_extras,
    numbers_in,
    one_per_env,
)
from tfharness.rollout.envs.wrappers import Wrappers
from tfharness.rollout.masks import MASK_KEY, MISSING_AT_RESET, ActionMasks, flat_mask, stack_masks
from tfharness.rollout.vector import Info, VectorEnv, VectorStep
from tfharness.spaces import Space, Value
from tfharness.system import nest
from tfharness.system.seeding import derive_seed

_MOST_IDLE_STEPS = 100


class GymnasiumVectorEnv(VectorEnv):
    """Adapts `env`. If it is `borrowed`, closing is left to its owner.

    In next-step mode, a plain `SyncVectorEnv` is restarted at once. Any other spends a step
    on restarting, which `info["restarting"]` marks.

    Such an environment has no state to save, so it is restored by replaying every action since
    its `reset`, for up to `MAX_REPLAY_STEPS` steps.
    """

    def __init__(self, env: GymEnv, borrowed: bool = False) -> None:
        if not any(kind.__module__.startswith("gymnasium.") for kind in type(env).__mro__):
            raise EnvError(
                f"{type(env).__name__} isn't a vector environment of gymnasium or tfharness. "
                "Pass a function that makes one of its environments, and set num_envs."
            )
        if _normalizes_out_of_reach(env):
            remote, env = env, copy_in_process(env)
            if not borrowed:
                remote.close()
            borrowed = False
        core = env.unwrapped
        self.num_envs = env.num_envs
        self.single_observation_space = Space.of(env.single_observation_space)
        self.single_action_space = Space.of(env.single_action_space)
        self._env = env
        self._borrowed = borrowed
        self._wrappers = Wrappers(env)
        self._holds_single_envs = hasattr(core, "env_fns")
        self._inner = (
            [Wrappers(one) for one in getattr(core, "envs", ())] if self._holds_single_envs else []
        )
        mode = getattr(core, "autoreset_mode", env.metadata.get("autoreset_mode"))
        self._mode = getattr(mode, "value", mode) or "NextStep"
        self._switches_mode = (
            self._mode == "NextStep"
            and env is core
            and hasattr(core, "autoreset_mode")
            and bool(self._inner)
        )
        if self._switches_mode:
            self._mode = "SameStep"
        self._restarting = np.zeros(self.num_envs, bool)
        self._extras: list[Extras] = [{}] * self.num_envs

    @property
    def normalizers(self) -> list[list[GymEnv]]:
        """Each environment's `NormalizeObservation` layers that are still learning."""
        outer = self._wrappers.learning_normalizers
        return [outer + inner.learning_normalizers for inner in self._inner] or [outer]

    @property
    def keeps_rows_apart(self) -> bool:
        """Whether what one environment does is the same whichever others it is batched with."""
        return self._holds_single_envs and not self._wrappers.get_statistics()

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Value, Info]:
        """Starts a new episode in every environment."""
        self._finish_restarts()
        self._seeds = list(range(self.num_envs) if seed is None else seed)
        self._first_statistics = [
            layers.get_statistics() for layers in (self._wrappers, *self._inner)
        ]
        self._actions_taken: list[Value] | None = []
        self._restarting = np.zeros(self.num_envs, bool)
        seeds = self._seeds if self._holds_single_envs else self._seeds[0]
        obs, info = self._env.reset(seed=seeds, options=options)
        self._has_mask_method = self._holds_single_envs and all(
            self._env.unwrapped.call("has_wrapper_attr", "action_masks")
        )
        self._obs = self._conform(obs)
        self._masks = self._masks_in(info)
        return self._obs, {MASK_KEY: self._masks}

    def step(self, actions: Value) -> VectorStep:
        """Steps every environment, and restarts those whose episodes end."""
        unmasked_start = self._actions_taken == [] and all(mask is None for mask in self._masks)
        self._record(actions)
        obs, reward, terminated, truncated, info = self._step(actions)
        terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
        ended = terminated | truncated
        self._obs = self._conform(obs)
        self._masks = self._masks_in(info)
        if unmasked_start and any(mask is not None for mask in self._masks):
            self._masks[0] = MISSING_AT_RESET
        rewards = self._wrappers.raw_reward(reward)
        raw = [inner.raw_reward(own) for inner, own in zip(self._inner, rewards)] or rewards
        ours = {
            "final_obs": nest.map_leaves(np.copy, self._obs),
            "final_action_mask": self._masks.copy(),
            "final_info": np.empty(self.num_envs, object),
            "raw_reward": np.array(
                [0 if idle else own for idle, own in zip(self._restarting, raw)], float
            ),
            "restarting": self._restarting,
            EXTRAS_KEY: self._extras_in(info),
        }
        for row in np.flatnonzero(ended).tolist():
            self._note_ending(ours, _info_of(info, row), row)
        if self._mode == "Disabled" and ended.any():
            self._restart(ended)
        elif self._mode == "NextStep":
            terminated = terminated | self._restarting
            self._restarting = ended
            self._allow_everything(ended)
        return self._obs, np.array(reward), terminated, truncated, {**ours, MASK_KEY: self._masks}

    def get_state(self) -> list[Any]:
        """Returns each environment's seed and actions."""
        actions = nest.stack(self._actions_taken) if self._actions_taken else None
        return [
            {
                "seed": self._seeds[row],
                "steps": None if self._actions_taken is None else len(self._actions_taken),
                "actions": None if actions is None else nest.take(actions, (slice(None), row)),
                "obs": nest.take(self._obs, row),
                "statistics": self._first_statistics[0],
                "own_statistics": self._first_statistics[1 + row] if self._inner else [],
            }
            for row in range(self.num_envs)
        ]

    def set_state(self, states: Sequence[Any]) -> tuple[Value, Info]:
        """Replays the saved actions, or restarts every environment if that fails."""
        steps = states[0].get("steps")
        restored = False
        if steps is not None and all(state["steps"] == steps for state in states):
            self._wrappers.set_statistics(states[0]["statistics"])
            for inner, state in zip(self._inner, states):
                inner.set_statistics(state.get("own_statistics", []))
            self.reset(seed=[state["seed"] for state in states])
            for t in range(steps):
                self.step(nest.stack([nest.take(state["actions"], t) for state in states]))
            restored = nest.equal(self._obs, nest.stack([state["obs"] for state in states]))
        if not restored:
            self.reset(seed=[derive_seed(state["seed"], "restart") for state in states])
        return self._obs, {"restarted": np.full(self.num_envs, not restored), MASK_KEY: self._masks}

    def close(self) -> None:
        """Closes the environment, unless it is borrowed."""
        if not self._borrowed:
            self._env.close()

    def _record(self, actions: Value) -> None:
        if self._actions_taken is None or len(self._actions_taken) >= MAX_REPLAY_STEPS:
            self._actions_taken = None
        else:
            self._actions_taken.append(nest.map_leaves(np.copy, actions))

    def _step(self, actions: Value) -> VectorStep:
        if not self._switches_mode:
            return self._env.step(actions)
        own = self._env.autoreset_mode
        self._env.autoreset_mode = type(own)(self._mode)
        try:
            return self._env.step(actions)
        finally:
            self._env.autoreset_mode = own

    def _finish_restarts(self) -> None:
        """Without shared memory, an `AsyncVectorEnv` remembers even through a reset to restart."""
        if not getattr(self._env.unwrapped, "shared_memory", True):
            for _ in range(_MOST_IDLE_STEPS):
                if self._restarting.any():
                    self.step(self._legal_actions())

    def _legal_actions(self) -> Value:
        masks = ActionMasks(self.single_observation_space, self.single_action_space, True)
        rng = np.random.RandomState(0)
        legal = masks.combine(self._obs, stack_masks(self._masks), self.num_envs)
        return nest.stack(
            [masks.make_legal(self.single_action_space.sample(rng), row, rng) for row in legal]
        )

    def _note_ending(self, ours: Info, own: Info, row: int) -> None:
        if self._mode == "SameStep":
            final = self.single_observation_space.conform(own.pop("final_obs"), "final observation")
            _put_rows(ours["final_obs"], row, final)
            own = own.get("final_info", own)
            ours["final_action_mask"][row] = self._flat(own.get(MASK_KEY))
        ours["final_info"][row] = numbers_in(own)

    def _extras_in(self, info: Info) -> Extras:
        """An idle step has none of its own, and repeats the last."""
        if isinstance(info, list) or EXTRAS_KEY in info or "final_info" in info:
            for row in np.flatnonzero(~self._restarting).tolist():
                own = _info_of(info, row)
                self._extras[row] = extras_in(own.get("final_info", own))
        return join_extras(self._extras)

    def _restart(self, ended: np.ndarray) -> None:
        obs, info = self._env.reset(options={"reset_mask": ended.copy()})
        _put_rows(self._obs, ended, nest.take(self._conform(obs), ended))
        self._masks[ended] = self._masks_in(info)[ended]

    def _allow_everything(self, ended: np.ndarray) -> None:
        """The action after an episode's end is ignored, so its mask may well allow nothing."""
        self._masks[ended] = None
        if isinstance(self._obs, dict) and MASK_KEY in self._obs:
            nest.map_leaves(lambda leaf: leaf.__setitem__(ended, 1), self._obs[MASK_KEY])

    def _masks_in(self, info: Info) -> np.ndarray:
        if self._has_mask_method:
            masks = self._env.unwrapped.call("action_masks")
        elif isinstance(info, list) or MASK_KEY in info:
            masks = [_info_of(info, row).get(MASK_KEY) for row in range(self.num_envs)]
        else:
            masks = [None] * self.num_envs
        return one_per_env(list(map(self._flat, masks)))

    def _flat(self, mask: Value) -> np.ndarray | None:
        return None if mask is None else flat_mask(mask, self.single_action_space)

    def _conform(self, obs: Value) -> Value:
        return self.single_observation_space.conform(obs, "observation", (self.num_envs,))


def copy_in_process(env: GymEnv) -> GymEnv:
    """Returns a vector like `env`, with copies of its wrappers, that shares no environment."""
    core = env.unwrapped
    if not hasattr(core, "env_fns"):
        return copy.deepcopy(env)
    in_use = [one.unwrapped for one in getattr(core, "envs", ())]

    def make_new(make: Callable[[], GymEnv]) -> GymEnv:
        made = make()
        made = copy.deepcopy(made) if any(made.unwrapped is one for one in in_use) else made
        in_use.append(made.unwrapped)
        return made

    names = [name for name in ("observation_mode", "autoreset_mode") if hasattr(core, name)]
    settings = {name: getattr(core, name) for name in names}
    vector = functools.partial(
        importlib.import_module("gymnasium").vector.SyncVectorEnv, **settings
    )
    try:
        twin = vector([functools.partial(make_new, make) for make in core.env_fns[:]])
    except TypeError:  # `make_vec` of gymnasium 1.0 and 1.1 leaves functions that can't run again
        twin = vector([functools.partial(copy.deepcopy, one) for one in core.call("__enter__")])
    return copy.deepcopy(env, {id(core): twin})


def _normalizes_out_of_reach(env: GymEnv) -> bool:
    """In the processes of an `AsyncVectorEnv`, raw rewards and statistics can't be read."""
    core = env.unwrapped
    return hasattr(core, "parent_pipes") and any(
        any(core.call("has_wrapper_attr", name)) for name in ("obs_rms", "return_rms")
    )


def _info_of(info: Info | list[Info], row: int) -> Info:
    return dict(info[row]) if isinstance(info, list) else info_of_one(info, row)


def _put_rows(batch: Value, rows: int | np.ndarray, values: Value) -> None:
    nest.map_leaves(lambda leaf, value: leaf.__setitem__(rows, value), batch, values)
