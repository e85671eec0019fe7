"""A learned model of one control step, which is tied to no clip (after Fussell et al. 2021)."""

from __future__ import annotations

import numpy as np

from deepmimic.training.rehearsal.memory import WINDOW
from deepmimic.training.rehearsal.optimizer import Soap
from deepmimic.training.rehearsal.table import ClipTable
from tfharness import Dense, GraphScope, Normalizer
from tfharness.toolkit import StochasticPolicy, Tensor, few_rows, tf

#: The windows of one fit.
FIT_BATCH = 96
_ACTION_SCALE = 3.0
#: The log odds that a step terminates its episode, before anything has been learned.
_USUAL_HAZARD = -3.0
_HAZARD_WEIGHT = 0.1
_AVERAGING = 0.05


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

    def __init__(self, policy: StochasticPolicy, table: ClipTable) -> None:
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

    def merge(self, state: Tensor, clip_side: Tensor) -> list[Tensor]:
        """Pieces of both, which side by side make a normalized observation."""
        runs = np.split(self._is_simulated, np.flatnonzero(np.diff(self._is_simulated)) + 1)
        pieces = {
            simulated: tf.split(whole, [len(run) for run in runs if run[0] == simulated], axis=1)
            for simulated, whole in ((True, state), (False, clip_side))
        }
        return [pieces[bool(run[0])].pop(0) for run in runs]


class WorldModel:
    """Predicts the next state, and the log odds that the step terminates the episode.

    All that it knows of the clip is the cues of `ClipTable`.

    Attributes:
        cue_norm: Normalizes the cues.
        trained: The variables that fitting changes, by name.
        names: The names of all its variables.
    """

    def __init__(
        self, scope: GraphScope, name: str, table: ClipTable, view: StateView, units: int
    ) -> None:
        before = scope.variables
        self._size = view.size
        self._played_size = view.size + table.interface.character.action_size
        inputs = self._played_size + table.cue_size
        self._first = Dense(scope, f"{name}/first", inputs, units)
        self._gate = Dense(scope, f"{name}/gate", units, units)
        self._head = Dense(scope, f"{name}/head", units, view.size + 1, gain=0.05)
        self._linear = Dense(scope, f"{name}/linear", inputs, view.size + 1, gain=0.05)
        self.trained = {key: value for key, value in scope.variables.items() if key not in before}
        self.cue_norm = Normalizer(scope, f"{name}/cue_norm", table.cue_size, min_std=0.02, clip=10)
        self.typical_change = scope.variable(
            f"{name}/typical_change", np.ones(view.size), trainable=False
        )
        self.names = [key for key in scope.variables if key not in before]
        self._is_drift = np.isin(view.columns, np.r_[table.interface.parts["com_error"]])
        # Split once, so that the cues' part is worked out for all steps at a time.
        self._kernels = [
            tf.split(layer.kernel, [self._played_size, table.cue_size])
            for layer in (self._first, self._linear)
        ]

    def contexts(self, cues: Tensor) -> list[tuple[Tensor, ...]]:
        """What `__call__` needs of each step's cues, from `[steps, rows, cue_size]`."""
        steps, _, width = cues.shape.as_list()
        rows = tf.reshape(cues, [-1, width])
        normalized = self.cue_norm.normalize(rows)
        parts = [
            tf.nn.bias_add(tf.matmul(normalized, kernel), layer.bias)
            for layer, (_, kernel) in zip((self._first, self._linear), self._kernels)
        ]
        # A new cycle, which is the last cue, moves the reference onto the character.
        parts.append(1 - rows[:, -1:] * self._is_drift.astype(np.float32))
        return list(zip(*(tf.split(part, steps) for part in parts)))

    def __call__(
        self, state: Tensor, action: Tensor, context: tuple[Tensor, ...]
    ) -> tuple[Tensor, Tensor]:
        """The `[rows, size]` state after the action, and the `[rows, 1]` hazard."""
        (first, _), (linear, _) = self._kernels
        first_cued, linear_cued, kept = context
        played = tf.concat([state, _ACTION_SCALE * action], axis=1)
        with few_rows():
            hidden = tf.matmul(played, first) + first_cued
            hidden *= tf.sigmoid(hidden)
            hidden += hidden * self._gate(hidden)  # physics is full of products
            outputs = self._head(hidden) + tf.matmul(played, linear) + linear_cued
        change, hazard = tf.split(outputs, [self._size, 1], axis=1)
        return state * kept + change * self.typical_change, hazard + _USUAL_HAZARD

    def missed(self, states: Tensor, actions: Tensor, contexts: list[tuple[Tensor, ...]]) -> Tensor:
        """How far each of `[steps + 1, rows, size]` real states is from its one-step prediction."""
        before, played = (tf.reshape(part, [-1, part.shape[-1]]) for part in (states[:-1], actions))
        context = tuple(tf.concat(list(parts), axis=0) for parts in zip(*contexts))
        predicted, _ = self(before, played, context)
        return states[1:] - tf.reshape(predicted, states[1:].shape)


def fitting(scope: GraphScope, model: WorldModel, view: StateView, table: ClipTable) -> Soap:
    """The optimizer that fits the model to windows of real steps, and reports its error."""
    actions = table.interface.character.action_size
    shapes = {
        "states": [WINDOW + 1, FIT_BATCH, view.size],
        "actions": [WINDOW, FIT_BATCH, actions],
        "cues": [WINDOW, FIT_BATCH, table.cue_size],
        "went_on": [WINDOW, FIT_BATCH, 1],
        "terminated": [FIT_BATCH, 1],
    }
    feeds = {name: scope.placeholder(f"fit/{name}", shape) for name, shape in shapes.items()}
    real = view.normalize(feeds["states"], view.columns)
    state = real[0]
    predicted = []
    for action, context in zip(tf.unstack(feeds["actions"]), model.contexts(feeds["cues"])):
        state, hazard = model(state, action, context)
        predicted.append(state)
        state = tf.clip_by_value(state, -view.limit, view.limit)  # or its products may overflow
    errors = (tf.stack(predicted) - real[1:]) / model.typical_change
    # Nearly the absolute error, since an impact is an outlier that no model foresees.
    error = tf.reduce_mean(tf.sqrt(tf.square(errors) + 0.01) * feeds["went_on"])
    cross_entropy = tf.reduce_mean(tf.nn.softplus(hazard) - feeds["terminated"] * hazard)
    loss = error + _HAZARD_WEIGHT * cross_entropy
    return Soap(scope, "fit", model.trained, loss, feeds, error, _AVERAGING)
