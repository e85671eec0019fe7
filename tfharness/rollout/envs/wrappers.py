"""Looking through the wrappers of gym and gymnasium, for single and for vector environments."""

from __future__ import annotations

import collections
import contextlib
import copy
import itertools
import types
from typing import Any, Dict, Iterator, Mapping, Sequence

from tfharness import checkpoint
from tfharness.errors import EnvError
from tfharness.rollout.envs.making import GymEnv

_NORMALIZERS = {"NormalizeReward", "NormalizeObservation"}
#: This wrapper changes no step, and keeps wall times, which would vary by run.
_TIMED = "RecordEpisodeStatistics"
_RUNNING_MOMENTS = ("obs_rms", "return_rms")
#: What the versions of `NormalizeReward` keep beside their moments.
_RUNNING_RETURNS = ("discounted_reward", "returns")
#: The key of a policy's metadata for what its environment's `NormalizeObservation` had learned.
STATISTICS_KEY = "wrapper_statistics"
#: The `mean`, `var` and `count` of one such wrapper.
Moments = Dict[str, Any]


class Wrappers:
    """The layers of one environment, outermost first."""

    def __init__(self, env: GymEnv) -> None:
        self.layers = [env]
        while hasattr(getattr(self.layers[-1], "env", None), "step"):
            self.layers.append(self.layers[-1].env)
        self.layers = [layer for layer in self.layers if not isinstance(layer, _RewardRecorder)]
        self._normalizers = [layer for layer in self.layers if _kinds(layer) & _NORMALIZERS]
        self._recorder = None
        scalers = [layer for layer in self._normalizers if "NormalizeReward" in _kinds(layer)]
        if scalers:
            if not isinstance(scalers[-1].env, _RewardRecorder):
                scalers[-1].env = _RewardRecorder(scalers[-1].env)
            self._recorder = scalers[-1].env

    def owner_of(self, name: str) -> GymEnv | None:
        """Returns the outermost layer that has an attribute of this name, or None."""
        # `hasattr` would make a wrapper forward it, with a warning.
        has_it = (
            name in getattr(layer, "__dict__", ()) or hasattr(type(layer), name)
            for layer in self.layers
        )
        return next(itertools.compress(self.layers, has_it), None)

    @property
    def learning_normalizers(self) -> list[GymEnv]:
        """The `NormalizeObservation` layers whose statistics still change."""
        return [
            layer
            for layer in self._normalizers
            if "obs_rms" in vars(layer) and getattr(layer, "_update_running_mean", True)
        ]

    def data_above(self, inner: GymEnv) -> list[dict[str, Any]]:
        """Returns a copy of the numbers that the wrappers around `inner` keep, such as a count."""
        layers = itertools.takewhile(lambda layer: layer is not inner, self.layers)
        return [{} if _TIMED in _kinds(layer) else _data_of(layer) for layer in layers]

    def set_data(self, data: Sequence[Mapping[str, Any]]) -> None:
        """Takes back what `data_above` gave."""
        for layer, saved in zip(self.layers, copy.deepcopy(data)):
            for name, value in saved.items():
                old = vars(layer).get(name)
                if isinstance(old, collections.deque):
                    value = collections.deque(value, old.maxlen)
                vars(layer)[name] = value

    def raw_reward(self, reward: Any) -> Any:
        """Returns the last step's `reward` as it was before any wrapper normalized it."""
        return reward if self._recorder is None else self._recorder.last_reward

    def get_statistics(self) -> list[dict[str, Any]]:
        """Returns a copy of what the normalizing wrappers have learned."""
        statistics = []
        for layer in self._normalizers:
            own = vars(layer)
            moments = {name: _moments(own[name]) for name in _RUNNING_MOMENTS if name in own}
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


def moments_of(normalizers: Sequence[GymEnv]) -> list[Moments]:
    """Returns what one environment's `NormalizeObservation` layers have learned."""
    return [copy.deepcopy(_moments(layer.obs_rms)) for layer in normalizers]


@contextlib.contextmanager
def as_in_training(policy: object, environments: Sequence[Sequence[GymEnv]]) -> Iterator[None]:
    """Gives each environment's `NormalizeObservation` layers the policy's statistics, fixed."""
    statistics = getattr(policy, "metadata", {}).get(STATISTICS_KEY, [])
    with contextlib.ExitStack() as undo:
        for normalizers in environments if statistics else ():
            if normalizers and len(normalizers) != len(statistics):
                raise EnvError("This environment is normalized otherwise than the training's was.")
            for layer, moments in zip(normalizers, statistics):
                undo.callback(setattr, layer, "obs_rms", layer.obs_rms)
                layer.obs_rms = types.SimpleNamespace(**moments, update=lambda samples: None)
        yield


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


def _moments(running: object) -> Moments:
    return {name: getattr(running, name) for name in ("mean", "var", "count")}


def _kinds(layer: GymEnv) -> set[str]:
    return {kind.__name__ for kind in type(layer).__mro__}


def _data_of(layer: GymEnv) -> dict[str, Any]:
    """Text and a wrapper's own arguments are left out: they are settings, and may be private."""
    values = {
        name: list(value) if isinstance(value, collections.deque) else value
        for name, value in vars(layer).items()
        if name != "_saved_kwargs" and value is not None
    }
    return {name: copy.deepcopy(value) for name, value in values.items() if _is_numbers(value)}


def _is_numbers(value: object) -> bool:
    if isinstance(value, (list, tuple, dict)):
        return all(map(_is_numbers, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, str) and checkpoint.can_hold(value)
