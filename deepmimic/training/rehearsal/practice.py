"""The actor's update: play it in the model, and step down the gradient of its errors."""

from __future__ import annotations

import numpy as np

from deepmimic.sim.reward import WEIGHT_AND_SCALE
from deepmimic.training.rehearsal.config import RehearsalConfig
from deepmimic.training.rehearsal.model import StateView, WorldModel
from deepmimic.training.rehearsal.optimizer import Soap
from deepmimic.training.rehearsal.table import ClipTable, error_weights
from tfharness.toolkit import StochasticPolicy, Tensor, few_rows, tf

#: The futures of one practice.
PRACTICE_BATCH = 24
_AVERAGING = 0.05
#: A row's gradient is cut down to this many times the mean of all rows'.
_GRADIENT_OUTLIER = 1.5
#: It is also cut to this size. A state that the model never saw may multiply it at every step.
_MAX_ROW_GRADIENT = 0.01
_TERM_WEIGHTS = np.array([weight for weight, _ in WEIGHT_AND_SCALE.values()], np.float32)


def practising(
    policy: StochasticPolicy,
    model: WorldModel,
    view: StateView,
    table: ClipTable,
    config: RehearsalConfig,
) -> Soap:
    """The optimizer that trains the actor, and reports the reward that the model expects."""
    scope = policy.scope
    horizon = config.rehearsal_horizon
    action_size = table.interface.character.action_size
    shapes = {
        "real_states": [horizon + 1, PRACTICE_BATCH, view.size],
        "real_actions": [horizon, PRACTICE_BATCH, action_size],
        "surprise_share": [horizon, PRACTICE_BATCH, 1],
        "blur": [horizon, PRACTICE_BATCH, view.size],
        "memory": [PRACTICE_BATCH, policy.state_size],
        "clip_side": [horizon, PRACTICE_BATCH, len(view.clip_columns)],
        "cues": [horizon, PRACTICE_BATCH, table.cue_size],
        "ideal": [horizon, PRACTICE_BATCH, view.size],  # after each step
        "noise": [horizon, PRACTICE_BATCH, action_size],
        "importance": [horizon, PRACTICE_BATCH],
    }
    feeds = {name: scope.placeholder(f"practice/{name}", shape) for name, shape in shapes.items()}
    ideal = view.normalize(feeds["ideal"], view.columns)
    spread = tf.gather(view.std, view.columns)[:, None]
    weights = error_weights(table.interface)[view.columns] * tf.square(spread)

    real = view.normalize(feeds["real_states"], view.columns)
    contexts = model.contexts(feeds["cues"])
    # With these added, the real actions would give just the real steps, stumbles and all.
    missed = model.missed(real, feeds["real_actions"], contexts)
    surprises = tf.unstack(missed * feeds["surprise_share"])

    state = real[0]
    memory, previous = tf.split(feeds["memory"], [policy.lstm_width, -1], axis=1)
    previous_columns = np.arange(table.interface.observation_size, policy.input_size)
    clip_sides = tf.unstack(view.normalize(feeds["clip_side"], view.clip_columns))
    noises, blurs = tf.unstack(feeds["noise"]), tf.unstack(feeds["blur"])
    actions, states, hazards = [], [], []
    for step, context in enumerate(contexts):
        inputs = view.merge(state + blurs[step], clip_sides[step])
        if len(previous_columns):
            inputs.append(view.normalize(previous, previous_columns))
        with few_rows():
            action, memory = policy.actor_network.step(tf.concat(inputs, axis=1), memory)
        noisy = action + noises[step]
        state, hazard = model(state, noisy, context)
        state = _tamed(state + surprises[step], view.limit)
        actions.append(action)
        states.append(state)
        hazards.append(hazard)
        carried = [previous[:, :0]]
        if policy.config.use_prev_action:
            carried.append(noisy)
        if policy.config.use_prev_reward:
            carried.append(_reward(tf.matmul(tf.square(state - ideal[step]), weights))[:, None])
        previous = tf.concat(carried, axis=1)

    errors = tf.tensordot(tf.square(tf.stack(states) - ideal), weights, 1)
    log_odds = tf.stack(hazards)[..., 0]
    # What follows a likely fall counts for little: the model has never seen it.
    alive = tf.math.cumprod(tf.sigmoid(-log_odds), axis=0, exclusive=True)
    counted = tf.stop_gradient(alive) * feeds["importance"]
    loss = _cost(errors, log_odds, tf.stack(actions), counted, config)
    expected = tf.reduce_sum(_reward(errors) * counted) / tf.maximum(tf.reduce_sum(counted), 1.0)
    trained = {
        name: variable
        for name, variable in scope.variables.items()
        if any(variable is ours for ours in policy.actor_network.trainable)
    }
    return Soap(scope, "practice", trained, loss, feeds, expected, _AVERAGING)


def _reward(errors: Tensor) -> Tensor:
    return tf.reduce_sum(_TERM_WEIGHTS * tf.exp(-errors), axis=-1)


def _cost(
    errors: Tensor, log_odds: Tensor, actions: Tensor, counted: Tensor, config: RehearsalConfig
) -> Tensor:
    # Like the reward near the clip, but with a slope far from it too.
    cost = tf.reduce_sum(_TERM_WEIGHTS * tf.math.log1p(errors), axis=2)
    cost += config.rehearsal_action_cost * tf.reduce_sum(tf.square(actions), axis=2)
    cost += config.rehearsal_fall_cost * tf.nn.softplus(log_odds)
    jerk = tf.reduce_sum(tf.square(actions[1:] - actions[:-1]), axis=2)
    jerk_cost = config.rehearsal_jerk_cost * tf.reduce_mean(jerk * counted[1:])
    return tf.reduce_mean(cost * counted) + jerk_cost


def _tamed(state: Tensor, limit: float) -> Tensor:
    """`state` within the limit, with outlying gradients cut: one fall would drown all else."""

    def cut(gradient: Tensor) -> Tensor:
        sizes = tf.sqrt(tf.reduce_sum(tf.square(gradient), axis=1, keepdims=True)) + 1e-12
        most = tf.minimum(_GRADIENT_OUTLIER * tf.reduce_mean(sizes), _MAX_ROW_GRADIENT)
        return gradient * tf.minimum(1.0, most / sizes)

    return tf.custom_gradient(lambda values: (tf.clip_by_value(values, -limit, limit), cut))(state)
