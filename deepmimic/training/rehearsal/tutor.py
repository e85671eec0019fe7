"""The rehearsal, as PPO's tutor: it keeps each rollout, and hands back a better actor."""

from __future__ import annotations

from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Mapping

from deepmimic.training.config import RehearsalConfig
from deepmimic.training.rehearsal.learner import Learner, Update, Weights
from deepmimic.training.rehearsal.reference_table import ReferenceTable
from deepmimic.training.rehearsal.replay import Replay
from tfharness import Rollout, Tutor
from tfharness.toolkit import StochasticPolicy

#: The key of a policy's metadata that holds the weights of the model that it was trained in.
WORLD_MODEL = "world_model"

_REPLAY_CAPACITY = 60_000
#: Nothing is learned from fewer steps than this, which the model would learn by heart.
_LEARNING_STARTS = 1000


class Rehearsal(Tutor):
    """Trains the actor in a world model, starting from the one in the policy's metadata.

    It leaves its own model there, so that a run that starts from this policy has one too.

    Each update is learned while the next rollout is played, which keeps every core busy. The
    policy gets it after that rollout, however soon it is ready, so no bit depends on timing.
    """

    def __init__(
        self, table: ReferenceTable, config: RehearsalConfig, seed: int, warmup_steps: int = 0
    ) -> None:
        self.steps = config.rehearsal_steps
        self._table = table
        self._config = config
        self._seed = seed
        self._warmup_steps = warmup_steps
        self._learner: Learner | None = None
        self._restored: Weights = {}  # weights that wait for the learner
        self._replay: Replay | None = None
        self._update: Future[Update] | None = None

    def teach(self, policy: StochasticPolicy, rollout: Rollout, step: int) -> Mapping[str, float]:
        """Give the policy the last update, and begin the next one."""
        new_steps = rollout.reward.size
        new = Replay.of(rollout, self._table.interface.observation_size)
        self._replay = replay = new.after(self._replay, _REPLAY_CAPACITY)
        metrics = self._apply_update(policy)
        has_enough = step + new_steps >= min(_LEARNING_STARTS, self.steps / 4)
        if has_enough and policy.normalizer.count and len(replay.windows()):
            learner = self._learner or self._make_learner(policy)
            weights = policy.get_weights()
            learner.policy.set_weights({k: weights[k] for k in weights if "obs_norm/" in k})
            thread = ThreadPoolExecutor(1)
            train_actor = step >= self._warmup_steps
            self._update = thread.submit(learner.learn, replay, step, new_steps, train_actor)
            thread.shutdown(wait=False)
        if step + new_steps >= self.steps:
            metrics = self._apply_update(policy)
            self.close()
        return metrics

    def get_state(self) -> dict[str, Any] | None:
        """The replay and every weight, or None once the rehearsal is over."""
        if self._replay is None:
            return None
        update = None if self._update is None else self._update.result()._asdict()
        weights = self._restored if self._learner is None else self._learner.scope.get_weights()
        return {"replay": vars(self._replay), "weights": weights, "update": update}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Take back what `get_state` gave."""
        self._replay = Replay(**state["replay"])
        self._restored = state["weights"]
        if state["update"]:
            self._update = Future()
            self._update.set_result(Update(**state["update"]))

    def close(self) -> None:
        """Free the networks and the replay."""
        if self._update is not None:
            wait([self._update])
        if self._learner is not None:
            self._learner.scope.close()
        self._learner = None
        self._restored = {}
        self._replay = None
        self._update = None

    def _apply_update(self, policy: StochasticPolicy) -> Mapping[str, float]:
        if self._update is None:
            return {}
        update = self._update.result()
        self._update = None
        if update.actor:
            policy.set_weights(update.actor)
        policy.metadata[WORLD_MODEL] = update.model
        return update.metrics

    def _make_learner(self, policy: StochasticPolicy) -> Learner:
        self._learner = learner = Learner(policy, self._table, self._config, self._seed)
        if self._restored:
            learner.scope.set_weights(self._restored)
        else:
            learner.policy.set_weights(policy.get_weights())
            learner.load_model(policy.metadata.get(WORLD_MODEL, {}))
        return learner
