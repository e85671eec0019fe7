"""The networks of a rehearsal, and the batches that they learn from."""

from __future__ import annotations

import math
from typing import Iterator, Mapping

import numpy as np

from deepmimic.sim.clips import Moments
from deepmimic.training.rehearsal.config import RehearsalConfig
from deepmimic.training.rehearsal.memory import WINDOW, StepMemory
from deepmimic.training.rehearsal.model import FIT_BATCH, StateView, WorldModel, fitting
from deepmimic.training.rehearsal.practice import PRACTICE_BATCH, practising
from deepmimic.training.rehearsal.table import ClipTable
from tfharness import GraphScope
from tfharness.toolkit import StochasticPolicy

_FITS_PER_STEP = 0.08
_FIT_RATE = 2e-3
_PRACTICES_PER_STEP = 0.05
_PRACTICE_NOISE = 0.05
#: Half of the fits, and all practice, draw on this many of the latest steps.
_RECENT_STEPS = 5000
#: The share of practices that begin where an episode did. Most falls follow a hard start.
_OPENING_SHARE = 0.15

Weights = Mapping[str, np.ndarray]
Feeds = Mapping[str, np.ndarray]


class Learner:
    """A copy of the policy, the model that is being fitted, and a settled copy of that model.

    The actor practises in the settled one, so `fit` and `practise` may run side by side, and no
    bit depends on which is the faster.

    Attributes:
        scope: Holds all of them.
        student: The policy's copy.
    """

    def __init__(
        self, policy: StochasticPolicy, table: ClipTable, config: RehearsalConfig, seed: int
    ) -> None:
        self._table = table
        self._config = config
        self.scope = scope = GraphScope(seed)
        spaces = policy.observation_space, policy.action_space
        self.student = StochasticPolicy(scope, *spaces, policy.config)
        with scope.build():
            self._view = view = StateView(self.student, table)
            self._model = WorldModel(scope, "model", table, view, config.rehearsal_units)
            settled = WorldModel(scope, "settled/model", table, view, config.rehearsal_units)
            self._fitting = fitting(scope, self._model, view, table)
            self._practising = practising(self.student, settled, view, table, config)
        scope.initialize()

    @property
    def has_model(self) -> bool:
        """Whether the model has been fitted, here or in an earlier run."""
        return self._model.cue_norm.count > 0

    def adopt_model(self, weights: Weights) -> None:
        """Start from weights that `settle` gave, unless they are of a model of another size."""
        ours = self.scope.get_weights(self._model.names)
        if all(name in weights and np.shape(weights[name]) == ours[name].shape for name in ours):
            for prefix in ("", "settled/"):
                self.scope.set_weights({prefix + name: weights[name] for name in ours})

    def measure_scales(self, memory: StepMemory) -> None:
        """Set a new model's units: the spread of the cues, and of each change in a step."""
        obs = memory.obs.reshape(-1, memory.obs.shape[-1])
        self._model.cue_norm.update(self._table.cues(self._table.interface.moments_of(obs)))
        changes = np.diff(memory.obs, axis=0)[~memory.ended[:-1]]
        columns = self._view.columns
        typical = changes.std(axis=0)[columns] / self.student.normalizer.std[columns]
        self.scope.set_weights({"model/typical_change": np.maximum(typical, 0.01)})

    def fit(self, memory: StepMemory, steps: int, fade: float, rng: np.random.RandomState) -> float:
        """Fit the model as much as `steps` new real steps call for, and return its mean error."""
        batches = self._windows(memory, math.ceil(steps * _FITS_PER_STEP), rng)
        return self._fitting.descend(batches, _FIT_RATE * fade)

    def settle(self) -> dict[str, np.ndarray]:
        """Let the actor practise in the model as it is now, and return that model's weights."""
        weights = {**self.scope.get_weights(self._model.names), **self._fitting.averages()}
        self.scope.set_weights({f"settled/{name}": value for name, value in weights.items()})
        return weights

    def practise(
        self, memory: StepMemory, steps: int, rate: float, rng: np.random.RandomState
    ) -> float:
        """Train the actor likewise, and return the reward that the model expects of it."""
        batches = self._futures(memory, math.ceil(steps * _PRACTICES_PER_STEP), rng)
        return self._practising.descend(batches, rate)

    def actor_weights(self) -> dict[str, np.ndarray]:
        """The actor's moving average, which acts better than any one of its iterates."""
        return self._practising.averages()

    def _windows(
        self, memory: StepMemory, count: int, rng: np.random.RandomState
    ) -> Iterator[Feeds]:
        windows = memory.windows()
        for _ in range(count):
            recent = windows[
                -1 - rng.randint(min(len(windows), _RECENT_STEPS), size=FIT_BATCH // 2)
            ]
            anywhere = windows[rng.randint(len(windows), size=FIT_BATCH // 2)]
            starts, envs = np.concatenate([recent, anywhere]).T
            times = starts + np.arange(WINDOW + 1)[:, None]
            obs = memory.obs[times, envs]
            yield {
                "states": obs.take(self._view.columns, -1),
                "actions": memory.action[times[:-1], envs],
                "cues": self._table.cues(self._table.moments(obs[0], WINDOW)),
                "went_on": ~memory.ended[times[:-1], envs, None],
                "terminated": memory.terminated[times[-2], envs, None],
            }

    def _futures(
        self, memory: StepMemory, count: int, rng: np.random.RandomState
    ) -> Iterator[Feeds]:
        """Real states to start from, each with the steps that followed, and its clip's side."""
        table, config = self._table, self._config
        horizon = config.rehearsal_horizon
        recent = np.argwhere(np.ones_like(memory.ended))[-_RECENT_STEPS:]
        openings = np.argwhere(np.insert(memory.ended[:-1], 0, True, axis=0))
        opening_count = round(_OPENING_SHARE * PRACTICE_BATCH)
        for _ in range(count):
            picks = [
                recent[rng.randint(len(recent), size=PRACTICE_BATCH - opening_count)],
                openings[rng.randint(len(openings), size=opening_count)],
            ]
            starts, envs = np.concatenate(picks).T
            obs = memory.obs[starts, envs]
            at = table.moments(obs, horizon + 1)
            before = Moments(at.clips, at.times[:-1])
            ideal = table.ideal(at)
            noise = rng.standard_normal((horizon, len(obs), memory.action.shape[-1]))
            # Uniform numbers are several times quicker to draw than normal ones.
            blur = math.sqrt(3) * rng.uniform(-1, 1, (horizon, len(obs), self._view.size))
            times, known = memory.following(starts, envs, horizon)
            yield {
                "real_states": memory.obs[times, envs].take(self._view.columns, -1),
                "real_actions": memory.action[times[:-1], envs],
                "surprise_share": config.rehearsal_surprise * known[..., None],
                "blur": config.rehearsal_blur * blur,
                "memory": memory.state[starts, envs],
                "clip_side": ideal[:-1].take(self._view.clip_columns, -1),
                "cues": table.cues(before),
                "ideal": ideal[1:].take(self._view.columns, -1),
                "noise": _PRACTICE_NOISE * noise,
                "importance": table.importance(before, config.rehearsal_end_weight),
            }
