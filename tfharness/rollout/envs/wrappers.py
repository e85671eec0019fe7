"""Looking through the wrappers of gym and gymnasium, for single and for vector environments."""

from __future__ import annotations

import copy
from typing import Any, Mapping, Sequence

from tfharness.rollout.envs.making import GymEnv

_NORMALIZERS = {"NormalizeReward", "NormalizeObservation"}
_RUNNING_MOMENTS = ("obs_rms", "return_rms")
#: What the versions of `NormalizeReward` keep beside their moments.
_RUNNING_RETURNS = ("discounted_reward", "returns")


class Wrappers:
    """The layers of one environment, outermost first."""

    def __init__(self, env: GymEnv) -> None:
        self._layers = [env]
        while hasattr(getattr(self._layers[-1], "env", None), "step"):
            self._layers.append(self._layers[-1].env)
        self._normalizers = [layer for layer in self._layers if _kinds(layer) & _NORMALIZERS]
        self._recorder = None
        scalers = [layer for layer in self._normalizers if "NormalizeReward" in _kinds(layer)]
        if scalers:
            if not isinstance(scalers[-1].env, _RewardRecorder):
                scalers[-1].env = _RewardRecorder(scalers[-1].env)
            self._recorder = scalers[-1].env

    def find(self, name: str) -> Any:
        """Returns the outermost layer's attribute of this name, or None if none has it."""
        for layer in self._layers:
            if name in dir(layer):  # `hasattr` would make a wrapper forward it, with a warning
                return getattr(layer, name)
        return None

    def raw_reward(self, reward: Any) -> Any:
        """Returns the last step's `reward` as it was before any wrapper normalized it."""
        return reward if self._recorder is None else self._recorder.last_reward

    def get_statistics(self) -> list[dict[str, Any]]:
        """Returns a copy of what the normalizing wrappers have learned."""
        statistics = []
        for layer in self._normalizers:
            own = vars(layer)
            moments = {name: vars(own[name]) for name in _RUNNING_MOMENTS if name in own}
            returns = {name: own[name] for name in _RUNNING_RETURNS if name in own}
            statistics.append(copy.deepcopy({**moments, **returns}))
        return statistics

    def set_statistics(self, statistics: Sequence[Mapping[str, Any]]) -> None:
        """Takes back what `get_statistics` gave."""
        for layer, saved in zip(self._normalizers, copy.deepcopy(statistics)):
            for name, value in saved.items():
                if name in _RUNNING_MOMENTS and name in vars(layer):
                    vars(getattr(layer, name)).update(value)
                elif name in _RUNNING_RETURNS:
                    setattr(layer, name, value)


class _RewardRecorder:
    """Sits under a normalizing wrapper, and notes each reward on its way up."""

    def __init__(self, env: GymEnv) -> None:
        self.env = env
        self.last_reward: Any = None

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.last_reward = copy.copy(result[1])
        return result

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # copying asks for these before `env` is set
            raise AttributeError(name)
        return getattr(self.env, name)


def _kinds(layer: GymEnv) -> set[str]:
    return {kind.__name__ for kind in type(layer).__mro__}
