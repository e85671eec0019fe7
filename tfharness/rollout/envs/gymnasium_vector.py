"""One of gymnasium's vector environments as a `VectorEnv`, in any autoreset mode."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from tfharness.errors import EnvError
from tfharness.rollout.envs.checked import MAX_REPLAY_STEPS
from tfharness.rollout.envs.making import GymEnv
from tfharness.rollout.envs.results import info_of_one, numbers_in, one_per_env
from tfharness.rollout.envs.wrappers import Wrappers
from tfharness.rollout.masks import MASK_KEY
from tfharness.rollout.vector import Info, VectorEnv, VectorStep
from tfharness.spaces import Space, Value
from tfharness.system import nest
from tfharness.system.seeding import derive_seed


class GymnasiumVectorEnv(VectorEnv):
    """Adapts `env`. If it is `borrowed`, closing is left to its owner.

    In next-step mode, a plain `SyncVectorEnv` or `AsyncVectorEnv` is restarted at once. Any other
    spends a step on restarting, which `info["restarting"]` marks.

    Such an environment has no state to save, so it is restored by replaying every action since
    its `reset`, for up to `MAX_REPLAY_STEPS` steps.
    """

    def __init__(self, env: GymEnv, borrowed: bool = False) -> None:
        core = env.unwrapped
        if not any(kind.__module__.startswith("gymnasium.") for kind in type(env).__mro__):
            raise EnvError(
                f"{type(env).__name__} isn't a vector environment of gymnasium or tfharness. "
                "Pass a function that makes one of its environments, and set num_envs."
            )
        self.num_envs = env.num_envs
        self.single_observation_space = Space.of(env.single_observation_space)
        self.single_action_space = Space.of(env.single_action_space)
        self._env = env
        self._borrowed = borrowed
        self._wrappers = Wrappers(env)
        self._holds_single_envs = hasattr(core, "env_fns")
        mode = getattr(core, "autoreset_mode", env.metadata.get("autoreset_mode"))
        self._mode = getattr(mode, "value", mode) or "NextStep"
        if self._mode == "NextStep" and env is core and hasattr(core, "autoreset_mode"):
            self._mode = "Disabled"  # it is the same once we do the restarting
        self._has_mask_method = self._holds_single_envs and all(
            core.call("has_wrapper_attr", "action_masks")
        )

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Value, Info]:
        """Starts a new episode in every environment."""
        self._seeds = list(range(self.num_envs) if seed is None else seed)
        self._first_statistics = self._wrappers.get_statistics()
        self._actions_taken: list[Value] | None = []
        self._restarting = np.zeros(self.num_envs, bool)
        seeds = self._seeds if self._holds_single_envs else self._seeds[0]
        obs, info = self._env.reset(seed=seeds, options=options)
        self._obs = self._conform(obs)
        self._masks = self._masks_in(info)
        return self._obs, {MASK_KEY: self._masks}

    def step(self, actions: Value) -> VectorStep:
        """Steps every environment, and restarts those whose episodes end."""
        self._record(actions)
        obs, reward, terminated, truncated, info = self._env.step(actions)
        terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
        ended = terminated | truncated
        self._obs = self._conform(obs)
        self._masks = self._masks_in(info)
        ours = {
            "final_obs": nest.map_leaves(np.copy, self._obs),
            "final_action_mask": self._masks.copy(),
            "final_info": np.empty(self.num_envs, object),
            "raw_reward": np.array(self._wrappers.raw_reward(reward)),
            "restarting": self._restarting,
        }
        for row in np.flatnonzero(ended).tolist():
            self._note_ending(ours, info, row)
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
                "statistics": self._first_statistics,
            }
            for row in range(self.num_envs)
        ]

    def set_state(self, states: Sequence[Any]) -> tuple[Value, Info]:
        """Replays the saved actions, or restarts every environment if that fails."""
        steps = states[0].get("steps")
        restored = False
        if steps is not None and all(state["steps"] == steps for state in states):
            self._wrappers.set_statistics(states[0]["statistics"])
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

    def _note_ending(self, ours: Info, theirs: Info, row: int) -> None:
        own = info_of_one(theirs, row)
        if self._mode == "SameStep":
            final = theirs["final_obs"][row]
            final = self.single_observation_space.conform(final, "final observation")
            _put_rows(ours["final_obs"], row, final)
            del own["final_obs"]
            own = own.get("final_info", own)
            ours["final_action_mask"][row] = own.get(MASK_KEY)
        ours["final_info"][row] = numbers_in(own)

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
            return one_per_env(self._env.unwrapped.call("action_masks"))
        if MASK_KEY not in info:
            return np.empty(self.num_envs, object)
        return one_per_env([info_of_one(info, row).get(MASK_KEY) for row in range(self.num_envs)])

    def _conform(self, obs: Value) -> Value:
        return self.single_observation_space.conform(obs, "observation", (self.num_envs,))


def _put_rows(batch: Value, rows: int | np.ndarray, values: Value) -> None:
    nest.map_leaves(lambda leaf, value: leaf.__setitem__(rows, value), batch, values)
