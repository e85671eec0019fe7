"""Each iteration of a rehearsal: fit the model to real steps, then train the actor in it."""

from __future__ import annotations

import math
from typing import Any, Mapping

import numpy as np

from deepmimic.engine.simulator import PHYSICS_HZ
from deepmimic.motion.clip import Clip
from deepmimic.sim.interfaces import NativeInterface
from deepmimic.sim.rules import Rules
from deepmimic.training.rehearsal.config import RehearsalConfig
from deepmimic.training.rehearsal.course import Course
from deepmimic.training.rehearsal.graph import WINDOW, WorldModel, practice
from tfharness import GraphScope, Tutor
from tfharness.system import nest, seeding
from tfharness.toolkit import StochasticPolicy

# In real steps: before the model's first fit, those that are kept, and those that count as recent.
_FIRST_FIT, _MEMORY, _RECENT = 4000, 60_000, 10_000
_FITS_PER_STEP, _FIT_BATCH, _FIT_RATE, _FIRST_FIT_PASSES = 0.12, 96, 1.5e-3, 4
_PRACTICES_PER_STEP, _PRACTICE_BATCH, _PRACTICE_NOISE = 0.05, 32, 0.05


class Rehearsal(Tutor):
    """It has a scope of its own, with a copy of the actor, and frees it when its steps are over."""

    def __init__(self, clip: Clip, config: RehearsalConfig, seed: int, warmup_steps: int) -> None:
        self.steps = config.rehearsal_steps
        self._clip, self._config, self._seed, self._warmup = clip, config, seed, warmup_steps
        self._scope: GraphScope | None = None
        self._restored: Mapping[str, np.ndarray] = {}  # weights that wait for the scope
        self._memory: dict[str, np.ndarray] = {}  # each `[time, environments, ...]`

    def teach(
        self, policy: StochasticPolicy, rollout: Mapping[str, np.ndarray], step: int
    ) -> Mapping[str, float]:
        count, metrics = rollout["reward"].size, {}
        self._remember(rollout)
        windows = self._windows()
        if len(windows) and step + count >= min(_FIRST_FIT, self.steps / 4):
            self._open(policy)
            rng = seeding.stream(self._seed, "rehearsal", step)
            fade = min(1.0, 2.05 - 2 * step / self.steps)
            metrics["model_loss"] = self._fit(windows, count, fade, rng)
            if step >= self._warmup:
                self._student.set_weights(policy.get_weights())
                metrics["imagined_reward"] = self._practise(rollout, fade, rng)
                weights = self._student.get_weights()
                # Not the normalizer: the critic may be reading it at this moment.
                policy.set_weights({k: v for k, v in weights.items() if k.startswith("actor/")})
        if step + count >= self.steps:
            self.close()
        return metrics

    def get_state(self) -> Any:
        weights = self._restored if self._scope is None else self._scope.get_weights()
        return {"memory": self._memory, "weights": weights} if self._memory else None

    def set_state(self, state: Any) -> None:
        self._memory, self._restored = dict(state["memory"]), state["weights"]

    def close(self) -> None:
        if self._scope is not None:
            self._scope.close()
        self._scope, self._restored, self._memory = None, {}, {}

    def _open(self, policy: StochasticPolicy) -> None:
        if self._scope is not None:
            return
        self._course = Course(NativeInterface(self._clip, Rules.substeps / PHYSICS_HZ))
        self._scope = scope = GraphScope(self._seed)
        spaces = policy.observation_space, policy.action_space
        self._student = StochasticPolicy(scope, *spaces, policy.config)
        with scope.build():
            self._model = WorldModel(scope, self._course.cue_size, self._config.rehearsal_units)
            self._practice = practice(self._student, self._model, self._config)
        scope.initialize()
        scope.set_weights(self._restored)

    def _remember(self, rollout: Mapping[str, np.ndarray]) -> None:
        new = {
            "obs": rollout["inputs"][..., : NativeInterface.observation_size],
            "action": rollout["continuous"],
            "terminated": rollout["terminated"],
            "ended": rollout["terminated"] | rollout["truncated"],
        }
        kept = max(_MEMORY // new["ended"].shape[1], WINDOW + 1)
        whole = nest.concatenate([self._memory, new]) if self._memory else new
        self._memory = nest.take(whole, slice(-kept, None))

    def _windows(self) -> np.ndarray:
        """The time and the environment at which each window starts, oldest first."""
        ends = np.cumsum(np.insert(self._memory["ended"][:-1], 0, False, axis=0), axis=0)
        return np.argwhere(ends[WINDOW - 1 : -1] == ends[:-WINDOW])

    def _fit(
        self, windows: np.ndarray, count: int, fade: float, rng: np.random.RandomState
    ) -> float:
        model, obs, actions = self._model, self._memory["obs"], self._memory["action"]
        if not model.obs_norm.count:
            times, envs = windows.T
            model.obs_norm.update(obs)
            model.change_norm.update(obs[times + 1, envs] - obs[times, envs])
            count *= _FIRST_FIT_PASSES
        losses = []
        for _ in range(math.ceil(count * _FITS_PER_STEP)):
            pool = windows[-_RECENT:] if rng.random_sample() < 0.5 else windows
            starts, envs = pool[rng.randint(len(pool), size=_FIT_BATCH)].T
            times = starts + np.arange(WINDOW + 1)[:, None]
            loss, _ = model.fit(
                obs=obs[times, envs],
                actions=actions[times[:-1], envs],
                cues=self._course.cues(self._course.times(obs[starts, envs], WINDOW)),
                went_on=~self._memory["ended"][times[:-1], envs, None],
                terminated=self._memory["terminated"][times[-2], envs],
                rate=_FIT_RATE * fade,
            )
            losses.append(loss)
        return float(np.mean(losses))

    def _practise(
        self, rollout: Mapping[str, np.ndarray], fade: float, rng: np.random.RandomState
    ) -> float:
        course, horizon, rewards = self._course, self._config.rehearsal_horizon, []
        shape = rollout["reward"].shape
        for _ in range(math.ceil(rollout["reward"].size * _PRACTICES_PER_STEP)):
            picks = tuple(rng.randint(size, size=_PRACTICE_BATCH) for size in shape)
            obs = rollout["inputs"][picks][:, : NativeInterface.observation_size]
            times = course.times(obs, horizon + 1)
            noise = rng.standard_normal((horizon, *rollout["continuous"][picks].shape))
            reward, _ = self._practice(
                obs=obs,
                state=rollout["state"][picks],
                cues=course.cues(times[:-1]),
                ideal=course.ideal(times[1:]),
                noise=_PRACTICE_NOISE * noise,
                playing=course.playing(times[:-1]),
                rate=self._config.rehearsal_rate * fade,
            )
            rewards.append(reward)
        return float(np.mean(rewards))
