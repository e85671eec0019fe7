"""The networks of a rehearsal, and one round of training them."""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Mapping, NamedTuple

import numpy as np

from deepmimic.training.config import RehearsalConfig
from deepmimic.training.rehearsal.imagination import ActorUpdate
from deepmimic.training.rehearsal.reference_table import ReferenceTable
from deepmimic.training.rehearsal.replay import Replay
from deepmimic.training.rehearsal.world_model import ModelUpdate, StateView, WorldModel
from tfharness import GraphScope, Schedule
from tfharness.system import seeding
from tfharness.toolkit import StochasticPolicy

#: For each update of the actor the model has this many, with this many times its batch.
_MODEL_UPDATES, _MODEL_BATCHES = 1.6, 4
#: A new model's first fit is this many times as long as a later one.
_FIRST_FIT_LENGTH = 4
#: After this many updates the learning rates fall as their root, so a run can stop at any time.
_FULL_RATE_UPDATES = 750

Weights = Mapping[str, np.ndarray]


class Update(NamedTuple):
    """What was learned from one rollout: its metrics, and the actor's and the model's weights."""

    metrics: Mapping[str, float]
    actor: Weights
    model: Weights


class Learner:
    """A copy of the policy, the world model, and a target copy of that model.

    The actor learns in the target while the model is fitted, so the two run side by side, and no
    bit depends on which is the faster.

    Attributes:
        scope: Holds all of them.
        policy: The copy.
    """

    def __init__(
        self, policy: StochasticPolicy, table: ReferenceTable, config: RehearsalConfig, seed: int
    ) -> None:
        self._config = config
        self._seed = seed
        steps = config.rehearsal_steps
        self._final_decay = Schedule([(0.7 * steps, 1.0), (steps, 0.1)])
        self.scope = scope = GraphScope(seed)
        spaces = policy.observation_space, policy.action_space
        self.policy = StochasticPolicy(scope, *spaces, policy.config)
        with scope.build():
            view = StateView(self.policy, table)
            self._model = WorldModel(scope, "model", table, view, config.rehearsal_units)
            target = WorldModel(scope, "target/model", table, view, config.rehearsal_units)
            self._model_update = ModelUpdate(
                scope, self._model, view, table, _MODEL_BATCHES * config.rehearsal_batch
            )
            self._actor_update = ActorUpdate(self.policy, target, view, table, config)
        scope.initialize()

    def load_model(self, weights: Weights) -> None:
        """Start from the `model` of an earlier `Update`, unless that is of another size."""
        ours = self.scope.get_weights(self._model.names)
        if all(name in weights and np.shape(weights[name]) == ours[name].shape for name in ours):
            for prefix in ("", "target/"):
                self.scope.set_weights({prefix + name: weights[name] for name in ours})

    def learn(self, replay: Replay, step: int, new_steps: int, train_actor: bool) -> Update:
        """Learn as much as the `new_steps` real steps that followed `step` call for."""
        per_step = self._config.rehearsal_updates
        updates = new_steps * per_step
        decay = self._final_decay(step) / math.sqrt(max(step * per_step / _FULL_RATE_UPDATES, 1))
        model_rng, actor_rng = (seeding.stream(self._seed, use, step) for use in ("model", "actor"))
        if not self._model.feature_norm.count:
            self._model_update.measure_scales(replay, self.policy.normalizer.std)
            self._fit_model(replay, _FIRST_FIT_LENGTH * updates, decay, model_rng)
            self._update_target()

        metrics = {}
        actor: Weights = {}
        with ThreadPoolExecutor(1) as thread:
            model_loss = thread.submit(self._fit_model, replay, updates, decay, model_rng)
            if train_actor:
                update = self._actor_update
                batches = update.batches(replay, math.ceil(updates), actor_rng)
                rate = self._config.rehearsal_rate * decay
                metrics["imagined_reward"] = update.optimizer.descend(batches, rate)
                actor = update.optimizer.averages()
        metrics["model_loss"] = model_loss.result()
        return Update(metrics, actor, self._update_target())

    def _fit_model(
        self, replay: Replay, actor_updates: float, decay: float, rng: np.random.RandomState
    ) -> float:
        update = self._model_update
        batches = update.batches(replay, math.ceil(actor_updates * _MODEL_UPDATES), rng)
        return update.optimizer.descend(batches, self._config.rehearsal_model_rate * decay)

    def _update_target(self) -> Weights:
        averages = self._model_update.optimizer.averages()
        weights = {**self.scope.get_weights(self._model.names), **averages}
        self.scope.set_weights({f"target/{name}": value for name, value in weights.items()})
        return weights
