"""Each iteration of a rehearsal: fit the model to real steps, and train the actor in it."""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Mapping

import numpy as np

from deepmimic.training.rehearsal.config import RehearsalConfig
from deepmimic.training.rehearsal.learner import Learner
from deepmimic.training.rehearsal.memory import StepMemory
from deepmimic.training.rehearsal.table import ClipTable
from tfharness import Rollout, Tutor
from tfharness.system import seeding
from tfharness.toolkit import StochasticPolicy

#: The key of a policy's metadata that holds the weights of the model that it was trained in.
WORLD_MODEL = "world_model"

_STEPS_KEPT = 60_000
#: Nothing is learned from fewer steps than this, which the model would learn by heart.
_FIRST_STEPS = 2000
#: A new model's first fit is this many times as long as a later one.
_FIRST_FIT_LENGTH = 4
#: From here on the learning rates fall as the root of the steps, so a run is good whenever it
#: stops. In the last third of a rehearsal they also fade to nearly nothing.
_FULL_RATE_STEPS = 15_000


class Rehearsal(Tutor):
    """Trains the actor in a learned model, starting from the one in the policy's metadata.

    It leaves its own model there, so that a run that starts from this policy has one too.
    """

    def __init__(
        self, table: ClipTable, config: RehearsalConfig, seed: int, warmup_steps: int = 0
    ) -> None:
        self.steps = config.rehearsal_steps
        self._table = table
        self._config = config
        self._seed = seed
        self._warmup_steps = warmup_steps
        self._learner: Learner | None = None
        self._restored: Mapping[str, np.ndarray] = {}  # weights that wait for the learner
        self._memory: StepMemory | None = None

    def teach(self, policy: StochasticPolicy, rollout: Rollout, step: int) -> Mapping[str, float]:
        """Fit the model, practise in it, and give the policy the new weights."""
        count = rollout.reward.size
        new = StepMemory.of(rollout, self._table.interface.observation_size)
        self._memory = memory = new.after(self._memory, _STEPS_KEPT)
        metrics = {}
        is_due = step + count >= min(_FIRST_STEPS, self.steps / 4)
        if is_due and policy.normalizer.count and len(memory.windows()):
            metrics = self._learn(policy, memory, step, count)
        if step + count >= self.steps:
            self.close()
        return metrics

    def get_state(self) -> dict[str, Any] | None:
        """The remembered steps and every weight, or None once the rehearsal is over."""
        if self._memory is None:
            return None
        weights = self._restored if self._learner is None else self._learner.scope.get_weights()
        return {"memory": vars(self._memory), "weights": weights}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Take back what `get_state` gave."""
        self._memory = StepMemory(**state["memory"])
        self._restored = state["weights"]

    def close(self) -> None:
        """Free the networks and the remembered steps."""
        if self._learner is not None:
            self._learner.scope.close()
        self._learner = None
        self._restored = {}
        self._memory = None

    def _learn(
        self, policy: StochasticPolicy, memory: StepMemory, step: int, count: int
    ) -> dict[str, float]:
        learner = self._learner or self._open(policy)
        weights = policy.get_weights()
        learner.student.set_weights({k: v for k, v in weights.items() if k.startswith("obs_norm/")})
        fade = math.sqrt(_FULL_RATE_STEPS / max(step, _FULL_RATE_STEPS))
        fade *= min(1.0, 3.1 - 3 * step / self.steps)
        fit_rng = seeding.stream(self._seed, "fit", step)
        if not learner.has_model:
            learner.measure_scales(memory)
            learner.fit(memory, _FIRST_FIT_LENGTH * count, fade, fit_rng)
            learner.settle()
        metrics = {}
        with ThreadPoolExecutor(1) as side:
            model_loss = side.submit(learner.fit, memory, count, fade, fit_rng)
            if step >= self._warmup_steps:
                rate = self._config.rehearsal_rate * fade
                rng = seeding.stream(self._seed, "practice", step)
                metrics["imagined_reward"] = learner.practise(memory, count, rate, rng)
                policy.set_weights(learner.actor_weights())
        metrics["model_loss"] = model_loss.result()
        policy.metadata[WORLD_MODEL] = learner.settle()
        return metrics

    def _open(self, policy: StochasticPolicy) -> Learner:
        self._learner = learner = Learner(policy, self._table, self._config, self._seed)
        if self._restored:
            learner.scope.set_weights(self._restored)
        else:
            learner.student.set_weights(policy.get_weights())
            learner.adopt_model(policy.metadata.get(WORLD_MODEL, {}))
        return learner
