"""Each iteration of a rehearsal: fit the model to real steps, then train the actor in it."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Mapping

import numpy as np

from deepmimic.sim.clips import Moments
from deepmimic.sim.interfaces import NativeInterface
from deepmimic.training.rehearsal.config import RehearsalConfig
from deepmimic.training.rehearsal.memory import WINDOW, StepMemory
from deepmimic.training.rehearsal.table import ClipTable
from deepmimic.training.rehearsal.version1.graph import WorldModel, practice
from tfharness import GraphScope, Rollout, Tutor
from tfharness.system import seeding
from tfharness.toolkit import StochasticPolicy

_STEPS_BEFORE_FIRST_FIT = 4000
_STEPS_KEPT = 60_000
_RECENT_STEPS = 10_000
_FITS_PER_STEP = 0.12
_FIRST_FIT_PASSES = 4
_FIT_BATCH = 96
_FIT_RATE = 1.5e-3
_PRACTICES_PER_STEP = 0.05
_PRACTICE_BATCH = 32
_PRACTICE_NOISE = 0.05


class _Table(ClipTable):
    """With this version's rows, and with no cues but the turns, the lead and the speeding up."""

    def __init__(self, interface: NativeInterface) -> None:
        super().__init__(interface, [()])
        character = interface.character
        self._cues = self._cues[:, : character.moving.sum() + character.action_size + 3]
        self.cue_size = self._cues.shape[1] + 1

    def _row_counts(self) -> np.ndarray:
        return np.clip(self._clips.durations * 960, 2, 20_000).astype(int)


class FirstRehearsal(Tutor):
    """Trains a copy of the actor in a scope of its own, which it frees when its steps are over."""

    def __init__(
        self, interface: NativeInterface, config: RehearsalConfig, seed: int, warmup_steps: int
    ) -> None:
        self.steps = config.rehearsal_steps
        self._interface = interface
        self._config = config
        self._seed = seed
        self._warmup_steps = warmup_steps
        self._scope: GraphScope | None = None
        self._restored: Mapping[str, np.ndarray] = {}  # weights that wait for the scope
        self._memory: StepMemory | None = None

    def teach(self, policy: StochasticPolicy, rollout: Rollout, step: int) -> Mapping[str, float]:
        """Fit the model, practise in it, and give the policy the new weights."""
        count = rollout.reward.size
        metrics = {}
        new = StepMemory.of(rollout, self._interface.observation_size)
        new = dataclasses.replace(new, state=new.state[..., :0])  # only practice reads it
        self._memory = memory = new.after(self._memory, _STEPS_KEPT)
        if len(memory.windows()) and step + count >= min(_STEPS_BEFORE_FIRST_FIT, self.steps / 4):
            self._open(policy)
            rng = seeding.stream(self._seed, "rehearsal", step)
            fade = min(1.0, 2.05 - 2 * step / self.steps)
            metrics["model_loss"] = self._fit(memory, count, fade, rng)
            if step >= self._warmup_steps:
                self._student.set_weights(policy.get_weights())
                metrics["imagined_reward"] = self._practise(rollout, fade, rng)
                weights = self._student.get_weights()
                policy.set_weights({k: v for k, v in weights.items() if k.startswith("actor/")})
        if step + count >= self.steps:
            self.close()
        return metrics

    def get_state(self) -> dict[str, Any] | None:
        """The remembered steps and every weight, or None once the rehearsal is over."""
        if self._memory is None:
            return None
        weights = self._restored if self._scope is None else self._scope.get_weights()
        return {"memory": vars(self._memory), "weights": weights}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Take back what `get_state` gave."""
        steps = state["memory"]
        self._memory = StepMemory(**{**steps, "state": steps["action"][..., :0]})
        self._restored = state["weights"]

    def close(self) -> None:
        """Free the model and the remembered steps."""
        if self._scope is not None:
            self._scope.close()
        self._scope = None
        self._restored = {}
        self._memory = None

    def _open(self, policy: StochasticPolicy) -> None:
        if self._scope is not None:
            return
        self._table = _Table(self._interface)
        self._scope = scope = GraphScope(self._seed)
        spaces = policy.observation_space, policy.action_space
        self._student = StochasticPolicy(scope, *spaces, policy.config)
        with scope.build():
            self._model = WorldModel(scope, self._table, self._config.rehearsal_units)
            self._practice = practice(self._student, self._model, self._config)
        scope.initialize()
        scope.set_weights(self._restored)

    def _fit(
        self, memory: StepMemory, count: int, fade: float, rng: np.random.RandomState
    ) -> float:
        model = self._model
        obs = memory.obs
        windows = memory.windows()
        if not model.obs_norm.count:
            times, envs = windows.T
            model.obs_norm.update(obs)
            model.change_norm.update(obs[times + 1, envs] - obs[times, envs])
            count *= _FIRST_FIT_PASSES
        losses = []
        for _ in range(math.ceil(count * _FITS_PER_STEP)):
            pool = windows[-_RECENT_STEPS:] if rng.random_sample() < 0.5 else windows
            starts, envs = pool[rng.randint(len(pool), size=_FIT_BATCH)].T
            times = starts + np.arange(WINDOW + 1)[:, None]
            loss, _ = model.fit(
                obs=obs[times, envs],
                actions=memory.action[times[:-1], envs],
                cues=self._table.cues(self._table.moments(obs[starts, envs], WINDOW)),
                went_on=~memory.ended[times[:-1], envs, None],
                terminated=memory.terminated[times[-2], envs],
                rate=_FIT_RATE * fade,
            )
            losses.append(loss)
        return float(np.mean(losses))

    def _practise(self, rollout: Rollout, fade: float, rng: np.random.RandomState) -> float:
        table = self._table
        horizon = self._config.rehearsal_horizon
        rewards = []
        for _ in range(math.ceil(rollout.reward.size * _PRACTICES_PER_STEP)):
            picks = tuple(rng.randint(size, size=_PRACTICE_BATCH) for size in rollout.reward.shape)
            obs = rollout.inputs[picks][:, : self._interface.observation_size]
            clips, times = table.moments(obs, horizon + 1)
            before = Moments(clips, times[:-1])
            noise = rng.standard_normal((horizon, *rollout.continuous[picks].shape))
            reward, _ = self._practice(
                obs=obs,
                state=rollout.state[picks],
                cues=table.cues(before),
                ideal=table.ideal(Moments(clips, times[1:])),
                noise=_PRACTICE_NOISE * noise,
                playing=table.playing(before),
                rate=self._config.rehearsal_rate * fade,
            )
            rewards.append(reward)
        return float(np.mean(rewards))
