"""A model of one control step, and the actor's update through it (after Fussell et al. 2021)."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

from deepmimic.sim.reward import WEIGHT_AND_SCALE
from deepmimic.training.rehearsal.config import RehearsalConfig
from deepmimic.training.rehearsal.memory import WINDOW
from deepmimic.training.rehearsal.table import ClipTable, error_weights
from tfharness import Adam, Dense, GraphScope, Normalizer
from tfharness.toolkit import Module, StochasticPolicy, Tensor, tf

_ACTION_SCALE = 3.0
_HAZARD_WEIGHT = 0.1
_USUAL_HAZARD = -3.0
_GRADIENT_OUTLIER = 1.5


class WorldModel(Module):
    """Predicts the next observation, and the log odds that the step terminates the episode.

    `fit` takes a step on windows of real steps, of which only the last may end an episode.
    """

    def __init__(self, scope: GraphScope, table: ClipTable, units: int) -> None:
        super().__init__(scope, "model")
        self.table = table
        observations = table.interface.observation_size
        action_size = table.interface.character.action_size
        size = observations + action_size + table.cue_size
        self.simulated = table.is_simulated.astype(np.float32)
        self.obs_norm = Normalizer(scope, "model/obs_norm", observations, min_std=0.02, clip=10.0)
        self.change_norm = Normalizer(scope, "model/change_norm", observations, min_std=1e-3)
        self._first = Dense(scope, "model/first", size, units, _swish)
        self._second = Dense(scope, "model/second", units, units, _swish)
        self._head = Dense(scope, "model/head", size + units, observations, gain=0.05)
        self._hazard = Dense(scope, "model/hazard", units, 1, gain=0.05)
        layers = self._first, self._second, self._head, self._hazard
        self.variables = [variable for layer in layers for variable in layer.variables]

        feeds = {
            "obs": scope.placeholder("fit/obs", [WINDOW + 1, None, observations]),
            "actions": scope.placeholder("fit/actions", [WINDOW, None, action_size]),
            "cues": scope.placeholder("fit/cues", [WINDOW, None, table.cue_size]),
        }
        real, actions, cues = map(tf.unstack, feeds.values())
        predicted = real[:1]
        for t in range(WINDOW):
            obs, hazard = self(predicted[t], actions[t], cues[t], real[t + 1])
            predicted.append(obs)
        feeds["went_on"] = scope.placeholder("fit/went_on", [WINDOW, None, 1])
        feeds["terminated"] = scope.placeholder("fit/terminated", [None])
        # The normalizer's mean cancels, which leaves errors in units of a typical change.
        normalize = self.change_norm.normalize
        error = normalize(tf.stack(predicted[1:])) - normalize(feeds["obs"][1:])
        # Nearly the absolute error, since an impact is an outlier that no model foresees.
        loss = tf.reduce_mean(tf.sqrt(tf.square(error) + 0.01) * feeds["went_on"])
        surprise = tf.nn.softplus(hazard) - feeds["terminated"] * hazard  # the cross-entropy
        loss += _HAZARD_WEIGHT * tf.reduce_mean(surprise)
        feeds["rate"] = scope.placeholder("fit/rate", [])
        adam = Adam(scope, "model_adam", self.variables, max_grad_norm=0.3, beta2=0.99)
        self.fit = scope.function(feeds, (loss, adam.minimize(loss, feeds["rate"])))

    def __call__(
        self, obs: Tensor, action: Tensor, cue: Tensor, known: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`known` supplies the part of the next observation that only follows the clip."""
        inputs = tf.concat([self.obs_norm.normalize(obs), _ACTION_SCALE * action, cue], axis=1)
        hidden = self._first(inputs)
        hidden += self._second(hidden)
        change = self.change_norm.denormalize(self._head(tf.concat([inputs, hidden], axis=1)))
        next_obs = (obs + change) * self.simulated + known * (1 - self.simulated)
        return next_obs, self._hazard(hidden)[:, 0] + _USUAL_HAZARD


def practice(
    policy: StochasticPolicy, model: WorldModel, config: RehearsalConfig
) -> Callable[..., Any]:
    """A function that plays the actor in the model, and takes a step down the errors' gradient.

    It returns the reward that the model expects.
    """
    scope = policy.scope
    horizon = config.rehearsal_horizon
    interface = model.table.interface
    observations = interface.observation_size
    action_size = interface.character.action_size
    shapes: dict[str, list[int | None]] = {
        "obs": [None, observations],
        "state": [None, policy.state_size],
        "cues": [horizon, None, model.table.cue_size],
        "ideal": [horizon, None, observations],  # after each step
        "noise": [horizon, None, action_size],
        "playing": [horizon, None],
        "rate": [],
    }
    feeds = {name: scope.placeholder(f"practice/{name}", shape) for name, shape in shapes.items()}
    term_weights = tf.constant([weight for weight, _ in WEIGHT_AND_SCALE.values()])
    weights = tf.constant(error_weights(interface))

    obs = feeds["obs"]
    state = feeds["state"]
    actions, hazards, errors, rewards = [], [], [], []
    for cue, ideal, noise in zip(*(tf.unstack(feeds[name]) for name in ("cues", "ideal", "noise"))):
        action, _, memory = policy.greedy_graph(obs, state)
        obs, hazard = model(obs, action + noise, cue, ideal)
        obs = _tame_gradient(obs, model)
        actions.append(action)
        hazards.append(hazard)
        errors.append(tf.matmul(tf.square(obs - ideal), weights))
        rewards.append(tf.reduce_sum(term_weights * tf.exp(-errors[-1]), axis=1, keepdims=True))
        carried = [memory]
        if policy.config.use_prev_action:
            carried.append(action + noise)
        if policy.config.use_prev_reward:
            carried.append(rewards[-1])
        state = tf.concat(carried, axis=1)

    played = tf.stack(actions)
    # Like the reward near the clip, but with a slope far from it too.
    cost = tf.reduce_sum(term_weights * tf.math.log1p(tf.stack(errors)), axis=2)
    cost += config.rehearsal_action_cost * tf.reduce_sum(tf.square(played), axis=2)
    cost += config.rehearsal_fall_cost * tf.nn.softplus(tf.stack(hazards))
    jerk = tf.reduce_sum(tf.square(played[1:] - played[:-1]), axis=2)
    loss = tf.reduce_mean(cost * feeds["playing"])
    loss += config.rehearsal_jerk_cost * tf.reduce_mean(jerk * feeds["playing"][1:])
    expected = tf.reduce_sum(tf.stack(rewards)[..., 0] * feeds["playing"])
    expected /= tf.maximum(tf.reduce_sum(feeds["playing"]), 1.0)
    adam = Adam(
        scope, "practice_adam", policy.actor_network.trainable, max_grad_norm=0.3, beta2=0.99
    )
    with tf.control_dependencies([expected]):
        step = adam.minimize(loss, feeds["rate"])
    return scope.function(feeds, (expected, step))


def _swish(inputs: Tensor) -> Tensor:
    return inputs * tf.sigmoid(inputs)


def _tame_gradient(obs: Tensor, model: WorldModel) -> Tensor:
    """`obs`, with outlying gradients cut down: one imagined fall would drown the other rows."""

    def cut(gradient: Tensor) -> Tensor:
        denormalize = model.obs_norm.denormalize
        spread = denormalize(tf.ones([1, model.obs_norm.size])) - denormalize(
            tf.zeros([1, model.obs_norm.size])
        )
        sizes = tf.norm(gradient * spread * model.simulated, axis=1, keepdims=True) + 1e-12
        return gradient * tf.minimum(1.0, _GRADIENT_OUTLIER * tf.reduce_mean(sizes) / sizes)

    return tf.custom_gradient(lambda values: (tf.identity(values), cut))(obs)
