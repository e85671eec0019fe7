"""Each iteration of a rehearsal: fit the model to real steps, and train the actor in it."""

from __future__ import annotations

import math
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Mapping, NamedTuple

from deepmimic.training.rehearsal.config import RehearsalConfig
from deepmimic.training.rehearsal.learner import Learner, Weights
from deepmimic.training.rehearsal.memory import StepMemory
from deepmimic.training.rehearsal.table import ClipTable
from tfharness import Rollout, Tutor
from tfharness.system import seeding
from tfharness.toolkit import StochasticPolicy

#: The key of a policy's metadata that holds the weights of the model that it was trained in.
WORLD_MODEL = "world_model"

_STEPS_KEPT = 60_000
#: Nothing is learned from fewer steps than this, which the model would learn by heart.
_FIRST_STEPS = 1000
#: A new model's first fit is this many times as long as a later one.
_FIRST_FIT_LENGTH = 4
#: From here on the learning rates fall as the root of the steps, so a run is good whenever it
#: stops. In the last third of a rehearsal they also fade to nearly nothing.
_FULL_RATE_STEPS = 15_000


class _Lesson(NamedTuple):
    """What was learned from one rollout: its metrics, and the actor's and the model's weights."""

    metrics: Mapping[str, float]
    actor: Weights
    model: Weights


class Rehearsal(Tutor):
    """Trains the actor in a learned model, starting from the one in the policy's metadata.

    It leaves its own model there, so that a run that starts from this policy has one too.

    Each lesson is learned while the next rollout is played, which keeps every core busy. The
    policy gets it after that rollout, however soon it is ready, so no bit depends on timing.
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
        self._restored: Weights = {}  # weights that wait for the learner
        self._memory: StepMemory | None = None
        self._lesson: Future[_Lesson] | None = None

    def teach(self, policy: StochasticPolicy, rollout: Rollout, step: int) -> Mapping[str, float]:
        """Give the policy the last lesson, and begin the next one."""
        count = rollout.reward.size
        new = StepMemory.of(rollout, self._table.interface.observation_size)
        self._memory = memory = new.after(self._memory, _STEPS_KEPT)
        metrics = self._hand_over(policy)
        is_due = step + count >= min(_FIRST_STEPS, self.steps / 4)
        if is_due and policy.normalizer.count and len(memory.windows()):
            self._begin_lesson(policy, memory, step, count)
        if step + count >= self.steps:
            metrics = self._hand_over(policy)
            self.close()
        return metrics

    def get_state(self) -> dict[str, Any] | None:
        """The remembered steps and every weight, or None once the rehearsal is over."""
        if self._memory is None:
            return None
        lesson = None if self._lesson is None else self._lesson.result()._asdict()
        weights = self._restored if self._learner is None else self._learner.scope.get_weights()
        return {"memory": vars(self._memory), "weights": weights, "lesson": lesson}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Take back what `get_state` gave."""
        self._memory = StepMemory(**state["memory"])
        self._restored = state["weights"]
        if state.get("lesson"):
            self._lesson = Future()
            self._lesson.set_result(_Lesson(**state["lesson"]))

    def close(self) -> None:
        """Free the networks and the remembered steps."""
        if self._lesson is not None:
            wait([self._lesson])
        if self._learner is not None:
            self._learner.scope.close()
        self._learner = None
        self._restored = {}
        self._memory = None
        self._lesson = None

    def _hand_over(self, policy: StochasticPolicy) -> Mapping[str, float]:
        if self._lesson is None:
            return {}
        lesson = self._lesson.result()
        self._lesson = None
        if lesson.actor:
            policy.set_weights(lesson.actor)
        policy.metadata[WORLD_MODEL] = lesson.model
        return lesson.metrics

    def _begin_lesson(
        self, policy: StochasticPolicy, memory: StepMemory, step: int, count: int
    ) -> None:
        learner = self._learner or self._open(policy)
        weights = policy.get_weights()
        learner.student.set_weights({k: v for k, v in weights.items() if k.startswith("obs_norm/")})
        background = ThreadPoolExecutor(1)
        self._lesson = background.submit(self._learn, learner, memory, step, count)
        background.shutdown(wait=False)

    def _learn(self, learner: Learner, memory: StepMemory, step: int, count: int) -> _Lesson:
        fade = math.sqrt(_FULL_RATE_STEPS / max(step, _FULL_RATE_STEPS))
        fade *= min(1.0, 3.1 - 3 * step / self.steps)
        fit_rng = seeding.stream(self._seed, "fit", step)
        if not learner.has_model:
            learner.measure_scales(memory)
            learner.fit(memory, _FIRST_FIT_LENGTH * count, fade, fit_rng)
            learner.settle()
        metrics = {}
        actor: Weights = {}
        with ThreadPoolExecutor(1) as side:
            model_loss = side.submit(learner.fit, memory, count, fade, fit_rng)
            if step >= self._warmup_steps:
                rate = self._config.rehearsal_rate * fade
                rng = seeding.stream(self._seed, "practice", step)
                metrics["imagined_reward"] = learner.practise(memory, count, rate, rng)
                actor = learner.actor_weights()
        metrics["model_loss"] = model_loss.result()
        return _Lesson(metrics, actor, learner.settle())

    def _open(self, policy: StochasticPolicy) -> Learner:
        self._learner = learner = Learner(policy, self._table, self._config, self._seed)
        if self._restored:
            learner.scope.set_weights(self._restored)
        else:
            learner.student.set_weights(policy.get_weights())
            learner.adopt_model(policy.metadata.get(WORLD_MODEL, {}))
        return learner
