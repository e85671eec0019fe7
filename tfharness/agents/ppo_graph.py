"""PPO's losses and updates (Schulman et al. 2017), added to the scope that holds its policy."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfharness.config import PPOConfig
from tfharness.graph.compat import Tensor, tf
from tfharness.graph.normalizer import Normalizer
from tfharness.graph.optimizers import Adam
from tfharness.graph.recurrent import drop_padding, seq_lens_placeholder, zero_padding
from tfharness.policies.stochastic import StochasticPolicy
from tfharness.policies.tower import Tower


class Minibatch:
    """The placeholders of one update: rows of steps, or padded sequences with `seq_lens`.

    Whatever comes out of it has one row per real step, so no mean can count the padding.
    """

    def __init__(self, policy: StochasticPolicy, name: str, max_seq_len: int) -> None:
        self._policy, self._scope, self._name = policy, policy.scope, name
        self._time = [max_seq_len] if policy.lstm_width else []
        self.feeds: dict[str, Tensor] = {}
        if self._time:
            self.feeds["seq_lens"] = seq_lens_placeholder(
                self._scope, max_seq_len, f"{name}/seq_lens"
            )

    def feed(self, name: str, shape: list[Any], dtype: Any = np.float32) -> Tensor:
        self.feeds[name] = self._scope.placeholder(f"{self._name}/{name}", shape, dtype)
        return self.feeds[name]

    def column(self, name: str, *width: int, dtype: Any = np.float32) -> Tensor:
        values = self.feed(name, [None, *self._time, *width], dtype)
        return drop_padding(values, self.feeds["seq_lens"]) if self._time else values

    def outputs(self, tower: Tower) -> Tensor:
        inputs = self.feed("inputs", [None, *self._time, tower.input_size])
        if not self._time:
            return tower.step(self._policy.normalizer.normalize(inputs))[0]
        state, seq_lens = self.feed("state", [None, tower.state_size]), self.feeds["seq_lens"]
        whitened = self._policy.normalizer.normalize(zero_padding(inputs, seq_lens))
        return tower.over_sequences(whitened, state, seq_lens)


class ActorGraph:
    """`update` takes a step on the clipped surrogate; `inspect` only gives loss and gradients."""

    def __init__(self, policy: StochasticPolicy, config: PPOConfig) -> None:
        scope, codec = policy.scope, policy.codec
        batch = Minibatch(policy, "actor_update", config.max_seq_len)
        distribution = policy.distribution(batch.outputs(policy.tower))
        log_prob = distribution.log_prob(
            batch.column("continuous", codec.continuous_size),
            batch.column("choices", len(codec.counts), dtype=np.int32),
        )
        log_ratio = log_prob - batch.column("log_prob")
        ratio = tf.exp(tf.minimum(log_ratio, 20.0))  # an overflow would turn into NaN
        advantage, clip = batch.column("advantage"), batch.feed("clip_ratio", [])
        clipped = tf.minimum(tf.maximum(ratio, 1 - clip), 1 + clip)
        surrogate = tf.reduce_mean(tf.minimum(ratio * advantage, clipped * advantage))
        entropy = distribution.mean_entropy()
        loss = -surrogate
        if config.entropy_coef:
            loss -= batch.feed("entropy_coef", []) * entropy
        metrics = {
            "policy_loss": loss,
            "entropy": entropy,
            "kl": tf.reduce_mean(ratio - 1 - log_ratio),  # unbiased, and never negative
        }

        trained = policy.tower.trainable + [policy.log_std] * (config.action_std is None)
        adam = Adam(scope, "actor_adam", trained, max_grad_norm=config.max_grad_norm)
        gradients = adam.gradients(loss)
        self.inspect = scope.function(batch.feeds, {"loss": loss, "gradients": gradients})
        # The metrics are those from before the step, on every TensorFlow.
        with tf.control_dependencies(list(metrics.values())):
            step = adam.apply(gradients, batch.feed("learning_rate", []))
        self.update = scope.function(batch.feeds, (metrics, step))

        drawn = {
            "outputs": scope.placeholder(
                "drawn/outputs", [None, codec.continuous_size + sum(codec.counts)]
            ),
            "continuous": scope.placeholder("drawn/continuous", [None, codec.continuous_size]),
            "choices": scope.placeholder("drawn/choices", [None, len(codec.counts)], np.int32),
        }
        density = policy.distribution(drawn["outputs"]).log_prob(
            drawn["continuous"], drawn["choices"]
        )
        self.log_prob = scope.function(drawn, density)


class CriticGraph:
    """A value network that shares no weight with the actor, and learns normalized returns."""

    def __init__(self, policy: StochasticPolicy, config: PPOConfig) -> None:
        scope = policy.scope
        tower = Tower(scope, "critic", policy.input_size, 1, policy.trunk, config.lstm_size, 0.1)
        self.normalizer = Normalizer(scope, "value_norm", 1)

        inputs = scope.placeholder("value/inputs", [None, policy.input_size])
        state = scope.placeholder("value/state", [None, tower.state_size])
        value, next_state = tower.step(policy.normalizer.normalize(inputs), state)
        outputs = self.normalizer.denormalize(value)[:, 0], tf.identity(next_state)
        self.value = scope.function({"inputs": inputs, "state": state}, outputs)

        batch = Minibatch(policy, "critic_update", config.max_seq_len)
        target = self.normalizer.normalize(batch.column("returns", 1))
        loss = tf.reduce_mean(tf.square(batch.outputs(tower) - target))
        adam = Adam(scope, "critic_adam", tower.trainable, max_grad_norm=config.max_grad_norm)
        gradients = adam.gradients(loss)
        self.inspect = scope.function(batch.feeds, {"loss": loss, "gradients": gradients})
        step = adam.apply(gradients, batch.feed("learning_rate", []))
        self.update = scope.function(batch.feeds, ({"value_loss": loss}, step))
