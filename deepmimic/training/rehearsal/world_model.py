"""A learned model of one control step, which is tied to no clip (after Fussell et al. 2021)."""

from __future__ import annotations

from typing import Iterator, Mapping

import numpy as np

from deepmimic.motion.key_frames import Moments
from deepmimic.training.rehearsal.optimizer import Soap
from deepmimic.training.rehearsal.reference_table import ReferenceTable
from deepmimic.training.rehearsal.replay import WINDOW, Replay
from tfharness import Dense, GraphScope, Normalizer
from tfharness.toolkit import StochasticPolicy, Tensor, few_rows, tf

#: Half of the model's windows, and most imagined rollouts, start in this many of the latest steps.
RECENT_STEPS = 5000
_ACTION_SCALE = 3.0
#: The log odds that a step terminates its episode, before anything has been learned.
_PRIOR_TERMINATION_LOGIT = -3.0
_TERMINATION_LOSS_WEIGHT = 0.1


class StateView:
    """The model's state: the part of an observation that the character decides, normalized.

    It uses the policy's normalizer, so an imagined state goes into the policy as it is.

    Attributes:
        columns: Where the state lies in an observation.
        clip_columns: Where the rest lies.
        size: The state's width.
        mean: `[policy.input_size]`, what the normalizer subtracts.
        std: `[policy.input_size]`, what it divides by.
        limit: No normalized number is further from 0 than this.
    """

    def __init__(self, policy: StochasticPolicy, table: ReferenceTable) -> None:
        self._is_simulated = table.is_simulated
        self.columns = np.flatnonzero(table.is_simulated)
        self.clip_columns = np.flatnonzero(~table.is_simulated)
        self.size = len(self.columns)
        self.mean = policy.normalizer.denormalize(tf.zeros([policy.input_size]))
        self.std = policy.normalizer.denormalize(tf.ones([policy.input_size])) - self.mean
        self.limit = policy.config.obs_clip or 10.0

    def normalize(self, values: Tensor, columns: np.ndarray) -> Tensor:
        """`values`, which hold these columns of the policy's inputs, as the policy sees them."""
        scaled = (values - tf.gather(self.mean, columns)) / tf.gather(self.std, columns)
        return tf.clip_by_value(scaled, -self.limit, self.limit)

    def merge(self, state: Tensor, clip_obs: Tensor) -> list[Tensor]:
        """Pieces of both, which side by side make a normalized observation."""
        runs = np.split(self._is_simulated, np.flatnonzero(np.diff(self._is_simulated)) + 1)
        pieces = {
            simulated: tf.split(whole, [len(run) for run in runs if run[0] == simulated], axis=1)
            for simulated, whole in ((True, state), (False, clip_obs))
        }
        return [pieces[bool(run[0])].pop(0) for run in runs]


class WorldModel:
    """Predicts the next state, and the log odds that the step terminates the episode.

    All that it knows of the clip is the features in its `ReferenceTable`.

    Attributes:
        feature_norm: Normalizes those features.
        trained: The variables that fitting changes, by name.
        names: The names of all its variables.
    """

    def __init__(
        self, scope: GraphScope, name: str, table: ReferenceTable, view: StateView, units: int
    ) -> None:
        before = scope.variables
        self._size = view.size
        self._input_size = view.size + table.interface.character.action_size
        width = self._input_size + table.feature_size
        self._first = Dense(scope, f"{name}/first", width, units)
        self._gate = Dense(scope, f"{name}/gate", units, units)
        self._head = Dense(scope, f"{name}/head", units, view.size + 1, gain=0.05)
        self._linear = Dense(scope, f"{name}/linear", width, view.size + 1, gain=0.05)
        self.trained = {key: value for key, value in scope.variables.items() if key not in before}
        self.feature_norm = Normalizer(
            scope, f"{name}/feature_norm", table.feature_size, min_std=0.02, clip=10
        )
        self.typical_change = scope.variable(
            f"{name}/typical_change", np.ones(view.size), trainable=False
        )
        self.names = [key for key in scope.variables if key not in before]
        self._is_drift = np.isin(view.columns, np.r_[table.interface.parts["com_error"]])
        # Split once, so that the features' part is worked out for all steps at a time.
        self._kernels = [
            tf.split(layer.kernel, [self._input_size, table.feature_size])
            for layer in (self._first, self._linear)
        ]

    def contexts(self, features: Tensor) -> list[tuple[Tensor, ...]]:
        """What `__call__` needs at each step, from `[steps, rows, feature_size]` clip features."""
        steps, _, width = features.shape.as_list()
        rows = tf.reshape(features, [-1, width])
        normalized = self.feature_norm.normalize(rows)
        parts = [
            tf.nn.bias_add(tf.matmul(normalized, kernel), layer.bias)
            for layer, (_, kernel) in zip((self._first, self._linear), self._kernels)
        ]
        # A new cycle, which is the last feature, moves the reference onto the character.
        parts.append(1 - rows[:, -1:] * self._is_drift.astype(np.float32))
        return list(zip(*(tf.split(part, steps) for part in parts)))

    def __call__(
        self, state: Tensor, action: Tensor, context: tuple[Tensor, ...]
    ) -> tuple[Tensor, Tensor]:
        """The `[rows, size]` state after the action, and the `[rows, 1]` termination logit."""
        (first, _), (linear, _) = self._kernels
        first_context, linear_context, kept = context
        inputs = tf.concat([state, _ACTION_SCALE * action], axis=1)
        with few_rows():
            hidden = tf.matmul(inputs, first) + first_context
            hidden *= tf.sigmoid(hidden)
            hidden += hidden * self._gate(hidden)  # physics is full of products
            outputs = self._head(hidden) + tf.matmul(inputs, linear) + linear_context
        change, logit = tf.split(outputs, [self._size, 1], axis=1)
        return state * kept + change * self.typical_change, logit + _PRIOR_TERMINATION_LOGIT

    def residuals(
        self, states: Tensor, actions: Tensor, contexts: list[tuple[Tensor, ...]]
    ) -> Tensor:
        """How far each of `[steps + 1, rows, size]` real states is from its one-step prediction."""
        before, inputs = (tf.reshape(part, [-1, part.shape[-1]]) for part in (states[:-1], actions))
        context = tuple(tf.concat(list(parts), axis=0) for parts in zip(*contexts))
        predicted, _ = self(before, inputs, context)
        return states[1:] - tf.reshape(predicted, states[1:].shape)


class ModelUpdate:
    """Fits a world model to a `batch` of windows at a time. Make it while the scope is building.

    Attributes:
        optimizer: Its steps report the model's error.
    """

    def __init__(
        self,
        scope: GraphScope,
        model: WorldModel,
        view: StateView,
        table: ReferenceTable,
        batch: int,
    ) -> None:
        self._batch = batch
        self._scope, self._model, self._view, self._table = scope, model, view, table
        shapes = {
            "states": [WINDOW + 1, batch, view.size],
            "actions": [WINDOW, batch, table.interface.character.action_size],
            "clip_features": [WINDOW, batch, table.feature_size],
            "went_on": [WINDOW, batch, 1],
            "terminated": [batch, 1],
        }
        feeds = {name: scope.placeholder(f"fit/{name}", shape) for name, shape in shapes.items()}
        real = view.normalize(feeds["states"], view.columns)
        contexts = model.contexts(feeds["clip_features"])
        state = real[0]
        predicted = []
        for action, context in zip(tf.unstack(feeds["actions"]), contexts):
            state, logit = model(state, action, context)
            predicted.append(state)
            state = tf.clip_by_value(state, -view.limit, view.limit)  # or its products may overflow
        errors = (tf.stack(predicted) - real[1:]) / model.typical_change
        # Nearly the absolute error, since an impact is an outlier that no model foresees.
        error = tf.reduce_mean(tf.sqrt(tf.square(errors) + 0.01) * feeds["went_on"])
        cross_entropy = tf.reduce_mean(tf.nn.softplus(logit) - feeds["terminated"] * logit)
        loss = error + _TERMINATION_LOSS_WEIGHT * cross_entropy
        self.optimizer = Soap(scope, "model_optimizer", model.trained, loss, feeds, error)

    def measure_scales(self, replay: Replay, obs_std: np.ndarray) -> None:
        """Set a new model's units: the spread of the clip's features, and of a step's changes."""
        at = Moments(replay.clip.ravel(), replay.time.ravel())
        self._model.feature_norm.update(self._table.features(at))
        changes = np.diff(replay.obs, axis=0)[~replay.ended[:-1]]
        columns = self._view.columns
        typical = changes.std(axis=0)[columns] / obs_std[columns]
        self._scope.set_weights({"model/typical_change": np.maximum(typical, 0.01)})

    def batches(
        self, replay: Replay, count: int, rng: np.random.RandomState
    ) -> Iterator[Mapping[str, np.ndarray]]:
        """Feeds for the optimizer."""
        windows = replay.windows()
        offsets = self._table.interface.step_seconds * np.arange(WINDOW)
        for _ in range(count):
            recent = windows[
                -1 - rng.randint(min(len(windows), RECENT_STEPS), size=self._batch // 2)
            ]
            anywhere = windows[rng.randint(len(windows), size=self._batch // 2)]
            starts, envs = np.concatenate([recent, anywhere]).T
            times = starts + np.arange(WINDOW + 1)[:, None]
            yield {
                "states": replay.obs[times, envs].take(self._view.columns, -1),
                "actions": replay.action[times[:-1], envs],
                "clip_features": self._table.features(replay.moments(starts, envs, offsets)),
                "went_on": ~replay.ended[times[:-1], envs, None],
                "terminated": replay.terminated[times[-2], envs, None],
            }
